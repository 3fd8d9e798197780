"""Cut an excerpt from each of two texts, so that the two show the change and nothing else."""

import re
import unicodedata

from rapidfuzz.distance import Indel

from ..edits import Edit, apply_edits
from ..redaction.credentials import SECRET, secret_edits
from .lines import changed_middle
from .words import TOKEN

EXCERPT_CHARS = 200

_LEAST_SHARED_CHARS = 12
"""Texts that share fewer characters in a row may do so by chance."""

_INVISIBLE_CATEGORIES = frozenset({"Cc", "Cf", "Zs", "Zl", "Zp"})
_OTHER_INVISIBLES = re.compile("[\u0300-\u036f\ufe00-\ufe0f\u115f\u1160\u2800\u3164\uffa0]")
"""These are accents that stand apart from their letter, variation selectors, and blank letters."""


class Excerpter:
    """An excerpter cuts excerpts from one pair of texts."""

    def __init__(self, sent: str, received: str) -> None:
        self._texts = sent, received
        self._secrets = secret_edits(sent), secret_edits(received)

    def around(self, sent_at: int, received_at: int) -> tuple[str | None, str | None]:
        """Return the line at each offset, where the texts start to differ.

        Long lines are shortened, and both at the same words.
        """
        starts = sent_at, received_at
        lines = [_line_at(text, at) for text, at in zip(self._texts, starts, strict=True)]
        rests = [t[at : line.stop] for t, at, line in zip(self._texts, starts, lines, strict=True)]
        room = max(EXCERPT_CHARS // 2, EXCERPT_CHARS - max(map(len, rests)))
        lead = min(room, max(at - line.start for at, line in zip(starts, lines, strict=True)))
        lengths = _matching_cuts(rests[0], rests[1], EXCERPT_CHARS - lead)
        shown = [
            _masked(text, secrets, line, range(max(line.start, at - lead), at + length))
            for text, secrets, line, at, length in zip(
                self._texts, self._secrets, lines, starts, lengths, strict=True
            )
        ]
        before, after = _spelled_out(*shown)
        # A damaged key matches no format, and is still most of a key.
        if after.count(SECRET) < before.count(SECRET):
            return before, None
        return (None if before.count(SECRET) < after.count(SECRET) else before), after

    def alone(self, side: int, at: int) -> str:
        """Return the start of a line that only the sent text (0) or the received text (1) has."""
        text, line = self._texts[side], _line_at(self._texts[side], at)
        shown = range(line.start, min(line.stop, line.start + EXCERPT_CHARS))
        return _masked(text, self._secrets[side], line, shown).rstrip("\r\n")


def _line_at(text: str, at: int) -> range:
    """Return the line with its ending."""
    return range(text.rfind("\n", 0, at) + 1, text.find("\n", at) + 1 or len(text))


def _matching_cuts(before: str, after: str, room: int) -> tuple[int, int]:
    """Return how much to show of each, so that they end at the same place if they share one."""
    if max(len(before.rstrip("\r\n")), len(after.rstrip("\r\n"))) <= room:
        return len(before), len(after)
    cuts = min(len(before), room), min(len(after), room)
    tail = changed_middle(before, after)[1]
    ends = len(before) - tail, len(after) - tail
    if max(ends) <= room:
        context = min(room - max(ends), tail)
        return ends[0] + context, ends[1] + context
    old, new = (TOKEN.findall(text[: 2 * room]) for text in (before, after))
    for i, j, size in Indel.opcodes(old, new).as_matching_blocks():
        starts = len("".join(old[:i])), len("".join(new[:j]))
        shared = min(len("".join(old[i : i + size])), room - max(starts))
        if shared >= _LEAST_SHARED_CHARS:
            cuts = starts[0] + shared, starts[1] + shared
    return cuts


def _masked(text: str, secrets: list[Edit], line: range, shown: range) -> str:
    start, end = shown.start, shown.stop
    masks = [
        edit._replace(char_start=max(edit.char_start - start, 0), char_end=edit.char_end - start)
        for edit in secrets
        if edit.char_start < end and start < edit.char_end
    ]
    excerpt = apply_edits(text[start:end], masks)
    return ("…" if start > line.start else "") + excerpt + ("…" if end < line.stop else "")


def _spelled_out(before: str, after: str) -> tuple[str, str]:
    """Write as escapes the characters that differ and cannot be seen. Others stay as they are."""
    bare = before.rstrip("\r\n"), after.rstrip("\r\n")
    endings = before[len(bare[0]) :], after[len(bare[1]) :]
    has_changed = endings[0] != endings[1] and (bare[0] == bare[1] or all(endings))
    spelled = list(bare[0]), list(bare[1])
    for step in Indel.opcodes(*bare):
        if step.tag != "equal":
            _spell(spelled[0], bare[0], range(step.src_start, step.src_end))
            _spell(spelled[1], bare[1], range(step.dest_start, step.dest_end))
    old, new = (
        "".join(characters) + (_escaped(ending) if has_changed else "")
        for characters, ending in zip(spelled, endings, strict=True)
    )
    return old, new


def _spell(characters: list[str], text: str, changed: range) -> None:
    """A plain space can be seen, unless nothing follows it."""
    is_only_blank = not text[changed.start :].strip()
    for at in changed:
        if text[at] == " ":
            characters[at] = r"\x20" if is_only_blank else " "
        elif unicodedata.category(text[at]) in _INVISIBLE_CATEGORIES or _OTHER_INVISIBLES.match(
            text[at]
        ):
            characters[at] = _escaped(text[at])


def _escaped(text: str) -> str:
    return text.encode("unicode_escape").decode()
