"""Name a change in words that point at its cause."""

import html
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal

from .lines import changed_middle
from .words import word_diff

_MANGLED = re.compile("[\ufffd\ud800-\udfff]|[ÃÂâð][\x80-\xbf€‚„…†‰‘’“”–—™œŸ]")
_MOST_CHARS = 5_000

# If undoing one of these on both sides makes them equal, it is the whole story.
_SYSTEMATIC: dict[str, Callable[[str], str]] = {
    "line endings changed": lambda text: text.replace("\r\n", "\n"),
    "HTML-escaped": html.unescape,
    "Unicode normalised": lambda text: unicodedata.normalize("NFKC", text),
    "whitespace changed": lambda text: "".join(text.split()),
}


def kind_of_whole_text(before: str, after: str) -> str | None:
    """Name what happened to a text as a whole, which is one change however many lines it took."""
    if not after.strip() and before.strip():
        return "emptied"
    if not before:
        return "text inserted"
    if before.startswith(after) and before[len(after) :].strip():
        return "truncated"
    return "line endings changed" if _same_after("line endings changed", before, after) else None


def kind_of_hunk(before: str, after: str) -> str:
    if not before or not after:
        lines = max(before, after).rstrip("\n").count("\n") + 1
        return f"{'line' if lines == 1 else f'{lines} lines'} {'added' if after else 'removed'}"
    if len(_MANGLED.findall(after)) > len(_MANGLED.findall(before)):
        return "characters mangled"
    for kind in _SYSTEMATIC:
        if _same_after(kind, before, after):
            return "HTML-unescaped" if kind == "HTML-escaped" and len(after) < len(before) else kind
    head, tail = changed_middle(before, after)
    middles = (text[max(head - 40, 0) : len(text) - max(tail - 40, 0)] for text in (before, after))
    sides = word_diff(*(middle[:_MOST_CHARS] for middle in middles))
    removed, added = ("".join(run for run, differs in runs if differs).strip() for runs in sides)
    unit = "word" if any(map(str.isalnum, removed)) else "text"
    if removed and added:
        return f"{unit} replaced"
    return f"{unit} removed" if removed else "text inserted"


def _same_after(kind: str, before: str, after: str) -> bool:
    return _SYSTEMATIC[kind](before) == _SYSTEMATIC[kind](after)


def kind_of_number(before: Decimal, after: Decimal) -> str:
    close = abs(float(before) - float(after)) <= abs(float(before)) * 1e-7
    return "number rounded" if close else "number changed"
