"""Keep the rules' matches out of an export, those that were sent on included.

The rules say exactly what to hide. With no rules, or with others than the proxy had, the record
still says on which lines a match was sent on, and then every word of those lines is hidden.
"""

import base64
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.payloads import read_payload
from ...integrity.edits import Edit, apply_edits
from ...integrity.errors import InputError, Unreadable
from ...integrity.jsontext.node import Node
from ...integrity.jsontext.pointers import pointer
from ...integrity.jsontext.values import decode_text, parse, parse_if_json, spell
from ...integrity.redaction.credentials import SECRET
from ...integrity.rules.ranges import Range, merged
from ...integrity.rules.rewording import unescaped
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.text import watch
from ..ledger.reader import Reader
from ..ledger.records import Record

HIDDEN = "HIDDEN"

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_JSON_TOKEN = re.compile(
    rf'(?P<label>"(?:role|type|object|status|finish_reason|stop_reason)"\s*:\s*"[a-z_.]*")'
    rf"|(?P<key>{_STRING}(?=\s*:))|{_STRING}|(?P<number>-?\d[\d.eE+-]*)"
)
_BASE64 = re.compile(r"(data:[^,\s]*;base64,)?([A-Za-z0-9+/\r\n]{8,}+={0,2})\s*")
_WORD = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[A-Z]?[^\W\d_A-Z]+|\d+")
"""A name is one of these in `getName`, `NAME_2` and `a/name.txt` alike."""


class Censor:
    """Each hidden text has one number wherever it stands, so a change still shows as one."""

    def __init__(self, reader: Reader, record: Record, rules: Sequence[Rule]) -> None:
        """Raises `InputError` if neither the rules nor the record can say what was sent on."""
        self._rules, self._numbers = rules, dict[str, int]()
        lines = "\n".join(_lines_in_doubt(reader, record, rules))
        self._words = {word.casefold() for word, _ in _words_in(lines)}

    @property
    def goes_by_lines(self) -> bool:
        return bool(self._words)

    def label(self, text: str) -> str:
        """Hide the matches in a path, a host or a model's name."""
        return self._text(text, by_words=False)

    def body(self, body: bytes, endpoint: Endpoint, is_whole: bool) -> bytes:
        """A stream that has something to hide is returned as the reply that it adds up to."""
        if not (self._rules or self._words):
            return body
        text = body.decode(errors="surrogateescape")
        try:
            read = read_payload(body, endpoint.dialect)
        except Unreadable:
            return self._text(self._json(text)).encode(errors="surrogateescape")
        if not read.framing:
            return self._json(text).encode(errors="surrogateescape")
        # A match may lie across two events, where it cannot be replaced.
        if (hidden := self._json(assembled := spell(read.value))) == assembled:
            return self.label(text).encode(errors="surrogateescape")
        if is_whole:
            raise InputError("a rule's match cannot be hidden in a stream's events; omit --whole")
        return hidden.encode(errors="backslashreplace")

    def _json(self, source: str, is_the_apis: bool = True) -> str:
        """Only a token that holds something to hide is spelled anew."""

        def hidden(token: re.Match[str]) -> str:
            if token["label"]:
                return token[0] if is_the_apis else self._text(token[0])
            value = token["number"] or parse_if_json(token[0])
            if not isinstance(value, str):
                return token[0]
            is_structure = is_the_apis and bool(token["key"] or token["number"])
            shown = self.label(value) if is_structure else self._string(value)
            return token[0] if shown == value else json.dumps(shown)

        return _JSON_TOKEN.sub(hidden, source)

    def _string(self, text: str) -> str:
        if text[:1] in ("{", "[") and parse_if_json(text):
            # A rule may know a value only by the key beside it.
            return self.label(self._json(text, is_the_apis=False))
        if encoded := _BASE64.fullmatch(text):
            with suppress(ValueError):
                plain = base64.b64decode(encoded[2]).decode()
                if (hidden := self._text(plain)) != plain:
                    return (encoded[1] or "") + base64.b64encode(hidden.encode()).decode()
        return self._text(text)

    def _text(self, text: str, by_words: bool = True) -> str:
        found = [(m.char_start, m.char_end) for m in watch(text, self._rules, "").sent_on]
        if by_words and self._words:
            found += (place for word, place in _words_in(text) if word.casefold() in self._words)
        edits = (Edit("", a, b, self._placeholder(text[a:b])) for a, b in merged(found))
        return apply_edits(text, edits)

    def _placeholder(self, value: str) -> str:
        return f"{HIDDEN}{self._numbers.setdefault(value, len(self._numbers) + 1)}"


def _words_in(text: str) -> Iterator[tuple[str, Range]]:
    yield from ((word[0], word.span()) for word in _WORD.finditer(text))
    if plain := unescaped(text):
        words = _WORD.finditer(plain.text)
        yield from ((word[0], plain.in_original(*word.span())) for word in words)


def _lines_in_doubt(reader: Reader, record: Record, rules: Sequence[Rule]) -> Iterator[str]:
    """Yield the lines that may hold a match which was sent on, and which `rules` do not find."""
    if not record.sent_on:
        return
    request = Node(parse(decode_text(reader.body_at(record, "client", "request"))))
    strings = {pointer(string.path): string.text for string in request.strings()}
    edited, known = {mark.pointer for mark in record.edits}, {rule.name for rule in rules}
    unplaced = Counter(record.sent_on)
    for place in record.notes.sent_on:
        if (text := strings.get(place.pointer)) is None:
            continue
        unplaced[place.rule] -= place.matches
        found = sum(match.rule.name == place.rule for match in watch(text, rules, "").sent_on)
        if place.rule in known and found + text.count(SECRET) >= place.matches:
            continue
        if place.pointer in edited or SECRET in text:  # Its lines may have moved.
            yield text
        else:
            # Only the first match is placed, and a phrase may run into the next line.
            end = place.line + 1 if place.matches == 1 else None
            yield from text.split("\n")[place.line - 1 : end]
    if unknown := sorted(set(+unplaced) - known):
        raise InputError(
            f'the request sent on matches of "{unknown[0]}", and its record does not say where all'
            " of them are; give --config with that rule, so that they can be hidden"
        )
