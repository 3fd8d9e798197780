"""Make the blocks and snippets of a page: texts with their code, edits and hits marked."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from ...integrity.diff.alignment import word_diff
from ...integrity.errors import InputError
from ...integrity.evidence.passages import opened
from ...integrity.history_entries import EntryKind, HistoryEntry
from ...integrity.jsontext.node import Node, pointer
from ...integrity.jsontext.values import parse_if_json
from ...integrity.redaction import SECRET
from ...integrity.rules.ranges import Range
from ...integrity.spans import find_spans
from ...integrity.verdicts import Direction
from ...proxy.diagnosis.hidden_keys import KeyFate, secrets_in
from ...proxy.ledger.reader import Reader
from ...proxy.ledger.records import Record, TapRecord
from .folding import folds_of, in_place_of

_MAY_BE_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_MOST_UNFOLDED_LINES, _MOST_UNFOLDED_CHARS = 16, 2_000
_PREVIEW_LINES, _PREVIEW_CHARS = 5, 500
_LONGEST_WITH_SPANS = 200_000
"""Finding the code in a longer text would hold up the page for seconds."""

_LONGEST_PLAIN = 20_000
_MOST_HITS, _MOST_HITS_UNFOLDED = 2_000, 50
_REORDERED = (EntryKind.TOOL_CALL, EntryKind.TOOL)

Places = Callable[[str], Iterator[Range]]
_CHARS_BEFORE, _CHARS_AFTER = 50, 90


class Marking(NamedTuple):
    start: int
    end: int
    css_class: str
    title: str = ""


class MarkedText(NamedTuple):
    text: str
    styles: tuple[str, ...] = ()
    title: str = ""


class Block(NamedTuple):
    entry: HistoryEntry
    runs: list[MarkedText]

    preview: list[MarkedText] | None
    """What shows of a long text until it is unfolded."""

    download: dict[str, str] | None
    """If some of it is too long for a page, this is the query for the body that has it all."""

    @property
    def edited_by(self) -> list[str]:
        return sorted({replacement.rule for replacement in self.entry.replacements})

    @property
    def first_hit(self) -> MarkedText | None:
        return next((run for run in self.runs if "hit" in run.styles), None)

    @property
    def is_wanted(self) -> bool:
        """Such a block is never folded."""
        return any("hit" in run.styles or "misquote" in run.styles for run in self.runs)


class Snippet(NamedTuple):
    tap: TapRecord
    pointer: str
    runs: list[MarkedText]


def blocks_of(
    entries: Iterable[HistoryEntry],
    record: Record,
    direction: Direction,
    hits: Places | None = None,
) -> list[Block]:
    return [
        block_of(entry, record, direction, hits(entry.text) if hits else ()) for entry in entries
    ]


def secret_markings(
    text: str, record: Record, direction: Direction, pointer: str | None, is_in_order: bool = True
) -> Iterator[Marking]:
    for start, end, fate in secrets_in(text, record, direction, pointer, is_in_order):
        if fate is not KeyFate.WORD:
            style = f"key-{fate.name.lower().replace('_', '-')}"
            yield Marking(start, end, style, f"This is {fate.value}")


def differing(before: str | None, after: str | None) -> list[list[MarkedText] | None]:
    """Mark, on each of two sides, the words that the other lacks."""
    sides = word_diff(before or "", after or "")
    return [
        None if text is None else excerpt(text, [*_unshared(words), *_directions(text, [])])
        for text, words in zip((before, after), sides, strict=True)
    ]


def excerpt(text: str, markings: Iterable[Marking] = ()) -> list[MarkedText]:
    """An excerpt has lost its place in its body, so nothing tells what became of a key in it."""
    keys = re.finditer(re.escape(SECRET), text)
    title = "An excerpt hides every key, sent or not. Its exchange's text says which."
    return runs_of(text, [*markings, *(Marking(*k.span(), "key-unknown", title) for k in keys)])


def opening_of(entry: HistoryEntry, record: Record, most_chars: int) -> list[MarkedText]:
    """Give the start of a request's text, on one line."""
    text = " ".join(entry.text.split())
    keys = list(secret_markings(text, record, "request", entry.pointer))
    end = max([most_chars, *(key.end for key in keys if key.start < most_chars)])
    return runs_of(text[:end] + "…" * (end < len(text)), (key for key in keys if key.end <= end))


def snippet_of(reader: Reader, record: Record, places: Places) -> Snippet | None:
    """The client's side is tried first, and the newest text first, since a history is resent."""
    by_side = sorted(record.taps, key=lambda tap: (tap.tap != "client", tap.direction == "request"))
    for tap in by_side:
        with suppress(InputError):
            for place, text in _newest_first(reader.body(tap.searched).decode(errors="replace")):
                if hit := next(places(text), None):
                    return snippet_at(record, tap, place, text, hit)
    return None


def snippet_at(record: Record, tap: TapRecord, place: str, text: str, hit: Range) -> Snippet:
    first, last = max(hit[0] - _CHARS_BEFORE, 0), hit[1] + _CHARS_AFTER
    own_place = None if tap.tap == "gateway" and tap is not record.taps[0] else place
    keys = [
        key
        for key in secret_markings(text, record, tap.direction, own_place)
        if first < key.end and key.start < last
    ]
    if keys:  # Half of one would say nothing.
        first, last = min(first, keys[0].start), max(last, keys[-1].end)
    lead, trail = "…" if first else "", "…" if last < len(text) else ""
    shift = len(lead) - first
    marks = [
        m._replace(start=m.start + shift, end=m.end + shift) for m in (Marking(*hit, "hit"), *keys)
    ]
    return Snippet(tap, place, runs_of(lead + text[first:last] + trail, marks))


