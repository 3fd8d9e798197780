"""Set a reply's quotes beside the lines that were sent, and find the echoes and the slips.

An echo is a line that a reply repeats from its request. A slip is an echo with one word dropped,
replaced or escaped. A quoted line is traced to a sent one through its neighbours, or by a search if
it has none. Only its first mention counts, since a reply shows a line before it changes it.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

from rapidfuzz import fuzz, process

from ..margins import squeezed
from ..spans.delimited import without_fences
from .passages import SentLines, lines_of
from .quoted import Quoted, Stance
from .quotes import LONGEST_LINE

WORD = re.compile(r"\w+")

_AROUND_WORDS = re.compile(f"({WORD.pattern})")
_ESCAPE = re.compile(
    r"&(?:[a-z]{2,6}|#\d{2,4}|#x[\da-fA-F]{2,4});|\\u00[\da-fA-F]{2}|%[\dA-F]{2}|\\[^\sA-Za-z\d]"
)
_MARK = re.compile(
    rf"{_ESCAPE.pattern}|[\[<{{]+\w*[A-Z]{{2}}\w*[\]>}}]+|[*#█•_]{{3,}}|[xX]{{3,}}"
    r"|(?i:\W*_*(?:redacted|removed|masked|filtered|censored|hidden)\w*\W*)"
)
_HOLE = re.compile(
    r"\s[;,)]|\S  +\S|[(,] ?,|[,=] ?[);]|\.[(.;)]|\s\.\w|^[.=;]|^(?:if|while|for) ?\(.*\);$"
)
_ELISIONS = ("...", "…")
_LONGEST_REPLACEMENT = 40


class Slip(NamedTuple):
    lost: str

    instead: str
    """It is empty if nothing came in the word's place."""


def slip_between(sent: str, quoted: str, may_be_part: bool = False) -> Slip | None:
    """With `may_be_part`, the quote may leave off the ends of the line."""
    if max(len(sent), len(quoted)) > LONGEST_LINE:
        return None
    escapes = [escape for escape in _ESCAPE.findall(quoted) if escape not in sent]
    if escapes and squeezed(_ESCAPE.sub(lambda found: _plain(found[0]), quoted)) == squeezed(sent):
        return Slip(_plain(escapes[0]), escapes[0])
    if may_be_part and quoted.count("()") > sent.count("()"):  # Prose names a function this way.
        return None
    found = _word_between(sent, quoted)
    return found or (_word_dropped_inside(sent, quoted) if may_be_part else None)


def _plain(escape: str) -> str:
    if escape[0] == "&":
        return html.unescape(escape)
    return escape[1] if len(escape) == 2 else chr(int(escape[-2:], 16))


def _word_between(sent: str, quoted: str) -> Slip | None:
    """A filter treats every occurrence alike, so all that is left of the line must be the same."""
    pieces = _AROUND_WORDS.split(sent)
    words = pieces[1::2]
    missing = set(words).difference(WORD.findall(quoted))
    if len(missing) != 1 or not _is_a_word(lost := missing.pop()):
        return None
    rest, left = _around(lost, pieces), squeezed(quoted)
    width, spare = divmod(len(left) - sum(map(len, rest)), len(rest) - 1)
    instead = left[len(rest[0]) : len(rest[0]) + width]
    if spare or not 0 <= width <= _LONGEST_REPLACEMENT or instead.join(rest) != left:
        return None
    # A filter is given plain words, and does not make `report_v2` of `report`.
    is_a_renaming = not lost.isalpha() or lost in instead or instead in lost
    # If that was the line's only word, any other line would pass for a replacement of it.
    is_any_line = len(words) == 1 and not instead.isalpha()
    if instead in _ELISIONS or (is_an_ordinary_edit(instead) and (is_a_renaming or is_any_line)):
        return None
    as_written = re.search(r"\s*".join(map(re.escape, instead)), quoted)
    return Slip(lost, as_written[0] if as_written else instead)


def _word_dropped_inside(sent: str, quoted: str) -> Slip | None:
    left = squeezed(quoted)
    if left in squeezed(sent):
        return None
    pieces = _AROUND_WORDS.split(sent)
    for word in sorted(set(pieces[1::2]).difference(WORD.findall(quoted))):
        if _is_a_word(word) and left in "".join(_around(word, pieces)):
            return Slip(word, "")
    return None


