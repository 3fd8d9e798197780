"""Digest the turns by which a later request shows that it continues an exchange.

Clients move cache marks, change their system prompt and drop old messages, so the keys are made of
what was said and not of bytes. Only the two ends of a history are parsed, however long it is.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.transcript import Part, Speaker, Text, ToolCall, Transcript
from ...integrity.jsontext.pieces import Run, piece_value, small_values, with_value
from ...integrity.jsontext.values import Json

_FIRST_MESSAGES = 3
_LAST_MESSAGES = (4, 40)
"""The reply that a request continues is nearly always among the first number of messages."""

_SHORTEST_TELLING_REPLY = 40
"""A client may put a short reply, such as "Ok.", into a history by itself."""

_MOST_CHARS = 2_000
_LARGEST_MESSAGE = 1024 * 1024


class History:
    def __init__(self, endpoint: Endpoint, body: bytes, runs: Sequence[Run]) -> None:
        self._endpoint, self._body = endpoint, body
        path = endpoint.dialect.history_path
        self._messages = next((run for run in runs if run.is_list and run.path == path), None)
        self._length = len(self._messages.byte_starts) if self._messages else 0
        is_needed_whole = endpoint.dialect.keeps_history or self._messages is None
        self._settings = small_values(body, runs) if is_needed_whole else {}
        self._end = self._read(-_LAST_MESSAGES[0], None)

    @cached_property
    def opening(self) -> str:
        """Digest the user's first turn. The result is empty if there is none."""
        is_all_read = self._length <= _LAST_MESSAGES[0]
        start = self._end if is_all_read else self._read(0, _FIRST_MESSAGES)
        first = next((turn for turn in start.turns if turn.speaker is Speaker.USER), None)
        return _key("opening", *map(_said, first.parts)) if first else ""

    @property
    def stored_conversation(self) -> str:
        return self._end.stored_conversation

    @property
    def is_kept_elsewhere(self) -> bool:
        return bool(self._end.previous_reply)

    def keys_of_earlier_turns(self) -> Iterator[str]:
        """The newest turn comes first."""
        if self._end.previous_reply:
            yield _key("reply id", self._end.previous_reply)
        yield from self._keys_in(self._end)
        if self._length > _LAST_MESSAGES[0]:
            yield from self._keys_in(self._read(-_LAST_MESSAGES[1], None))

    def keys_with(self, reply: Transcript) -> list[str]:
        """Return the keys that a request which continues this exchange will have."""
        asked = [part for speaker, part in self._end.parts() if speaker is Speaker.USER]
        keys = self._keys_of(asked, [part for _, part in reply.parts()])
        is_kept = self._endpoint.dialect.keeps_history and reply.reply_id
        return [*keys, _key("reply id", reply.reply_id)] if is_kept else keys

    def _keys_in(self, transcript: Transcript) -> Iterator[str]:
        spoken = (pair for pair in transcript.parts() if pair[0] is not Speaker.SYSTEM)
        turns = [(by, [part for _, part in run]) for by, run in groupby(spoken, lambda p: p[0])]
        for index in reversed(range(1, len(turns))):
            if turns[index][0] is Speaker.ASSISTANT:
                yield from self._keys_of(turns[index - 1][1], turns[index][1])

    def _keys_of(self, asked: Sequence[Part], reply: Sequence[Part]) -> list[str]:
        """A client may rewrite an old question, or respell an old answer, but seldom both."""
        question = _said(asked[-1]) if asked else ""
        prose = "".join(part.node.text for part in reply if isinstance(part, Text))
        calls = (part.id or part.name.text for part in reply if isinstance(part, ToolCall))
        answer = "".join([_squeezed(prose), *calls])
        keys = [_key("both", question, answer)]
        if len(answer) >= _SHORTEST_TELLING_REPLY:
            keys.append(_key("answer", answer))
        return [*keys, _key("question", self.opening, question)]

    def _read(self, start: int, stop: int | None) -> Transcript:
        value: Json = self._settings
        if self._messages:
            places = range(self._length)[start:stop]
            _, _, starts, ends = self._messages
            indexes = [i for i in places if ends[i] - starts[i] <= _LARGEST_MESSAGE]
            messages = [piece_value(self._body, self._messages, i) for i in indexes]
            value = with_value(value, self._messages.path, messages)
        return self._endpoint.transcript(value, "request")


def _said(part: Part) -> str:
    return _squeezed("".join(string.text for string in part.said()))


def _squeezed(text: str) -> str:
    """Of a long text, the two ends are enough to know it by."""
    text = text.strip()
    ends = text if len(text) <= 2 * _MOST_CHARS else text[:_MOST_CHARS] + text[-_MOST_CHARS:]
    return "".join(ends.split())


def _key(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16]
