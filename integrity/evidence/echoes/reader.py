"""Find the code in a reply, and say of each piece whether the model offers it as the source."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from ...dialects.transcript import Text, ToolCall, Transcript
from ...jsontext.node import Node
from ..answers import without_thinking
from ..passages import opened, string_literals
from ..quotes import plain_lines
from .anchors import Replacement, hunks, search_blocks
from .cues import BLAMING, Cue
from .markdown import Code, code_in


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

    cue: Cue = Cue.NONE
    """For a quote, this says how plainly the prose calls it the source.

    A draft has a cue only if it is shell code that the prose blames, and so may be from a script.
    """


_OLD_FIELD = re.compile(r"(?i)old_?(?:str|string|text|content|code|snippet|lines?)")
_NEW_FIELD = re.compile(r"(?i)new_?(?:str|string|text|content|code|snippet|lines?)")
_PATCH_FIELD = re.compile(r"(?i)(?:\w+_)?(?:diff|patch)(?:_?text)?")
_QUOTE_FIELDS = ("quote", "snippet", "evidence", "excerpt")
_CODE_FIELD = re.compile(r"(?i)(?:(?:original|current|source)_?)?(?:code|line)")
_A_FINDING = re.compile(rf'"(?:{"|".join(_QUOTE_FIELDS)}|old_\w+)"|"line": ?\d')
_MAY_SET_OFF_CODE = re.compile(r'[`~"“<>*{;\r\n]')
"""Each way to mark code in an answer has one of these."""

_BARE_DIFF = re.compile(r"^--- \S.*\n\+\+\+ \S.*\n@@ ", re.MULTILINE)
_APPLIES_A_PATCH = re.compile(r"\*\*\* Begin Patch|git apply|patch (?:-p|<)|\.(?:patch|diff) ?<<")
_PATCH_IN_A_LITERAL = "*** Begin Patch\\n"
_OPENS_AS_A_DIFF = re.compile(r"\s*(?:diff --git |--- \S.*\n\+\+\+ |@@ )|(?: .*\n)*+(?:-.*\n)++\+")
_SHELLS = ("bash", "sh", "shell", "zsh", "console", "powershell")
_FENCE_LINE = re.compile(
    r"^[ \t]*(?:`{3,}|~{3,})\w*[ \t]*\n(?=(?:.*\n)?\Z)|\A\s*`{3,}$", re.MULTILINE
)
_NEVER_THE_SOURCE = ("output", "log", "stdout", "stderr", "traceback", "suggestion")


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
    if not _MAY_SET_OFF_CODE.search(answer):
        return
    for field, text in opened(Node(without_thinking(answer))):
        if field in _QUOTE_FIELDS:
            yield Quoted(text, Stance.QUOTE, Cue.SOURCE)
        elif _OLD_FIELD.fullmatch(field):
            yield Quoted(text, Stance.ANCHOR)
        elif _CODE_FIELD.fullmatch(field) and "`" not in text:
            yield Quoted(text, Stance.QUOTE, Cue.FAULT)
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
    cursor = 0
    for block in search_blocks(text):
        # The fence round such a block may be of any kind, so it is not relied on.
        yield from _in_prose(_FENCE_LINE.sub("", text[cursor : block.char_start]))
        yield from _both_sides(block.replacement, Stance.ANCHOR)
        cursor = block.char_end
    if not cursor:
        yield from _in_prose(text)


def _in_prose(text: str) -> Iterator[Quoted]:
    if "*** Begin Patch" in text and "```" not in text:
        yield from _in_a_command(text)
    elif "```" not in text and "~~~" not in text and (diff := _BARE_DIFF.search(text)):
        yield from _in_prose(text[: diff.start()])
        for hunk in hunks(text[diff.start() :]):
            yield from _both_sides(hunk, Stance.DIFF)
    else:
        yield from (quoted for code in code_in(text) for quoted in _in_code(code))


def _in_code(code: Code) -> Iterator[Quoted]:
    text, language, cue = code
    if language in ("diff", "patch", "udiff") or _OPENS_AS_A_DIFF.match(text):
        for hunk in hunks(text, is_bare=True):
            yield from _both_sides(hunk, Stance.DIFF)
    elif _APPLIES_A_PATCH.search(text):
        yield from _in_a_command(text)
    elif language in _SHELLS and cue is not Cue.SOURCE:
        yield Quoted(text, Stance.DRAFT, Cue.FAULT if cue in (*BLAMING, Cue.PLACE) else Cue.NONE)
    elif language == "json" and _A_FINDING.search(text):
        yield from quotes_in_answer(text)
    elif cue is Cue.OTHER or language in _NEVER_THE_SOURCE or text.startswith(">>> "):
        yield Quoted(text, Stance.DRAFT)
    else:
        yield Quoted(text, Stance.QUOTE, cue)


def _both_sides(edit: Replacement, stance: Stance) -> Iterator[Quoted]:
    yield Quoted(edit.old, stance)
    yield Quoted(edit.new, Stance.NEW)