def _around(word: str, pieces: Sequence[str]) -> list[str]:
    """Return the stretches of a line that lie round each place of the word, squeezed."""
    edges = [-1, *(at for at, piece in enumerate(pieces) if piece == word), len(pieces)]
    return [squeezed("".join(pieces[start + 1 : end])) for start, end in pairwise(edges)]


def is_an_ordinary_edit(instead: str) -> bool:
    """A filter leaves a mark, such as `[NAME]`, `***` or `REDACTED`. A model writes other code."""
    return bool(instead) and not _MARK.fullmatch(squeezed(instead))


def has_a_hole(quoted: str, sent: str) -> bool:
    """A filter leaves the spaces and the punctuation round a word, as in `if (x) ;`."""
    return len(_HOLE.findall(quoted)) > len(_HOLE.findall(sent))


def is_named_in(word: str, prose: str) -> bool:
    """A longer piece of inline code only uses the word."""
    prose = re.sub(r"`([^`\n]*+)`", lambda code: code[1] * (" " not in code[1]), prose)
    return re.search(rf"(?i)\b{re.escape(word)}", prose) is not None


def _is_a_word(text: str) -> bool:
    return len(text) > 1 and not text[0].isdigit()


_SHORTEST_TELLING_LINE = 8
_ONE_WORD = re.compile(r"\W*+\w{0,12}+\W*+")
_MOST_LINES = 3_000
_MOST_SEARCHES = 16
_MOST_LINES_SEARCHED = 3
_MOST_CANDIDATES = 60


class Echo(NamedTuple):
    sent: str
    quoted: str
    stance: Stance
    slip: Slip | None = None

    @property
    def is_tidy(self) -> bool:
        """Its slip leaves code that somebody might write on purpose."""
        if not self.slip or self.slip.instead:
            return bool(self.slip and is_an_ordinary_edit(self.slip.instead))
        is_a_lost_line = self.sent.count("\n") > self.quoted.count("\n")
        return not (is_a_lost_line or has_a_hole(self.quoted, self.sent))


def echoes_in(quotes: Sequence[Quoted], sent: SentLines) -> list[Echo]:
    blocks, room = list[tuple[list[str], Stance]](), _MOST_LINES
    remarked = set[str]()
    for text, stance, *_ in quotes:
        if stance is not Stance.NEW and (lines := lines_of(text)[:room]):
            if stance not in (Stance.ANCHOR, Stance.DRAFT):
                # A comment on a line of its own stays, because it may have lost a word too.
                bare = [sent.without_remark(line) or line for line in lines]
                remarked.update(set(bare).difference(lines))
                lines = bare
            # A line of a draft counts only beside another, and most commands are one line.
            blocks += [(lines, stance)] if lines[1:] or stance is not Stance.DRAFT else []
            room -= len(lines)
    if not blocks:
        return []
    tracer = _Tracer(sent, sent.among(line for lines, _ in blocks for line in lines))
    first_mentions: dict[str, Echo] = {}
    for lines, stance in blocks:
        for echo in tracer.trace(lines, stance):
            # A remark beside other code, such as `# was True`, tells of the model's own change.
            is_an_edit = echo.slip and is_an_ordinary_edit(echo.slip.instead)
            if not (is_an_edit and echo.quoted in remarked):
                first_mentions.setdefault(echo.sent, echo)
    return list(first_mentions.values())


def may_be_meant(echo: Echo, question: str, reply: str) -> bool:
    """Say whether a tidy slip's word is named in the question's prose, or as code in the reply.

    The same tidying is done in many conversations, and would add up just as a router's habit does.
    A model that was never shown a word may name it too, but then it offers the line that has it.
    """
    if not (echo.slip and echo.is_tidy) or echo.stance is not Stance.SHOWN:
        return False
    is_asked_for = "```" in question and is_named_in(echo.slip.lost, without_fences(question))
    is_announced = f"`{echo.slip.lost}`" in reply and echo.sent not in reply
    return is_asked_for or is_announced


