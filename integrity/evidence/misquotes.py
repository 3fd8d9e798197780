"""Find the lines of a reply that a tapped hop damaged, and those of an anchor that were invented.

Anchors are checked line by line, because earlier edits part lines that were once together. None is
called invented unless all that the model could read is in sight.
"""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import count, pairwise
from typing import NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Postfix, Prefix

from ..dialects.transcript import Media, Other, Part, ToolResult, Transcript
from ..margins import squeezed
from ..rules.stand_ins import ANY_STAND_IN
from ..rules.views import unescaped
from .passages import Passage, SentLines, lines_of, passages, readings
from .quoted import Quoted, Stance
from .quotes import ALIKE, COPIED, LONGEST_LINE, Liberty, LineIndex, Quote
from .slips import WORD, is_telling

_MOST_LINES = 500
_MOST_UNSEEN_LINES = 40
_MOST_SEARCHES = 200
"""Each reads a whole request. After so many, a quote counts only as a whole line that tells."""

_OLD_SIDES = (Stance.ANCHOR, Stance.DIFF)
_ELISION = re.compile(r"\W*(?:\.\.\.|…)|\W(?>.*(?:\.\.\.|…))\W*$")


class Misquote(NamedTuple):
    quote: str

    real: str | None
    """The line as it was sent, or else the one most like the quote."""


def find_damaged(
    quotes: Sequence[Quoted], before: SentLines, after: SentLines
) -> Iterator[Misquote]:
    were, are = before.all(), after.all()
    gone, came = sorted(were - are), {squeezed(line): line for line in sorted(are - were)}
    shown = (lines_of(one.text)[:_MOST_LINES] for one in quotes if one.stance is not Stance.NEW)
    blocks = (list(filter(None, map(after.without_remark, lines))) for lines in shown)
    original_of, searches = cache(partial(_original_of, gone=gone)), count(1)

    def may_search() -> bool:
        return next(searches) <= _MOST_SEARCHES

    for lines in blocks if gone else ():
        for at, line in enumerate(lines):
            changed = came.get(quoted := squeezed(line))
            if not is_telling(line):
                is_placed = changed and may_search() and _is_beside_its_own(lines, at, after)
                changed = changed if is_placed else None
            elif not changed and len(lines) == 1 and may_search() and not before.holds(line):
                changed = next((came[whole] for whole in came if quoted in whole), None)
            if changed and (sent := original_of(changed)):
                # A part of a changed line may be a part that the change did not touch.
                now, was = squeezed(changed), squeezed(sent)
                if quoted == now != was or quoted not in was:
                    yield Misquote(line, sent)
        for first, second in pairwise(lines):
            # A word that stood alone on its line leaves no line behind.
            joined = f"{first}\n{second}"
            lost = [line for line in before.neighbours(first, 1) if line not in are]
            is_closed_up = lost and may_search() and after.holds(joined)
            is_new = is_closed_up and not before.holds(joined)
            if is_new and before.holds(sent := f"{first}\n{lost[0]}\n{second}"):
                yield Misquote(joined, sent)


def _is_beside_its_own(lines: Sequence[str], at: int, after: SentLines) -> bool:
    """A stump such as `;` is in much other code, so it counts only beside its own neighbour."""
    pairs = pairwise(lines[max(at - 1, 0) : at + 2])
    return any(after.holds(f"{first}\n{second}") for first, second in pairs)


def _original_of(changed: str, gone: Sequence[str]) -> str | None:
    longer = (line for line in gone if changed in line)
    return _most_like(changed, gone) or min(longer, key=len, default=None)


def _most_like(line: str, lines: Sequence[str]) -> str | None:
    """Likeness costs the product of two lengths, so long lines are compared by their starts."""
    starts = [one[:LONGEST_LINE] for one in lines] if len(line) > LONGEST_LINE else lines
    best = process.extractOne(line[:LONGEST_LINE], starts, scorer=fuzz.ratio, score_cutoff=ALIKE)
    return lines[best[2]] if best else None


