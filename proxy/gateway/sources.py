"""Tell whether the reply that a client got is the one that an attempt got.

A request that the gateway answers from its cache never comes out, and somebody else's similar
request may come out meanwhile. Only the replies show that the two are not one.
"""

from collections.abc import Hashable
from contextlib import suppress

import xxhash

from ...integrity.cache import Cache
from ...integrity.content_encoding import Decoder
from ...integrity.dialects.endpoint import Endpoint, read_payload
from ...integrity.dialects.registry import find_endpoint
from ...integrity.dialects.transcript import Transcript
from ...integrity.diff.similarity import are_alike, texts_of
from ...integrity.errors import InputError
from ...integrity.verdicts import Verdict
from ..exchange import Exchange, Reply
from ..http.headers import AnyHeaders, encoding_of
from ..pipeline.request_check import HUGE_BYTES
from .flights import Attempt, Opening

_MOST_REMEMBERED = 20_000


def opening_in(first_bytes: bytes, headers: AnyHeaders, endpoint: Endpoint) -> Opening:
    with suppress(InputError):
        body = Decoder(encoding_of(headers)).feed(first_bytes, HUGE_BYTES)
        assembly = read_payload(body, endpoint.dialect, headers.get("Content-Type", ""))
        return _opening(endpoint.transcript(assembly.value, "response"), assembly.ended, endpoint)
    return Opening(is_a_failure=not first_bytes)


def opening_of(reply: Reply | None, endpoint: Endpoint | None) -> Opening:
    if not (reply and reply.assembly and endpoint):
        return Opening()
    return _opening(reply.transcript, reply.assembly.ended, endpoint)


def _opening(said: Transcript, has_ended: bool, endpoint: Endpoint) -> Opening:
    is_empty = has_ended and endpoint.is_main and not (said.turns or said.reply_id)
    text = "".join(_texts(said)) if has_ended else ""
    return Opening(_digest(said.reply_id), _digest(text), bool(said.error.value) or is_empty)


def _texts(said: Transcript) -> list[str]:
    return texts_of(part for _, part in said.parts())


def _digest(text: str) -> str:
    return text and xxhash.xxh3_64_hexdigest(text.encode(errors="replace"))


def have_one_id(far: Opening, near: Opening) -> bool:
    return bool(far.reply_id) and far.reply_id == near.reply_id


class Sources:
    """What one gateway has shown of its ways: whether it keeps ids, and what it may have cached."""

    def __init__(self) -> None:
        self._keeps_ids: dict[Hashable, bool] = {}
        self._delivered = Cache[bool](_MOST_REMEMBERED)

    def open_alike(self, attempt: Attempt, near: Exchange, got: Opening) -> bool:
        """It is for the header of a reply, which cannot wait for the end."""
        given = attempt.opening
        if (given.said and got.said and given.said != got.said) or self._rule_out(
            attempt, near, got
        ):
            return False
        return have_one_id(given, got) or bool(given.said and got.said)

    def is_the_source(
        self, attempt: Attempt, far: Exchange, near: Exchange, got: Opening, found: Verdict
    ) -> bool:
        """`found` is the verdict on the reply, if it is that attempt's."""
        is_intact = found.severity < Verdict.UNVERIFIED.severity
        if attempt.paired_by == "header" or (is_intact and not attempt.is_doubtful):
            return True
        if near.has_failed or got.is_a_failure:
            return attempt.has_failed or attempt.opening.is_a_failure or not attempt.is_doubtful
        assert far.given and near.delivered
        is_alike = are_alike(_texts(far.given.transcript), _texts(near.delivered.transcript))
        if attempt.is_doubtful:
            return (is_intact or is_alike) and not self._rule_out(attempt, near, got)
        has_another_id = self._has_another_id(attempt, near, got, is_assumed=True)
        return not (self._is_a_replay(attempt, near, got) or (has_another_id and not is_alike))

    def learn(self, attempt: Attempt, near: Exchange, got: Opening) -> None:
        """The attempt is the source of a reply that came through intact."""
        if attempt.opening.reply_id and got.reply_id:
            self._keeps_ids[_way(attempt, near)] = have_one_id(attempt.opening, got)
        if attempt.verdict is not Verdict.CORRUPTED:
            self._delivered.add(_answer(near, got), True)

    def _rule_out(self, attempt: Attempt, near: Exchange, got: Opening) -> bool:
        """An accusation needs the reply's id, unless this gateway is known to make its own."""
        accuses = attempt.verdict is Verdict.CORRUPTED
        has_another_id = self._has_another_id(attempt, near, got, is_assumed=accuses)
        return has_another_id or self._is_a_replay(attempt, near, got)

    def _has_another_id(
        self, attempt: Attempt, near: Exchange, got: Opening, is_assumed: bool
    ) -> bool:
        """With `is_assumed`, ids are kept within one API, until the gateway shows otherwise."""
        ids, (sent_in, came_in) = {attempt.opening.reply_id, got.reply_id}, _way(attempt, near)
        keeps_ids = self._keeps_ids.get((sent_in, came_in), is_assumed and sent_in is came_in)
        return keeps_ids and len(ids - {""}) > 1

    def _is_a_replay(self, attempt: Attempt, near: Exchange, got: Opening) -> bool:
        return attempt.opening != got and bool(self._delivered.get(_answer(near, got)))


def _way(attempt: Attempt, near: Exchange) -> tuple[object, object]:
    far = find_endpoint(attempt.path)
    return near.endpoint and near.endpoint.dialect, far and far.dialect


def _answer(near: Exchange, got: Opening) -> int:
    return hash((near.requests["hopdiff"].digests.sha256, got))
