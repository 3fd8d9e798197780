"""Say which conversation an exchange belongs to.

A client's own word for it comes first. Without that, a request belongs with the exchange whose
reply its history holds. A new conversation is named after its first turn, so that replicas agree on
the name without asking each other. If that name is taken, it gets its first exchange's id.

Clients move cache marks, change their system prompt and drop old messages, so a turn is known by
keys that are made of what was said, and not of bytes. Ledgers keep those keys. Only the two ends of
a history are read, however long it is, and a message is read once however often it is sent.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import AnyStr, NamedTuple

from xxhash import xxh3_64_hexdigest

from ...integrity.cache import Cache
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.transcript import (
    Compaction,
    Part,
    Speaker,
    Text,
    ToolCall,
    Transcript,
    of_kind,
)
from ...integrity.jsontext.pieces import Run, small_values
from ...integrity.redaction import safe_label
from ..http.headers import CONVERSATION, AnyHeaders

_NAMING_HEADERS = (
    CONVERSATION,
    "X-Claude-Code-Session-Id",
    "Thread-Id",
    "Session-Id",
    "Session_id",
    "X-Session-Id",
)
_LONGEST_NAME = 200
_FIRST_MESSAGES = 4
_LAST_MESSAGES = 40
_MOST_REPLIES = 6
_MOST_NEW_REPLIES = 2
"""The reply that a request continues is nearly always its newest that is not very short.

A client may put one of its own after that, as aider does with the files that it sends anew. One
that is still further back counts only if this proxy has met it before.
"""

_SHORTEST_TELLING_REPLY = 40
"""A client may put a short reply, such as "Ok.", into a history by itself."""

_RANDOM_ID = re.compile(r"[A-Za-z0-9]{20}(?![\w:])")
"""Some servers only number their calls, as in "call_0" or "functions.read:0"."""

_MOST_CHARS = 1_000
_LARGEST_MESSAGE = 1024 * 1024
_SPACES = b" \t\n\r\v\f"
_NO_TRANSCRIPT = Transcript()


def name_in(headers: AnyHeaders, keys: Sequence[str]) -> str:
    names = (headers.get(header, "").strip() for header in _NAMING_HEADERS)
    return as_name(next(filter(None, names), ""), keys)


def as_name(text: str, keys: Sequence[str]) -> str:
    """A name that is too long, or that may be a credential, is known by its digest."""
    if not text or (len(text) <= _LONGEST_NAME and safe_label(text, keys) == text):
        return text
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


class Fingerprint(NamedTuple):
    """What the keys need of one speaker's parts in a message."""

    speaker: Speaker

    words: bytes
    """For a user this digests the last part. For the assistant it is the prose, without spaces."""

    calls: bytes = b""
    opening: str = ""  # A digest of all of a user's parts.
    has_random_id: bool = False


Fingerprints = Cache[Sequence[Fingerprint]]
_NO_QUESTION = Fingerprint(Speaker.USER, b"")


