"""Make the proof of one changed exchange, for whoever runs the hop that changed it.

A proof is the body on both sides of the hop, and a page about them. No rule's match is in it, not
even one that was sent on. The rules say exactly what to hide. With no rules, or with others than
the proxy had, the record still says on which lines a match was sent on, and then every word of
those lines is hidden.
"""

import base64
import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from yarl import URL

from ...integrity.dialects.endpoint import Endpoint, read_payload
from ...integrity.diff.abridged import CONTEXT_LINES, Bodies, abridged
from ...integrity.diff.allowances import Allowances
from ...integrity.diff.compare import examine
from ...integrity.edits import Edit, apply_edits
from ...integrity.errors import InputError, Unreadable
from ...integrity.jsontext.node import Node, pointer
from ...integrity.jsontext.values import decode_text, parse, parse_if_json, spell
from ...integrity.markdown import code_block
from ...integrity.redaction import SECRET
from ...integrity.rules.ranges import Range, merged
from ...integrity.rules.rule import Rule
from ...integrity.rules.views import unescaped
from ...integrity.scrubbing.decisions import watch
from ...integrity.scrubbing.fields import Encoded, encoding_of_text
from ...integrity.verdicts import Comparison
from ..exchange import HOP_TAPS, HOP_WORDS
from ..ledger.reader import Reader
from ..ledger.records import HopRecord, Record, TapRecord
from ..reporting.terminal import comparison_lines, printable

HIDDEN = "HIDDEN"
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_JSON_TOKEN = re.compile(
    rf'(?P<label>"(?:role|type|object|status|finish_reason|stop_reason)"\s*:\s*"[a-z_.]*")'
    rf"|(?P<key>{_STRING}(?=\s*:))|{_STRING}|(?P<number>-?\d[\d.eE+-]*)"
)
_BASE64 = re.compile(r"(data:[^,\s]*;base64,)?([A-Za-z0-9+/_\r\n-]{8,}+={0,2})\s*")
_OPENING_BYTES = 300
_WORD = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[A-Z]?[^\W\d_A-Z]+|\d+")
"""A name is one of these in `getName`, `NAME_2` and `a/name.txt` alike."""

FILES = ("sent.json", "received.json")
_CUT_DOWN = (
    f"Both are cut down to the changed lines and {CONTEXT_LINES} lines around them. A marker such"
    " as `[left out 1]` stands for text that was the same on both sides. Messages and tools that"
    " have no part in the change may be left out. A stream is given as the reply that it adds up"
    " to."
)
_HIDDEN = (
    " A word such as `HIDDEN1` stands for private text that did pass through the hop. The same text"
    " has the same number in both."
)
_ALLOWED = (
    "The verdict that was recorded is milder, because the route's settings allow some of these"
    " changes."
)
_TO_TRY = {
    "request": "This sends the request again. The change shows in the request that is then sent on"
    " to the model, and not in the reply that curl prints.",
    "response": "This sends the whole request again, from the ledger that recorded it.",
}


class Proof(NamedTuple):
    record: Record
    hop: HopRecord

    taps: tuple[TapRecord, TapRecord]
    endpoints: tuple[Endpoint, Endpoint]
    bodies: Bodies
    """In each of these pairs, what went into the hop comes before what came out."""

    comparison: Comparison  # What `hopdiff diff` says of the `bodies`.
    is_whole: bool

    censor: "Censor"
    """The `bodies` have been through it, and whatever is written about them must go through too."""

    @property
    def has_hidden_text(self) -> bool:
        return any(HIDDEN.encode() in body for body in self.bodies)


