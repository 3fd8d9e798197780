"""Say where a word or a number ends, so that a match is never part of a longer one."""

import re
import unicodedata

# Thai, Lao, Myanmar, Khmer and CJK put no space between words or before particles.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)

_RUNS_IN = re.compile(r"([A-Za-z0-9_+]|[A-Za-z0-9][.-]|\d[:/])\Z")
_RUNS_ON = re.compile(r"[A-Za-z0-9_]|[.-]\d")


def word_stands_alone(text: str, start: int, end: int) -> bool:
    if text[start - 1 : start] == text[end : end + 1] == " ":
        return True
    # An underscore joins an identifier when more of it follows. Otherwise it marks _emphasis_.
    before = text[max(start - 4, 0) : start].rstrip("_")[-1:]
    after = text[end : end + 4].lstrip("_")[:1]
    return not (_joins(before, text[start]) or _joins(after, text[end - 1]))


def is_part_of_a_name(text: str, start: int, end: int) -> bool:
    """The match stands alone, or underscores and humps set it apart within an identifier."""
    return all(
        at in (0, len(text)) or not _joins(text[at - 1], text[at]) or is_hump(text, at)
        for at in (start, end)
    )


def is_hump(text: str, at: int) -> bool:
    """A capital opens a new part here, as in `blueHeron`, `v2Heron` and `HTTPHeron`."""
    return text[at].isupper() and (not text[at - 1].isupper() or text[at + 1 : at + 2].islower())


def number_stands_alone(text: str, start: int, end: int) -> bool:
    return not (_RUNS_IN.search(text[max(start - 2, 0) : start]) or _RUNS_ON.match(text, end))


def _joins(one: str, other: str) -> bool:
    return in_spaced_word(one) and in_spaced_word(other)


def in_spaced_word(char: str) -> bool:
    if char.isascii():
        return char.isalnum()
    is_mark = unicodedata.category(char).startswith("M") and char != "\ufe0f"
    # A raised digit marks a footnote, so it is no part of the word.
    return (char.isalpha() or char.isdecimal() or is_mark) and not UNSPACED.match(char)