class HistoryKeys:
    """The keys of the turns that one request holds, and of the turn that it begins."""

    def __init__(
        self, endpoint: Endpoint, body: bytes, runs: Sequence[Run], prints: Fingerprints
    ) -> None:
        self._endpoint, self._body, self._prints = endpoint, body, prints
        path = endpoint.dialect.history_path
        self._messages = next((run for run in runs if run.is_list and run.path == path), None)
        self._read: dict[int, Sequence[Fingerprint]] = {}
        self.rest = _NO_TRANSCRIPT
        """All but the list of messages, where that has anything to say."""

        places = range(len(self._messages.byte_starts) if self._messages else 0)
        if endpoint.dialect.keeps_history or self._messages is None:
            self.rest = endpoint.transcript(small_values(body, runs), "request")
            self._read[-1], places = _prints_in(self.rest), range(-1, len(places))
        self._newest_first = places[-_LAST_MESSAGES:][::-1]
        self.opening = self._users_print(places[:_FIRST_MESSAGES], 0).opening
        """A digest of the user's first turn. It is empty if there is none."""

    def keys_of_earlier_turns(self) -> Iterator[str]:
        """The newest turn comes first."""
        if self.rest.previous_reply:
            yield _reply_id_key(self.rest.previous_reply)
        reply, replies, telling = list[Fingerprint](), 0, 0
        for index in self._newest_first:
            prints = self._at(index, if_known=telling >= _MOST_NEW_REPLIES)
            if prints is None or replies == _MOST_REPLIES:
                return
            for one in reversed(prints):
                if one.speaker is Speaker.ASSISTANT:
                    reply.insert(0, one)
                elif reply:
                    yield from self._keys_of(one.words, reply)
                    # After a summary, a client's own acknowledgement may run into a real reply.
                    yield from _answer_keys(reply[1:])
                    telling += _is_telling(reply)
                    reply, replies = [], replies + 1
        yield from _answer_keys(reply)  # A trimmed history may begin with a reply.

    def keys_of_known_questions(self) -> Iterator[str]:
        """Yield those of the answered questions that this proxy has met, the newest first."""
        is_answered = False
        for index in () if self.rest.previous_reply else self._newest_first[1:]:
            for one in reversed(self._at(index, if_known=is_answered) or ()):
                if one.speaker is Speaker.USER and is_answered:
                    yield self._question_key(one.words)
                is_answered |= one.speaker is Speaker.ASSISTANT

    def keys_with(self, reply: Transcript) -> list[str]:
        """Return the keys that a request which continues this exchange will have."""
        question = self._users_print(self._newest_first, -1).words
        return self._keys_of(question, [_answer([part for _, part in reply.parts()])])

    def _keys_of(self, question: bytes, reply: Sequence[Fingerprint]) -> list[str]:
        """A client may rewrite an old question, or respell an old answer, but seldom both."""
        keys = [xxh3_64_hexdigest(b"both %b %b" % (question, _whole(reply))), *_answer_keys(reply)]
        return [*keys, self._question_key(question)]

    def _question_key(self, question: bytes) -> str:
        return xxh3_64_hexdigest(b"question %b %b" % (self.opening.encode(), question))

    def _users_print(self, indexes: range, which: int) -> Fingerprint:
        """Of the first message that has any of a user's, return the first or the last."""
        for index in indexes:
            if prints := [one for one in self._at(index) or () if one.speaker is Speaker.USER]:
                return prints[which]
        return _NO_QUESTION

    def _at(self, index: int, if_known: bool = False) -> Sequence[Fingerprint] | None:
        """With `if_known`, a message that this proxy has not met is not read, and gives None."""
        if (prints := self._read.get(index)) is not None or not (messages := self._messages):
            return prints
        if messages.byte_ends[index] - messages.byte_starts[index] > _LARGEST_MESSAGE:
            return ()
        if (prints := self._prints.get(key := (self._endpoint, messages.keys[index]))) is None:
            if if_known:
                return None
            prints = _prints_in(self._endpoint.read_piece(self._body, messages, index))
            self._prints.add(key, prints, 1 + sum([len(one.words) for one in prints]) // 200)
        self._read[index] = prints
        return prints


class _Claim(NamedTuple):
    conversation: str

    is_shared: bool = False
    """Another conversation had the same turn, so this is only the newer of the two."""


class ConversationIds:
    def __init__(self, capacity: int) -> None:
        self._claims = Cache[_Claim](capacity)
        self._taken = Cache[bool](capacity)
        self.fingerprints = Fingerprints(capacity)

    def continued_by(self, history: HistoryKeys) -> str | None:
        # The newest turns may have gone to another replica, and a stock reply is anybody's.
        for key in history.keys_of_known_questions():
            if (claim := self._claims.get(key)) and not claim.is_shared:
                return claim.conversation
        doubtful = None
        for key in history.keys_of_earlier_turns():
            if (claim := self._claims.get(key)) and not claim.is_shared:
                return claim.conversation
            doubtful = doubtful or claim
        return doubtful.conversation if doubtful else None

    def of_stored_reply(self, reply: Transcript) -> tuple[str | None, bool]:
        """Return its conversation if that is known, and whether its answer has been seen."""
        claim = self._claims.get(_reply_id_key(reply.reply_id))
        return claim and claim.conversation, bool(self._claims.get(_answered_key(reply.reply_id)))

    def take(self, name: str) -> bool:
        """Say whether the name was free."""
        if not name or self._taken.get(name):
            return False
        self._taken.replace(name, True)
        return True

    def give_back(self, name: str) -> None:
        """A first request that failed will be tried again, and should get the same name."""
        self._taken.replace(name, False)

    def remember(self, conversation: str, keys: Iterable[str]) -> None:
        self.take(conversation)
        own = _Claim(conversation)
        for key in keys:
            if not self._claims.add(key, own) and self._claims.get(key) != own:
                self._claims.replace(key, _Claim(conversation, is_shared=True))


def stored_reply_keys(endpoint: Endpoint | None, reply: Transcript) -> list[str]:
    """By these, a reply that the server keeps is known when it is continued or fetched."""
    if not (endpoint and endpoint.dialect.keeps_history and reply.reply_id):
        return []
    has_answer = endpoint.dialect.history_in_path and not reply.is_pending
    return [_reply_id_key(reply.reply_id), *([_answered_key(reply.reply_id)] if has_answer else [])]


def _whole(reply: Sequence[Fingerprint]) -> bytes:
    prose = _ends(b"".join([one.words for one in reply]))
    return b"".join([prose, *[one.calls for one in reply]])


def _answer_keys(reply: Sequence[Fingerprint]) -> list[str]:
    """There is one if the reply can be known without its question."""
    answer = _whole(reply)
    is_unique = len(answer) >= _SHORTEST_TELLING_REPLY or any(one.has_random_id for one in reply)
    return [xxh3_64_hexdigest(b"answer %b" % answer)] if is_unique else []


def _is_telling(reply: Sequence[Fingerprint]) -> bool:
    return any(one.calls or len(one.words) >= _SHORTEST_TELLING_REPLY for one in reply)


def _prints_in(transcript: Transcript) -> list[Fingerprint]:
    turns = (turn for turn in transcript.turns if turn.parts and turn.speaker is not Speaker.SYSTEM)
    return [(_question if t.speaker is Speaker.USER else _answer)(t.parts) for t in turns]


def _question(parts: Sequence[Part]) -> Fingerprint:
    said = [_squeezed("".join([string.text for string in part.said()])) for part in parts]
    opening = xxh3_64_hexdigest(b"\0".join([b"opening", *said]))
    return Fingerprint(Speaker.USER, xxh3_64_hexdigest(said[-1]).encode(), opening=opening)


def _answer(parts: Sequence[Part]) -> Fingerprint:
    prose = "".join([part.node.text for part in parts if isinstance(part, Text)])
    if len(parts) == 1 and isinstance(parts[0], Compaction):
        prose = max([string.text for string in parts[0].strings()], key=len, default="")
    calls = of_kind(ToolCall, parts)
    ids = "".join([call.id or call.name.text for call in calls]).encode(errors="replace")
    has_random_id = any(_RANDOM_ID.search(call.id) for call in calls)
    return Fingerprint(Speaker.ASSISTANT, _squeezed(prose), ids, has_random_id=has_random_id)


def _squeezed(text: str) -> bytes:
    ends = _ends(text.strip(), 4 * _MOST_CHARS)
    return _ends(ends.encode(errors="replace").translate(None, _SPACES))


def _ends(text: AnyStr, length: int = _MOST_CHARS) -> AnyStr:
    """Of a long text, the two ends are enough to know it by."""
    return text if len(text) <= 2 * length else text[:length] + text[-length:]


def _answered_key(reply_id: str) -> str:
    return _reply_id_key(f"answered {reply_id}")


def _reply_id_key(reply_id: str) -> str:
    return xxh3_64_hexdigest(b"reply id %b" % reply_id.encode(errors="replace"))