def proof_of(reader: Reader, record: Record, is_whole: bool, rules: Sequence[Rule]) -> Proof:
    hop = _worst_hop(record)
    names = HOP_TAPS[hop.hop] if hop.direction == "request" else HOP_TAPS[hop.hop][::-1]
    before, after = (record.at(name, hop.direction) for name in names)
    first, second = map(record.endpoint_at, names)
    if not (before and after and first and second):
        raise InputError("only one side of the change was recorded, so there is no pair to show")
    endpoints = first, second
    sent, received = (reader.body_at(record, name, hop.direction) for name in names)

    def compared(bodies: Bodies) -> Comparison:
        return examine(*bodies, endpoints, hop.direction, Allowances(())).comparison()

    if not compared((sent, received)).verdict.is_finding:
        kinds = ", ".join(dict.fromkeys(change.kind for change in hop.changes))
        raise InputError(f"the stored bodies do not show that change ({kinds or hop.reason})")
    censor = Censor(reader, record, rules)
    sent, received = censor.body(sent, first, is_whole), censor.body(received, second, is_whole)
    if not compared((sent, received)).verdict.is_finding:
        raise InputError("that change no longer shows once the rules' matches are hidden")
    # First try to keep only changes as severe as the recorded verdict, which leaves out worse ones
    # that the route allows. If that fails, keep every change.
    cut = partial(abridged, (sent, received), endpoints, hop.direction)
    bodies = (sent, received) if is_whole else cut(hop.verdict) or cut()
    if bodies is None:
        raise InputError(
            "that change no longer shows once the bodies are cut down; --whole writes all of them"
        )
    taps = before, after
    return Proof(record, hop, taps, endpoints, bodies, compared(bodies), is_whole, censor)


def readme(proof: Proof) -> str:
    what = "request" if proof.hop.direction == "request" else "reply"
    hop = HOP_WORDS[proof.hop.hop]
    changes = (
        re.sub(r"^    if expected, allow .*", "", line.plain)
        for line in comparison_lines(proof.comparison)
    )
    hidden = proof.censor.label
    facts = ((name, hidden(str(value))) for name, value in _facts(proof) if value)
    paragraphs = [
        f"# A {what} was changed by {hop}",
        f"hopdiff, a proxy that checks traffic to model APIs, recorded one {what} on both sides of"
        f" {hop}. `{FILES[0]}` is what went in, and `{FILES[1]}` is what came out; any diff tool"
        f" can compare them. {'Both are whole.' if proof.is_whole else _CUT_DOWN}"
        " Keys are in neither. Where a rule of hopdiff's replaced text, both have the replacement."
        + (_HIDDEN if proof.has_hidden_text else ""),
        "## What changed",
        _block([f"$ {_diff_command(proof)}", *filter(None, changes)]),
        *([] if proof.comparison.verdict is proof.hop.verdict else [_ALLOWED]),
        "## The originals",
        "The hashes are those of the bodies as they passed, before anything was left out.",
        _block(f"{name:22}{value}" for name, value in facts),
        "## To try it",
        _TO_TRY[proof.hop.direction],
        _block([_curl(proof)]),
    ]
    return "\n\n".join(paragraphs) + "\n"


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
        if found := _BASE64.fullmatch(text):
            with suppress(ValueError):
                content = base64.urlsafe_b64decode(found[2].rstrip("=\r\n") + "==")
                encoding = encoding_of_text(content[:_OPENING_BYTES])
                # A file that the scrubber would not read as text may still be UTF-8.
                plain = (
                    content.decode(encoding, "surrogateescape") if encoding else content.decode()
                )
                if (hidden := self._text(plain)) != plain:
                    file = Encoded(0, plain, encoding or "utf-8")
                    return (found[1] or "") + file.with_text(hidden)
        return self._text(text)

    def _text(self, text: str, by_words: bool = True) -> str:
        found = [(m.char_start, m.char_end) for m in watch(text, self._rules, "").sent_on]
        if by_words and self._words:
            found += (place for word, place in _words_in(text) if word.casefold() in self._words)
        edits = (Edit("", a, b, self._placeholder(text[a:b])) for a, b in merged(found))
        return apply_edits(text, edits)

    def _placeholder(self, value: str) -> str:
        return f"{HIDDEN}{self._numbers.setdefault(value, len(self._numbers) + 1)}"