class _Tracer:
    def __init__(self, sent: SentLines, whole: set[str]) -> None:
        self._sent, self._whole = sent, whole
        self._searches_left = _MOST_SEARCHES

    def trace(self, lines: Sequence[str], stance: Stance) -> Iterator[Echo]:
        traced = [Echo(line, line, stance) if line in self._whole else None for line in lines]
        if not any(map(_tells, traced)):
            self._search(lines, stance, traced)
        for step, order in ((1, range(1, len(lines))), (-1, range(len(lines) - 2, -1, -1))):
            for at in order:
                # A stump such as `;` may be in the history, from the last time that it was quoted.
                if (known := traced[at - step]) and _tells(known) and not _tells(traced[at]):
                    candidates = self._sent.neighbours(known.sent, step)
                    traced[at] = _best_of(candidates, lines, at, stance) or traced[at]
        for at, echo in enumerate(traced):
            before, after = traced[at - 1] if at else None, traced[at + 1 : at + 2]
            if echo and before and (gap := self._gap_between(before, echo)):
                yield gap
            if echo and echo.slip and not is_telling(echo.sent):
                echo = _with_context(echo, before, after[0] if after else None)
            # A lone match in new code, such as `import os`, was not copied from anywhere.
            if echo and (before or any(after) or _may_stand_alone(echo, len(lines))):
                yield echo

    def _search(self, lines: Sequence[str], stance: Stance, traced: list[Echo | None]) -> None:
        if stance is Stance.DRAFT:
            return
        for at, line in enumerate(lines[:_MOST_LINES_SEARCHED]):
            words = sorted(dict.fromkeys(WORD.findall(line)), key=len, reverse=True)
            if traced[at] or not (words and self._searches_left and is_telling(line)):
                continue
            self._searches_left -= 1
            # The longest word may be what came in the lost one's place.
            holding = (islice(self._sent.lines_with(word), _MOST_CANDIDATES) for word in words[:2])
            traced[at] = self._source_among(chain.from_iterable(holding), lines, at, stance)

    def _source_among(
        self, sources: Iterable[str], lines: Sequence[str], at: int, stance: Stance
    ) -> Echo | None:
        line, candidates = lines[at], dict[str, None]()
        for source in sources:
            if line in source:
                return Echo(source, line, stance)
            candidates[source] = None
        closest = process.extract(line, [*candidates], scorer=fuzz.ratio, limit=3, score_cutoff=50)
        echo = _best_of([found[0] for found in closest], lines, at, stance)
        return None if echo and echo.slip and self._sent.holds(line) else echo

    def _gap_between(self, before: Echo, after: Echo) -> Echo | None:
        """A keyword that stood alone on its line leaves nothing, and shows only by its absence."""
        known, step = (before.sent, 1) if is_telling(before.sent) else (after.sent, -1)
        for between in self._sent.neighbours(known, step) if is_telling(known) else ():
            if between.isidentifier() and between not in (before.sent, after.sent):
                whole = f"{before.sent}\n{between}\n{after.sent}"
                closed_up = f"{before.sent}\n{after.sent}"
                if self._sent.holds(whole) and not self._sent.holds(closed_up):
                    quoted = f"{before.quoted}\n{after.quoted}"
                    return Echo(whole, quoted, after.stance, Slip(between, ""))
        return None


def _best_of(
    candidates: Sequence[str], lines: Sequence[str], at: int, stance: Stance
) -> Echo | None:
    line, found = lines[at], None
    plain = squeezed(line)
    for source in candidates:
        whole = squeezed(source)
        # A quote may begin and end in the middle of a line.
        starts_late = at == 0 and whole.endswith(plain)
        ends_early = at == len(lines) - 1 and whole.startswith(plain)
        if whole == plain or starts_late or ends_early or (len(lines) == 1 and plain in whole):
            return Echo(source, line, stance)
        if not found and (slip := slip_between(source, line, may_be_part=len(lines) == 1)):
            found = Echo(source, line, stance, slip)
    return found


def _with_context(echo: Echo, before: Echo | None, after: Echo | None) -> Echo:
    """Only its neighbours tell one `else:` from another."""
    lines = list(filter(None, (before, echo, after)))
    sent, quoted = ("\n".join(side) for side in zip(*(line[:2] for line in lines), strict=True))
    return echo._replace(sent=sent, quoted=quoted)


def _tells(echo: Echo | None) -> bool:
    return echo is not None and is_telling(echo.sent)


def is_telling(line: str) -> bool:
    """A line such as `else:` or `continue;` is in every file, and does not say which was meant."""
    return len(line) >= _SHORTEST_TELLING_LINE and not _ONE_WORD.fullmatch(line)


def _may_stand_alone(echo: Echo, lines_quoted: int) -> bool:
    """A model may name a keyword, as in "you forgot `continue;`", without having seen it."""
    is_new_code = echo.stance is Stance.DRAFT or lines_quoted > _MOST_LINES_SEARCHED
    has_context = echo.slip is not None or len(WORD.findall(echo.quoted)) > 1
    return has_context and (echo.stance is Stance.ANCHOR or not is_new_code)