def abridged(text: str) -> str:
    """It is for any text that reaches a page with no markings."""
    if len(text) <= _LONGEST_PLAIN:
        return text
    return "".join(run.text for run in runs_of(text, ()))


def runs_of(text: str, markings: Iterable[Marking]) -> list[MarkedText]:
    """Cut a text at its markings, which may overlap. An empty one becomes a run of no text.

    What is too long for a page is left out, and a run of the style "folded" says so.
    """
    markings = list(markings)
    wanted = (marking.start for marking in markings if marking.css_class in ("hit", "misquote"))
    folds = dict(folds_of(text, islice(wanted, _MOST_HITS_UNFOLDED)))
    opening, closing = defaultdict[int, list[Marking]](list), defaultdict[int, list[Marking]](list)
    for marking in markings:
        if marking.end <= len(text):
            opening[marking.start].append(marking)
            closing[marking.end].append(marking)
    runs, active, folded_until = list[MarkedText](), list[Marking](), 0
    edges = sorted({0, len(text), *opening, *closing, *folds, *folds.values()})
    for start, end in pairwise([*edges, len(text)]):
        active = [m for m in active + opening[start] if m.end > start]
        if start in folds:
            folded_until = folds[start]
            runs.append(MarkedText(in_place_of((start, folded_until)), ("folded",)))
        if start < folded_until:
            continue
        runs += [MarkedText("", (m.css_class,), m.title) for m in opening[start] if m.end == start]
        # Half of a CRLF would be shown as a stray control code.
        piece = text[start:end].removesuffix("\r" if text[end : end + 1] == "\n" else "")
        if piece:
            styles = tuple(dict.fromkeys(marking.css_class for marking in active))
            runs.append(MarkedText(piece, styles, "; ".join(m.title for m in active if m.title)))
    return runs


def block_of(
    entry: HistoryEntry, record: Record, direction: Direction, hits: Iterable[Range]
) -> Block:
    text = entry.text
    markings = list((_edits if direction == "request" else _misquotes)(entry, record))
    replaced = {marking.start for marking in markings if marking.css_class == "edit"}
    for key in secret_markings(
        text, record, direction, entry.pointer, entry.kind not in _REORDERED
    ):
        # An older record does not tell of its keys, but has the places of its edits.
        is_known = key.css_class != "key-unknown" or key.start not in replaced
        markings.append(key if is_known else Marking(key.start, key.end, "key-kept-back"))
    markings += [Marking(start, end, "hit") for start, end in islice(hits, _MOST_HITS)]
    is_prose = entry.kind in (EntryKind.TEXT, EntryKind.THINKING)
    spans = find_spans(text) if is_prose and len(text) <= _LONGEST_WITH_SPANS else []
    code = [Marking(start, end, "span", f"code: {layer}") for start, end, layer in spans]
    markings = [*code, *markings, *(_directions(text, code) if is_prose else ())]
    is_long = text.count("\n") > _MOST_UNFOLDED_LINES or len(text) > _MOST_UNFOLDED_CHARS
    if not is_long:
        return Block(entry, runs_of(text, markings), None, None)
    start = "\n".join(text[:_PREVIEW_CHARS].split("\n")[:_PREVIEW_LINES]).rstrip()
    within = (m._replace(end=min(m.end, len(start))) for m in markings if m.start < len(start))
    preview = runs_of(start, (marking for marking in within if marking.css_class != "hit"))
    runs, body = runs_of(text, markings), {"id": record.id, "direction": direction}
    return Block(entry, runs, preview, body if any("folded" in r.styles for r in runs) else None)


def _edits(entry: HistoryEntry, record: Record) -> Iterator[Marking]:
    # In a record of format 1, an edit's place was counted before keys were taken out of the text.
    first_key = entry.text.find(SECRET) if record.conversation == record.id else -1
    for rule, start, end in entry.replacements:
        if not 0 <= first_key < start:
            yield Marking(start, end, "edit", f'replaced by the rule "{rule}"')


def _misquotes(entry: HistoryEntry, record: Record) -> Iterator[Marking]:
    for alert in record.alerts:
        for example in alert.get("examples", [alert]):
            line = (example.get("quote") or "").strip("… \t")
            if line and example.get("exchange", record.id) == record.id:
                places = re.finditer(re.escape(line), entry.text)
                yield from (Marking(*place.span(), "misquote", alert["event"]) for place in places)


def _unshared(words: Iterable[tuple[str, bool]]) -> Iterator[Marking]:
    start = 0
    for run, differs in words:
        if differs:
            yield Marking(start, start + len(run), "differs")
        start += len(run)


def _directions(text: str, code: list[Marking]) -> Iterator[Marking]:
    """Mark the start of each line of prose most of whose words are written from right to left.

    A browser goes by a line's first letter, which is wrong for one that opens with a Latin name.
    """
    start = 0
    for line in text.split("\n") if _MAY_BE_RIGHT_TO_LEFT.search(text) else ():
        kinds = Counter(unicodedata.bidirectional(word[0]) for word in re.findall(r"\w+", line))
        is_right_to_left = kinds["R"] + kinds["AL"] > kinds["L"]
        if is_right_to_left and not any(span.start <= start < span.end for span in code):
            yield Marking(start, start, "right-to-left")
        start += len(line) + 1


def _newest_first(body: str) -> Iterator[tuple[str, str]]:
    """The body as it is spelled comes last, for a hit in a number or in a field's name."""
    for string in reversed(list(Node(parse_if_json(body)).strings())):
        yield from ((pointer(string.path), text) for _, text in opened(string))
    yield "", body