def _worst_hop(record: Record) -> HopRecord:
    """Of two that are as bad, the request's is taken, since it may have caused the other."""
    if changed := [hop for hop in record.hops if hop.changes and hop.verdict.is_finding]:
        return max(changed, key=lambda hop: (hop.verdict.severity, hop.direction == "request"))
    raise InputError(
        f"no tapped hop changed exchange {record.id[:8]} (it is {record.verdict}), so there is"
        " nothing to prove; `hopdiff log --verdict corrupted` lists those that were changed."
        " Of a router that is not tapped, the evidence is a probe's or an experiment's report"
    )


def _words_in(text: str) -> Iterator[tuple[str, Range]]:
    yield from ((word[0], word.span()) for word in _WORD.finditer(text))
    if plain := unescaped(text):
        words = _WORD.finditer(plain.text)
        yield from ((word[0], plain.in_original(*word.span())) for word in words)


def _lines_in_doubt(reader: Reader, record: Record, rules: Sequence[Rule]) -> Iterator[str]:
    """Yield the lines that may hold a match which was sent on, and which `rules` do not find."""
    if not (record.sent_on or record.notes.sent_on):  # A late refusal leaves them in the body.
        return
    request = Node(parse(decode_text(reader.body_at(record, "client", "request"))))
    strings = {pointer(string.path): string.text for string in request.strings()}
    edited, known = {mark.pointer for mark in reader.edits(record)}, {rule.name for rule in rules}
    unplaced = Counter(record.notes.withheld)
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


def _facts(proof: Proof) -> Iterator[tuple[str, object]]:
    record = proof.record
    yield "began", record.time
    yield "first byte after", record.first_byte_ms and f"{record.first_byte_ms:,.1f} ms"
    yield "ended after", record.total_ms and f"{record.total_ms:,.1f} ms"
    yield "request", f"{record.method} {record.path}"
    yield "the gateway called", record.notes.far_path
    yield "status", record.status
    yield "model asked", record.model_asked
    yield "model answered", record.model_answered
    yield "provider's request id", record.provider_request_id or "none was given"
    yield "hopdiff's exchange", record.id
    yield "verdict", proof.hop.verdict
    yield from zip(("sent", "received"), map(_digest, proof.taps), strict=True)


def _digest(tap: TapRecord) -> str:
    if tap.digests.hmac:
        return f"hmac {tap.digests.hmac}, keyed because it held text that a rule replaced"
    return f"sha256 {tap.digests.sha256}, {tap.digests.size:,} bytes"


def _diff_command(proof: Proof) -> str:
    api, received_api = (endpoint.dialect.name for endpoint in proof.endpoints)
    translated = ["--received-api", received_api] if received_api != api else []
    return " ".join(["hopdiff diff", *FILES, "--api", api, *translated])


def _curl(proof: Proof) -> str:
    record, is_request = proof.record, proof.hop.direction == "request"
    provider = proof.endpoints[0 if is_request else 1].dialect.provider
    headers = {"Content-Type": "application/json", **provider.required_headers}
    origin = URL(record.notes.next_hop or provider.url or "http://host").origin()
    words = [
        "curl",
        shlex.quote(proof.censor.label(f"{origin}{record.path}")),
        f'-H "{provider.key_header}: {provider.key_scheme}${provider.key_variable}"',
        *(f"-H {shlex.quote(f'{name}: {value}')}" for name, value in headers.items()),
        f"--data-binary @{FILES[0] if is_request else '-'}",
    ]
    source = [] if is_request else [f"hopdiff show {record.id} --tap hopdiff |"]
    return " ".join([*source, *words])


def _block(lines: Iterable[str]) -> str:
    return code_block("\n".join(map(printable, lines)))
