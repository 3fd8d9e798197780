"""Run the layers. A text's spans are the union of what they find.

A layer is a function from a text to ranges. To add one, list it in a stage below.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..jsontext.values import well_formed
from . import delimited
from .contact_details import private_keys_as_words, without_contact_details
from .fragments import find_fragments, find_identifiers
from .layouts import find_lisp, find_markdown_code, find_output
from .line_model import find_code_lines

Layer = Callable[[str], Iterable[tuple[int, int]]]

NAME_LAYER = "name"

_WRAPPERS: dict[str, Layer] = {
    "output tag": delimited.find_output_tags,
    "output heading": delimited.find_headed_output,
}
"""These say only that a program printed the text, and nothing about what it printed."""

_DELIMITED: dict[str, Layer] = {
    "fence": delimited.find_fences,
    "file tag": delimited.find_file_tags,
    **_WRAPPERS,
    "patch": delimited.find_patches,
    "listing": delimited.find_listings,
}
_STAGES: list[dict[str, Layer]] = [
    _DELIMITED,
    {
        "output": find_output,
        "markdown": find_markdown_code,
        "lines": find_code_lines,
        "lisp": find_lisp,
    },
    {"fragment": find_fragments, NAME_LAYER: find_identifiers},
]
"""Each stage sees the text with what the earlier ones found blanked out."""

# Most messages are like this, and hold no block of code for the earlier stages to find.
# `re` tests a range sooner than it tests `\w`, which covers the range too.
_ONLY_SENTENCES = re.compile(
    r"(?:[A-Z][a-zß-öø-ÿ]*+ [a-zA-Z ,.?!'’\"%@\w-]{8,}+(?<=[.?!])(?:\r?\n)*+)++"
)
_CONTEXT_CHARS = 3_000


class Span(NamedTuple):
    char_start: int
    char_end: int

    layer: str
    """The first layer that found it."""


def find_spans(text: str, *, in_a_tool_result: bool = False) -> list[Span]:
    """Return the ranges of `text` that are code, sorted and disjoint.

    All of a tool's result is output, so there a tag or heading that says so protects nothing.
    """
    if text.startswith("\ufeff"):
        shift = len(text) - len(text := text.lstrip("\ufeff"))
        found = find_spans(text, in_a_tool_result=in_a_tool_result)
        return [Span(start + shift, end + shift, layer) for start, end, layer in found]
    text, spans = private_keys_as_words(well_formed(text)), list[Span]()
    text = delimited.without_heading(text) if in_a_tool_result else text
    for stage in _STAGES[-1:] if _ONLY_SENTENCES.fullmatch(text) else _STAGES:
        if in_a_tool_result:
            stage = {name: layer for name, layer in stage.items() if name not in _WRAPPERS}
        rest = blank_out(text, spans)
        spans = _union(spans + [_narrowed(span, rest) for span in _run(stage, rest)])
    return spans if in_a_tool_result else _union(spans + list(_tags_around_code(text, spans)))


def _narrowed(span: Span, text: str) -> Span:
    """A score or an indent is only a guess, and contact details outweigh it."""
    start, end, layer = span
    is_a_guess = layer == "lines" or (layer == "markdown" and text[start] not in "`~")
    return Span(*without_contact_details(text, start, end), layer) if is_a_guess else span


def _tags_around_code(text: str, spans: list[Span]) -> Iterator[Span]:
    """If a tag of no known meaning holds mostly bare code, the rest of it was printed as well."""
    bare = [span for span in spans if span.layer not in ("fence", "markdown", "file tag")]
    rest = ""
    for start, end in delimited.find_unknown_tags(text) if bare else ():
        rest = rest or blank_out(text, bare)
        inside = slice(text.find(">", start), text.rfind("<", start, end))
        if 2 * len(rest[inside].split()) < len(text[inside].split()):
            yield Span(start, end, "output tag")


def delimited_spans(text: str) -> list[Span]:
    return _union(_run(_DELIMITED, text))


def inline_spans(line: str) -> list[Span]:
    """Find the code in a line that is known to be a person's words."""
    return _union(_run({"markdown": find_markdown_code, NAME_LAYER: find_identifiers}, line))


def code_at(text: str, ranges: Sequence[tuple[int, int]]) -> list[bool]:
    """Say whether each range touches code. Of a long text, only the lines nearby are scored."""
    is_long = len(text) > 2 * _CONTEXT_CHARS * len(ranges)
    spans = delimited_spans(text) if is_long else find_spans(text)
    return [
        _touches(spans, start, end) or (is_long and _is_code_nearby(text, start, end))
        for start, end in ranges
    ]


def _is_code_nearby(text: str, start: int, end: int) -> bool:
    first = max(start - _CONTEXT_CHARS, 0)
    nearby = [s for s in find_spans(text[first : start + _CONTEXT_CHARS]) if s.layer != "fence"]
    return _touches(nearby, start - first, end - first)


def _touches(spans: Sequence[Span], start: int, end: int) -> bool:
    index = bisect_right(spans, start, key=lambda span: span.char_end)
    return index < len(spans) and spans[index].char_start < max(end, start + 1)


def blank_out(text: str, spans: Iterable[Span]) -> str:
    """Put spaces in place of the spans. Offsets and line ends stay."""
    parts, cursor = list[str](), 0
    for start, end, _ in spans:
        blank = "\n".join([" " * len(line) for line in text[start:end].split("\n")])
        parts += [text[cursor:start], blank]
        cursor = end
    return "".join([*parts, text[cursor:]])


def _run(stage: dict[str, Layer], text: str) -> list[Span]:
    return [Span(start, end, name) for name, layer in stage.items() for start, end in layer(text)]


def _union(spans: list[Span]) -> list[Span]:
    disjoint, reached = list[Span](), 0
    for span in sorted(spans, key=lambda span: span.char_start):
        if span.char_end > max(reached, span.char_start):
            disjoint.append(span if span.char_start >= reached else Span(reached, *span[1:]))
            reached = span.char_end
    return disjoint
