"""Make a block of the page from each thing that was said, with its code, edits and hits marked."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...integrity.diff.words import word_diff
from ...integrity.edits import Mark
from ...integrity.redaction.credentials import SECRET
from ...integrity.spans import find_spans
from ...proxy.diagnosis.said import Said
from ...proxy.ledger.records import Record
from .hits import Places
from .marking import Marking, Run, right_to_left_lines, runs_of

_MOST_UNFOLDED_LINES, _MOST_UNFOLDED_CHARS = 16, 2_000
_PREVIEW_LINES, _PREVIEW_CHARS = 5, 500
_LONGEST_WITH_SPANS = 200_000
"""Finding the code in a longer text would hold up the page for seconds."""


class Block(NamedTuple):
    said: Said
    runs: list[Run]

    preview: list[Run] | None
    """A long text is folded, and this is what shows of it until it is opened."""

    edited_by: list[str]

    @property
    def first_hit(self) -> Run | None:
        return next((run for run in self.runs if "hit" in run.styles), None)

    @property
    def is_wanted(self) -> bool:
        """Such a block is never folded."""
        return any("hit" in run.styles or "misquote" in run.styles for run in self.runs)


def request_blocks(said: Iterable[Said], record: Record, hits: Places | None = None) -> list[Block]:
    marks = defaultdict[str, list[Mark]](list)
    for mark in record.edits:
        for place in _with_parents(mark.pointer):
            marks[place].append(mark)
    # In a record of format 1, an edit's place was counted before keys were taken out of the text.
    counts_keys = record.conversation == record.id
    blocks = []
    for one in said:
        own = marks.get(one.pointer, [])
        markings = [*_edits(one, own, counts_keys), *_hits(one, hits)]
        blocks.append(_block(one, markings, sorted({mark.rule for mark in own})))
    return blocks


def reply_blocks(said: Iterable[Said], record: Record, hits: Places | None = None) -> list[Block]:
    return [_block(one, [*_misquotes(one, record), *_hits(one, hits)], []) for one in said]


def differing(before: str | None, after: str | None) -> list[list[Run] | None]:
    """Mark, on each of two sides, the words that the other lacks."""
    sides = word_diff(before or "", after or "")
    return [
        None if text is None else runs_of(text, [*_unshared(words), *_directions(text, [])])
        for text, words in zip((before, after), sides, strict=True)
    ]


def _block(said: Said, markings: list[Marking], edited_by: list[str]) -> Block:
    text = said.text
    is_prose = said.kind in ("text", "thinking")
    spans = find_spans(text) if is_prose and len(text) <= _LONGEST_WITH_SPANS else []
    code = [Marking(start, end, "span", f"code: {layer}") for start, end, layer in spans]
    markings = [*code, *markings, *(_directions(text, code) if is_prose else ())]
    is_long = text.count("\n") > _MOST_UNFOLDED_LINES or len(text) > _MOST_UNFOLDED_CHARS
    if not is_long:
        return Block(said, runs_of(text, markings), None, edited_by)
    start = "\n".join(text[:_PREVIEW_CHARS].split("\n")[:_PREVIEW_LINES]).rstrip()
    within = (m._replace(end=min(m.end, len(start))) for m in markings if m.start < len(start))
    preview = runs_of(start, (marking for marking in within if marking.style != "hit"))
    return Block(said, runs_of(text, markings), preview, edited_by)


def _with_parents(pointer: str) -> Iterator[str]:
    while pointer:
        yield pointer
        pointer = pointer.rpartition("/")[0]


def _edits(said: Said, marks: Iterable[Mark], counts_keys: bool) -> Iterator[Marking]:
    starts, first_key = dict(said.starts), said.text.find(SECRET) if counts_keys else -1
    for mark in (mark for mark in marks if mark.pointer in starts):
        for start, end in ((starts[mark.pointer] + n for n in place) for place in mark.places):
            if not 0 <= first_key < start:
                yield Marking(start, end, "edit", f'replaced by the rule "{mark.rule}"')


def _hits(said: Said, hits: Places | None) -> list[Marking]:
    return [Marking(start, end, "hit") for start, end in hits(said.text)] if hits else []


def _misquotes(said: Said, record: Record) -> Iterator[Marking]:
    quotes = [
        (example.get("quote"), alert["event"])
        for alert in record.alerts
        for example in alert.get("examples", [alert])
        if example.get("exchange", record.id) == record.id
    ]
    for quote, event in quotes:
        if line := (quote or "").strip("… \t"):
            places = re.finditer(re.escape(line), said.text)
            yield from (Marking(*place.span(), "misquote", event) for place in places)


def _unshared(words: Iterable[tuple[str, bool]]) -> Iterator[Marking]:
    start = 0
    for run, differs in words:
        if differs:
            yield Marking(start, start + len(run), "differs")
        start += len(run)


def _directions(text: str, code: list[Marking]) -> Iterator[Marking]:
    for start in right_to_left_lines(text):
        if not any(span.start <= start < span.end for span in code):
            yield Marking(start, start, "right-to-left")
