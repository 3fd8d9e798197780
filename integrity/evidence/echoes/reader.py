"""Find the code in a reply, and say of each piece whether the model offers it as the source."""

import re
import textwrap
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from ...dialects.transcript import Text, ToolCall, Transcript
from ...jsontext.node import Node
from ...spans.layers.fences import find_fences
from ..passages import opened, string_literals
from ..quotes import plain_lines
from .anchors import Replacement, hunks, search_blocks


class Stance(Enum):
    ANCHOR = auto()
    """A tool will look for this text."""

    DIFF = auto()
    """This is the old side of a diff in prose, which may be an edit or only an example."""

    QUOTE = auto()
    """Prose shows this code, and nothing says that it is new."""

    DRAFT = auto()
    """This is a command, a new file or a proposal, into which old lines may have been copied."""

    NEW = auto()
    """This is what an edit puts in its anchor's place."""


class Quoted(NamedTuple):
    text: str
    stance: Stance


_OLD_FIELD = re.compile(r"(?i)old_?(?:str|string|text|content|code|snippet|lines?)")
_NEW_FIELD = re.compile(r"(?i)new_?(?:str|string|text|content|code|snippet|lines?)")
_PATCH_FIELD = re.compile(r"(?i)(?:\w+_)?(?:diff|patch)(?:_?text)?")
_QUOTE_FIELDS = ("quote", "snippet", "evidence", "excerpt")
_APPLIES_A_PATCH = re.compile(r"\*\*\* Begin Patch|git apply|patch (?:-p|<)|\.(?:patch|diff) ?<<")
_PATCH_IN_A_LITERAL = "*** Begin Patch\\n"
_OPENS_AS_A_DIFF = re.compile(r"\s*(?:diff --git |--- \S.*\n\+\+\+ |@@ )")
_SHELLS = ("bash", "sh", "shell", "zsh", "console", "powershell")
_FENCE_MARKS = re.compile(r"[`~]+[ \t]*([\w+#-]*)[^\n]*\n?(.*?)(?:[`~]{3,})?\Z", re.DOTALL)
_QUOTATION_MARGIN = re.compile(r"^ {0,8}> ?", re.MULTILINE)
_INLINE = re.compile(r"(?<!`)(`{1,3}+)([^\n]{1,1000}?)(?<!`)\1(?!`)")
_SENTENCE_END = re.compile(r"[.!?]\s|\n\s*\n(?=\s*\S)")
_PROPOSES = re.compile(
    r"(?i)\b(?:fix(?:ed)?|correct(?:ed)?|updated|rewrit(?:e|ten)|refactor(?:ed)?|simplified|revised"
    r"|improved|new|after|becomes?|should|would|could|try|use|suggest\w*|version|example"
    r"|(?:change|replace|rename)\b.*\b(?:to|with))\b"
)
_LEAD_CHARS = 200


def quotes_in(reply: Transcript) -> Iterator[Quoted]:
    """They come in the order written."""
    for _, part in reply.parts():
        if isinstance(part, Text):
            yield from quotes_in_answer(part.node.text)
        elif isinstance(part, ToolCall):
            for string in part.said():
                for field, text in opened(string):
                    yield from _in_a_field(field, plain_lines(text))


def quotes_in_answer(answer: str) -> Iterator[Quoted]:
    """The answer is Markdown, or JSON with Markdown in its strings."""
    for field, text in opened(Node(answer)):
        if field in _QUOTE_FIELDS:
            yield Quoted(text, Stance.QUOTE)
        elif _OLD_FIELD.fullmatch(field):
            yield Quoted(text, Stance.ANCHOR)
        else:
            yield from _in_markdown(plain_lines(text))


def _in_a_field(field: str, text: str) -> Iterator[Quoted]:
    if _OLD_FIELD.fullmatch(field):
        yield Quoted(text, Stance.ANCHOR)
    elif _NEW_FIELD.fullmatch(field):
        yield Quoted(text, Stance.NEW)
    else:
        yield from _in_a_command(text, is_an_edit=bool(_PATCH_FIELD.fullmatch(field)))


def _in_a_command(text: str, is_an_edit: bool = False) -> Iterator[Quoted]:
    """A file that is being written may hold a diff, which nobody is going to apply."""
    if _PATCH_IN_A_LITERAL in text:
        text = "\n".join(string_literals(text))
    if is_an_edit or _APPLIES_A_PATCH.search(text):
        edits = [block.replacement for block in search_blocks(text)] or list(hunks(text))
        for edit in edits:
            yield from _both_sides(edit, Stance.ANCHOR)
        if edits:
            yield Quoted(text, Stance.NEW)
            return
    yield Quoted(text, Stance.DRAFT)


def _in_markdown(text: str) -> Iterator[Quoted]:
    cursor, blocks = 0, list(search_blocks(text))
    for block in blocks:
        # The fence round such a block may be of any kind, so it is not relied on.
        yield from _in_prose(text[cursor : block.char_start])
        yield from _both_sides(block.replacement, Stance.ANCHOR)
        cursor = block.char_end
    if blocks:
        return
    for start, end in find_fences(text):
        yield from _in_prose(text[cursor:start])
        yield from _in_a_fence(text, start, end, _stance_after(text, cursor, start))
        cursor = end
    yield from _in_prose(text[cursor:])


def _in_a_fence(text: str, start: int, end: int, stance: Stance) -> Iterator[Quoted]:
    marks = _FENCE_MARKS.match(text, start, end)
    assert marks
    language, code = marks[1].lower(), marks[2]
    margin = text[text.rfind("\n", 0, start) + 1 : start]
    if ">" in margin:
        code = _QUOTATION_MARGIN.sub("", code)
    elif margin.isspace():
        code = textwrap.dedent(f"{margin}.\n{code}").partition("\n")[2]
    if language in ("diff", "patch", "udiff") or _OPENS_AS_A_DIFF.match(code):
        for hunk in hunks(code, is_bare=True):
            yield from _both_sides(hunk, Stance.DIFF)
    elif language in _SHELLS or _APPLIES_A_PATCH.search(code):
        yield from _in_a_command(code)
    elif language == "json" and any(f'"{field}"' in code for field in _QUOTE_FIELDS):
        yield from quotes_in_answer(code)
    else:
        yield Quoted(code, stance)


def _in_prose(text: str) -> Iterator[Quoted]:
    if "*** Begin Patch" in text:
        yield from _in_a_command(text)
        return
    cursor = 0
    for code in _INLINE.finditer(text):
        # A bare name tells nothing about a line, and most inline code is one.
        if not code[2].isidentifier():
            yield Quoted(code[2], _stance_after(text, cursor, code.start()))
            cursor = code.end()


def _stance_after(text: str, earliest: int, start: int) -> Stance:
    lead = text[max(earliest, start - _LEAD_CHARS) : start].rstrip()
    return Stance.DRAFT if _PROPOSES.search(_SENTENCE_END.split(lead)[-1]) else Stance.QUOTE


def _both_sides(edit: Replacement, stance: Stance) -> Iterator[Quoted]:
    yield Quoted(edit.old, stance)
    yield Quoted(edit.new, Stance.NEW)
