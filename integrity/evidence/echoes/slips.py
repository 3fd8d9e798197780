"""Say whether a quoted line is a sent line with one word dropped, replaced or escaped."""

import html
import re
from typing import NamedTuple

WORD = re.compile(r"\w+")

_ESCAPE = re.compile(
    r"&(?:[a-z]{2,6}|#\d{2,4}|#x[\da-fA-F]{2,4});|\\u00[\da-fA-F]{2}|%[\dA-F]{2}|\\[^\sA-Za-z\d]"
)
_MARK = re.compile(
    rf"{_ESCAPE.pattern}|[\[<{{]+\w*[A-Z]{{2}}\w*[\]>}}]+|[*#█•_]{{3,}}|[xX]{{3,}}"
    r"|(?i:\W*_*(?:redacted|removed|masked|filtered|censored|hidden)\w*\W*)"
)
_ELISIONS = ("...", "…")
_LONGEST_REPLACEMENT = 40
_LONGEST_LINE = 1_000


class Slip(NamedTuple):
    lost: str

    instead: str
    """It is empty if nothing came in the word's place."""


def squeezed(text: str) -> str:
    return "".join(text.split())


def slip_between(sent: str, quoted: str, may_be_part: bool = False) -> Slip | None:
    """With `may_be_part`, the quote may leave off the ends of the line."""
    if max(len(sent), len(quoted)) > _LONGEST_LINE:
        return None
    if escape := _escape_between(sent, quoted):
        return escape
    if may_be_part and quoted.count("()") > sent.count("()"):  # Prose names a function this way.
        return None
    found = _word_between(sent, quoted)
    return found or (_word_dropped_inside(sent, quoted) if may_be_part else None)


def _escape_between(sent: str, quoted: str) -> Slip | None:
    escapes = [escape for escape in _ESCAPE.findall(quoted) if escape not in sent]
    if escapes and squeezed(_ESCAPE.sub(lambda found: _plain(found[0]), quoted)) == squeezed(sent):
        return Slip(_plain(escapes[0]), escapes[0])
    return None


def _plain(escape: str) -> str:
    if escape[0] == "&":
        return html.unescape(escape)
    return escape[1] if len(escape) == 2 else chr(int(escape[-2:], 16))


def _word_between(sent: str, quoted: str) -> Slip | None:
    """A filter treats every occurrence alike, so all that is left of the line must be the same."""
    words = WORD.findall(sent)
    missing = set(words).difference(WORD.findall(quoted))
    if len(missing) != 1 or not _is_a_word(lost := missing.pop()):
        return None
    rest, left = [squeezed(part) for part in re.split(rf"\b{lost}\b", sent)], squeezed(quoted)
    width, spare = divmod(len(left) - sum(map(len, rest)), len(rest) - 1)
    instead = left[len(rest[0]) : len(rest[0]) + width]
    if spare or not 0 <= width <= _LONGEST_REPLACEMENT or instead.join(rest) != left:
        return None
    if instead in _ELISIONS or (is_an_ordinary_edit(instead) and _is_a_renaming(lost, instead)):
        return None
    # If that was the line's only word, any other line would pass for a replacement of it.
    is_any_line = len(words) == 1 and is_an_ordinary_edit(instead) and not instead.isalpha()
    if is_any_line:
        return None
    as_written = re.search(r"\s*".join(map(re.escape, instead)), quoted)
    return Slip(lost, as_written[0] if as_written else instead)


def _is_a_renaming(lost: str, instead: str) -> bool:
    """A filter is given plain words, and does not make `report_v2` of `report`."""
    return not lost.isalpha() or lost in instead or instead in lost


def _word_dropped_inside(sent: str, quoted: str) -> Slip | None:
    left = squeezed(quoted)
    if left in squeezed(sent):
        return None
    for word in sorted(set(WORD.findall(sent)).difference(WORD.findall(quoted))):
        if _is_a_word(word) and left in squeezed(re.sub(rf"\b{word}\b", "", sent)):
            return Slip(word, "")
    return None


def is_an_ordinary_edit(instead: str) -> bool:
    """A filter leaves a mark, such as `[NAME]`, `***` or `REDACTED`. A model writes other code."""
    return bool(instead) and not _MARK.fullmatch(squeezed(instead))


def _is_a_word(text: str) -> bool:
    return len(text) > 1 and not text[0].isdigit()