def find_invented(
    quotes: Sequence[Quoted], sent: SentLines, request: Callable[[], Transcript], reply: Transcript
) -> Iterator[Misquote]:
    """Yield one line of each such anchor. The `request` is read only if a line is not in `sent`."""
    anchors = {one: _lines_to_find(one, sent) for one in quotes if one.stance in _OLD_SIDES}
    if not anchors:
        return
    whole = sent.among(line for lines in anchors.values() for line in lines)
    conversation, room = _AllThatWasRead(cache(request), reply, sent, []), _MOST_UNSEEN_LINES
    for one in quotes:
        if one.stance in (Stance.NEW, Stance.DRAFT):
            conversation.written.append(one.text)
        elif lines := anchors.get(one):
            unseen = [line for line in lines if line not in whole][:room]
            room -= len(unseen)
            found = [invented for line in unseen if (invented := conversation.lacks(line))]
            is_about_the_source = whole.intersection(lines) or any(real for _, real in found)
            if found and (one.stance is Stance.ANCHOR or is_about_the_source):
                yield found[0]


def _lines_to_find(anchor: Quoted, sent: SentLines) -> list[str]:
    lines = lines_of(anchor.text)[:_MOST_LINES]
    shown = map(sent.without_remark, lines) if anchor.stance is Stance.DIFF else lines
    return [line for line in shown if WORD.search(line) and not _ELISION.match(line)]


@dataclass
class _AllThatWasRead:
    request: Callable[[], Transcript]
    reply: Transcript
    sent: SentLines

    written: list[str]
    """The reply wrote these before it came to the anchor in hand."""

    def lacks(self, line: str) -> Misquote | None:
        if self.sent.holds(line) or self.sent.has_copy_of(Quote(line)) or self._is_partly_hidden:
            return None
        if _has(_unescaped_index("\n".join(self.written)), line) or _has(self._everything, line):
            return None
        nearest = _most_like(line, sorted(self.sent.all()))
        is_explained = nearest and (
            _has(_unescaped_index(line), nearest, around_stand_ins=True)
            or self._was_edited_into(nearest, line)
        )
        if is_explained or _has(self._everything, line, around_stand_ins=True):
            return None
        return Misquote(line, nearest)

    def _was_edited_into(self, old: str, new: str) -> bool:
        """After an edit to part of a line, as by sed, the model knows a line it never saw."""
        before, after = re.split(r"(\w+)", old), re.split(r"(\w+)", new)
        start = Prefix.similarity(before, after)
        end = Postfix.similarity(before[start:], after[start:])
        parts = [_bare("".join(side[start : len(side) - end])) for side in (before, after)]
        # An edit spells out both parts, and is made by a call or stands in a fence.
        edits = map(_bare, (*self.written[-1:], *(p.text for p in self._passages if p.by_model)))
        spelling_both = (edit for edit in edits if all(part in edit for part in parts))
        return all(parts) and any(_bare(old) not in edit for edit in spelling_both)

    @cached_property
    def _passages(self) -> list[Passage]:
        # A hosted tool's result comes in the reply, and the model has read it by then.
        return passages(self.request()) + [p for p in passages(self.reply) if not p.by_model]

    @cached_property
    def _everything(self) -> LineIndex:
        texts = (text for passage in self._passages for text in (passage.text, *readings(passage)))
        shown = "\0".join(dict.fromkeys(texts))
        # A tool may colour or escape what it prints, and `cat -A` writes a tab as `^I`.
        plain = found.text if (found := unescaped(shown)) else shown
        plain = html.unescape(plain).replace("^I", "\t")
        return _unescaped_index("\0".join(dict.fromkeys([shown, plain])))

    @cached_property
    def _is_partly_hidden(self) -> bool:
        parts = (part for side in (self.request(), self.reply) for _, part in side.parts())
        return bool(self.request().stored_context) or any(map(_cannot_be_read, parts))


def _unescaped_index(text: str) -> LineIndex:
    """An anchor inside a script is escaped for that script, so backslashes count for nothing."""
    return LineIndex(text.replace("\\", ""))


def _has(index: LineIndex, line: str, around_stand_ins: bool = False) -> bool:
    """The request may have a value where the reply has its stand-in, and the other way round."""
    parts = ANY_STAND_IN.split(line) if around_stand_ins else [line]
    quotes = (Quote(part.replace("\\", "")) for part in parts)
    found = (one.is_blank or any(index.places(one, COPIED | Liberty.FRAGMENT)) for one in quotes)
    return around_stand_ins == (len(parts) > 1) and all(found)


def _cannot_be_read(part: Part) -> bool:
    inner = part.content if isinstance(part, ToolResult) else ()
    return isinstance(part, Media | Other) or any(map(_cannot_be_read, inner))


def _bare(text: str) -> str:
    return squeezed(text.replace("\\", ""))
