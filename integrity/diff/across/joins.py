"""Undo a translator's joining and splitting of texts, so that they can be compared one to one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...dialects.transcript import Speaker
from ..alignment import unmatched
from .entries import Entry

SEPARATORS = ("", "\n", "\n\n", " ")

_LOOK_AHEAD = 50
"""A joined text is searched for at most this many texts in a row that are not in it."""


def unjoined(sent: Sequence[Entry], received: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Cut each text where the other side has a boundary. A cut text gives several entries."""
    left, right = list(sent), list(received)
    for gap in reversed(list(unmatched([e.key for e in left], [e.key for e in right]))):
        i, j = slice(gap.sent.start, gap.sent.stop), slice(gap.received.start, gap.received.stop)
        a, b = left[i], right[j]
        if "".join(e.key for e in a) == "".join(e.key for e in b):
            left[i], right[j] = _cut_at_lengths(a, b), _cut_at_lengths(b, a)
        else:
            right[j] = b = _cut(b, by=a)
            left[i] = _cut(a, by=b)
    return left, right


def _cut_at_lengths(texts: list[Entry], others: list[Entry]) -> list[Entry]:
    """Streams are cut anywhere, so neither side's boundaries need be the other's."""
    pieces, lengths, room = [], (len(other.key) for other in others), 0
    for entry in texts:
        at = 0
        while at < len(entry.key):
            room = room or next(lengths)
            pieces.append(replace(entry, value=entry.key[at : at + room]))
            at, room = at + len(pieces[-1].key), room - len(pieces[-1].key)
    return pieces


def _cut(texts: list[Entry], by: list[Entry]) -> list[Entry]:
    pieces, start = list[Entry](), 0
    for entry in texts:
        found = list(_find_in(entry.key, by, start))
        # A text that merely grew is a changed text. A system text in a user's may have a label.
        is_a_join = len(found) > 1 or len(by) > len(texts)
        if found and (is_a_join or by[found[0][0]].speaker is Speaker.SYSTEM is not entry.speaker):
            spans = [(at, at + len(by[index].key)) for index, at in found]
            pieces += [replace(entry, value=text) for text in _split(entry.key, spans)]
            start = found[-1][0] + 1
        else:
            pieces.append(entry)
    return pieces


def _find_in(whole: str, candidates: list[Entry], start: int) -> Iterator[tuple[int, int]]:
    """Yield the index and the offset of each candidate that stands in `whole` by itself."""
    cursor = misses = 0
    for index in range(start, len(candidates)):
        text = candidates[index].key
        separators = SEPARATORS if cursor else ("",)
        places = [cursor + len(s) for s in separators if whole.startswith(s + text, cursor)]
        if not places and (at := whole.find("\n" + text, cursor)) >= 0:
            places = [at + 1]
        if not places and whole.endswith(text, cursor):
            places = [len(whole) - len(text)]
        if not places and candidates[index].speaker is Speaker.SYSTEM:
            places = [at] if (at := whole.find(text, cursor)) >= 0 else []
        if places:
            yield index, places[0]
            cursor, misses = places[0] + len(text), 0
        elif (misses := misses + 1) > _LOOK_AHEAD or cursor == len(whole):
            return


def _split(whole: str, spans: list[tuple[int, int]]) -> Iterator[str]:
    """Yield the spans and what lies between them, less the separator at each cut."""
    cursor = 0
    for start, end in [*spans, (len(whole), len(whole))]:
        between, is_inner = whole[cursor:start], 0 < cursor <= start < len(whole)
        if between and not (is_inner and between in SEPARATORS):
            yield _trimmed(between, at_start=cursor > 0, at_end=start < len(whole))
        if start < end:
            yield whole[start:end]
        cursor = end


def _trimmed(text: str, at_start: bool, at_end: bool) -> str:
    longest_first = sorted(SEPARATORS, key=len, reverse=True)
    head = next(s for s in longest_first if text.startswith(s)) if at_start else ""
    tail = next(s for s in longest_first if text.endswith(s)) if at_end else ""
    return text[len(head) : len(text) - len(tail)] or text
