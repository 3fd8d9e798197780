"""Tell whether the reply that a client got is the one that an attempt got.

A request that the gateway answers from its cache never comes out, and somebody else's similar
request may come out meanwhile. Only the replies show that the two are not one.

Two replies are one if they say mostly the same and the client's has no word that the attempt lost,
or if they are the same failure. They also need the same id, unless the gateway translates, or has
been seen to make ids of its own.
"""

from contextlib import suppress
from typing import NamedTuple

import xxhash

from ...integrity.cache import Cache
from ...integrity.content_encoding import Decoder
from ...integrity.dialects.endpoint import Endpoint, read_payload
from ...integrity.dialects.registry import find_endpoint
from ...integrity.dialects.streams import Assembly
from ...integrity.dialects.transcript import Transcript
from ...integrity.diff.similarity import Texts, are_alike, texts_of, words_lost
from ...integrity.errors import InputError
from ...integrity.verdicts import Verdict
from ..exchange import Exchange, Reply
from ..http.headers import AnyHeaders, encoding_of
from ..pipeline.request_check import HUGE_BYTES
from ..vocabulary import TapName
from .flights import Attempt, ReplyStart

_MOST_REMEMBERED = 20_000


def opening_in(first_bytes: bytes, headers: AnyHeaders, endpoint: Endpoint) -> ReplyStart:
    with suppress(InputError):
        body = Decoder(encoding_of(headers)).feed(first_bytes, HUGE_BYTES)
        assembly = read_payload(body, endpoint.dialect, headers.get("Content-Type", ""))
        return _opening(endpoint.transcript(assembly.value, "response"), assembly, endpoint)
    return ReplyStart(is_a_failure=not first_bytes)


def opening_of(reply: Reply | None, endpoint: Endpoint | None) -> ReplyStart:
    if not (reply and reply.assembly and endpoint):
        return ReplyStart()
    return _opening(reply.transcript, reply.assembly, endpoint)


def _opening(said: Transcript, assembly: Assembly, endpoint: Endpoint) -> ReplyStart:
    is_empty = assembly.ended and endpoint.is_main and not (said.turns or said.reply_id)
    text = "".join(_texts(said)) if assembly.ended else ""
    is_a_failure = bool(said.error.value) or is_empty
    return ReplyStart(_digest(said.reply_id), _digest(text), is_a_failure, bool(assembly.framing))


def _texts(said: Transcript) -> list[str]:
    return texts_of(part for _, part in said.parts())


def _digest(text: str) -> str:
    return text and xxhash.xxh3_64_hexdigest(text.encode(errors="replace"))


def have_one_id(far: ReplyStart, near: ReplyStart) -> bool:
    return bool(far.reply_id) and far.reply_id == near.reply_id


class _Way(NamedTuple):
    """A gateway may keep ids in one of these, and make its own in another."""

    sent_in: Endpoint | None
    came_in: Endpoint | None
    route: str
    is_a_stream: bool


class ReplyMatcher:
    """What one gateway has shown of its ways: whether it keeps ids, and what it may have cached."""

    def __init__(self) -> None:
        self._keeps_ids: dict[_Way, bool] = {}
        self._delivered = Cache[bool](_MOST_REMEMBERED)

    def open_alike(self, attempt: Attempt, near: Exchange, got: ReplyStart) -> bool:
        """It is for the header of a reply, which cannot wait for the end."""
        given = attempt.opening
        if (given.said and got.said and given.said != got.said) or self._rule_out(
            attempt, near, got
        ):
            return False
        return have_one_id(given, got) or bool(given.said and got.said)

    def is_the_source(
        self, attempt: Attempt, far: Exchange, near: Exchange, got: ReplyStart, found: Verdict
    ) -> bool:
        """`found` is the verdict on the reply, if it is that attempt's."""
        is_intact = found.severity < Verdict.UNVERIFIED.severity
        if attempt.paired_by == "header" or (is_intact and not attempt.is_doubtful):
            return True
        assert far.given and near.delivered
        given, delivered = _texts(far.given.transcript), _texts(near.delivered.transcript)
        if near.has_failed or got.is_a_failure:
            errors = [[_message_in(one.transcript)] for one in (far.given, near.delivered)]
            is_passed_on = attempt.status == near.status or are_alike(*errors)
            return not attempt.is_doubtful or (
                (attempt.has_failed or attempt.opening.is_a_failure) and is_passed_on
            )
        is_alike = are_alike(given, delivered)
        if attempt.is_doubtful:
            if not is_intact and is_alike:
                # Only a model that read the request whole could say what the attempt lacks.
                sent, came = _request_in(near, "hopdiff"), _request_in(far, "gateway")
                is_alike = not words_lost(sent, came) & words_lost(delivered, given)
            return (is_intact or is_alike) and not self._rule_out(attempt, near, got)
        has_another_id = self._has_another_id(attempt, near, got, is_assumed=not is_alike)
        return not (has_another_id or self._is_a_replay(attempt, near, got))

    def learn(self, attempt: Attempt, near: Exchange, got: ReplyStart) -> None:
        """The attempt is the source of a reply that came through intact."""
        if attempt.opening.reply_id and got.reply_id:
            self._keeps_ids[_way(attempt, near, got)] = have_one_id(attempt.opening, got)
        if attempt.verdict is not Verdict.CORRUPTED:
            self._delivered.add(_answer(near, got), True)

    def _rule_out(self, attempt: Attempt, near: Exchange, got: ReplyStart) -> bool:
        """An accusation needs the reply's id, unless this gateway is known to make its own."""
        accuses = attempt.verdict is Verdict.CORRUPTED
        has_another_id = self._has_another_id(attempt, near, got, is_assumed=accuses)
        return has_another_id or self._is_a_replay(attempt, near, got)

    def _has_another_id(
        self, attempt: Attempt, near: Exchange, got: ReplyStart, is_assumed: bool
    ) -> bool:
        """With `is_assumed`, ids are kept within one API, until the gateway shows otherwise."""
        ids, way = {attempt.opening.reply_id, got.reply_id}, _way(attempt, near, got)
        keeps_ids = self._keeps_ids.get(way, is_assumed and way.sent_in is way.came_in)
        return keeps_ids and len(ids - {""}) > 1

    def _is_a_replay(self, attempt: Attempt, near: Exchange, got: ReplyStart) -> bool:
        return attempt.opening != got and bool(self._delivered.get(_answer(near, got)))


def _message_in(failure: Transcript) -> str:
    return failure.error.text or failure.error.field("message").text


def _request_in(exchange: Exchange, tap: TapName) -> list[str]:
    assert exchange.endpoint
    return Texts(exchange.requests[tap].body or b"", exchange.endpoint).in_order


def _way(attempt: Attempt, near: Exchange, got: ReplyStart) -> _Way:
    return _Way(near.endpoint, find_endpoint(attempt.path), attempt.route, got.is_a_stream)


def _answer(near: Exchange, got: ReplyStart) -> int:
    return hash((near.requests["hopdiff"].digests.sha256, got))
