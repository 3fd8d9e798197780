"""Find the code in a reply, and say of each piece how it is offered.

Structure decides: a field's name, an edit's markers, a fence's language. Prose is read only for the
few set forms that introduce a quote in so many words, and is never weighed for what it may mean.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from ..dialects.transcript import Text, ToolCall, Transcript
from ..edits import Edit, apply_edits
from ..jsontext.node import Node
from ..margins import plain_lines
from ..patches import PatchHunk, SearchBlock, hunks_in, search_blocks
from ..spans.delimited import find_fences
from .findings import without_thinking
from .passages import opened, string_literals


class Stance(Enum):
    ANCHOR = auto()
    """A tool will look for this text."""

    DIFF = auto()
    """The old side of a diff in prose, which may be an edit or only an example."""

    CLAIMED = auto()
    """It is given with its line's number, or is introduced as the source in so many words."""

    SHOWN = auto()
    """Prose shows it, as a quote or as a proposal."""

    DRAFT = auto()
    """A command, a new file or a program's output, into which old lines may have been copied."""

    NEW = auto()
    """What an edit puts in its anchor's place."""


class Quoted(NamedTuple):
    text: str
    stance: Stance
    is_block: bool = False

    prose: str = ""
    """All that the answer says outside its fences."""


_OLD_FIELD = re.compile(r"(?i)old_?(?:str|string|text|content|code|snippet|lines?)")
_NEW_FIELD = re.compile(r"(?i)new_?(?:str|string|text|content|code|snippet|lines?)")
_PATCH_FIELD = re.compile(r"(?i)(?:\w+_)?(?:diff|patch)(?:_?text)?")
_QUOTE_FIELDS = ("quote", "snippet", "evidence", "excerpt")
_CODE_FIELD = re.compile(r"(?i)(?:(?:original|current|source)_?)?(?:code|line)")
_A_FINDING = re.compile(rf'"(?:{"|".join(_QUOTE_FIELDS)}|old_\w+)"|"line": ?\d')

_BARE_DIFF = re.compile(r"^--- \S.*\n\+\+\+ \S.*\n@@ ", re.MULTILINE)
_OPENS_AS_A_DIFF = re.compile(r"\s*(?:diff --git |--- \S.*\n\+\+\+ |@@ )|(?: .*\n)*+(?:-.*\n)++\+")
_APPLIES_A_PATCH = re.compile(r"\*\*\* Begin Patch|git apply|patch (?:-p|<)|\.(?:patch|diff) ?<<")
_PATCH_IN_A_LITERAL = "*** Begin Patch\\n"
_SHELLS = ("bash", "sh", "shell", "zsh", "console", "powershell")
_NEVER_THE_SOURCE = ("output", "log", "stdout", "stderr", "traceback", "suggestion")

_MAY_SET_OFF_CODE = re.compile(r'[`~"“<>*{;\r\n]')
_FENCE_MARKS = re.compile(r"[`~]+[ \t]*([\w+#-]*)[^\n]*\n?")
_FENCE_LINE = re.compile(
    r"^[ \t]*(?:`{3,}|~{3,})\w*[ \t]*\n(?=(?:.*\n)?\Z)|\A\s*`{3,}$", re.MULTILINE
)
_QUOTATION_MARGIN = re.compile(r"^ {0,8}> ?", re.MULTILINE)
# Without backticks, only what looks like a statement is taken for code.
_HAS_SYNTAX = r"(?=[^\n`]{0,200}?(?:\w ?[(=\[]|\w\.\w))"
_INLINE = re.compile(
    r"(?:^|(?=[`\"“<]))(?:"  # Most places are neither, and one test passes them over.
    r"(?<=:\n\n)(?P<indented>(?:(?: {4}|\t)(?![ \t]*+(?:[-*>] |\d+\. ))[^\n`]++(?:\n|\Z))++)"
    r"|(?<!`)(?P<ticks>`{1,3}+)(?P<ticked>[^\n]{1,1000}?)(?<!`)(?P=ticks)(?!`)"
    rf"|\"(?:{'|'.join(_QUOTE_FIELDS)})\": *+(?P<field>\"(?:[^\"\\\n]|\\.){{1,2000}}+\")"
    r"|<code>(?P<tagged>[^\n<]{1,1000})</code>"
    rf"|(?<!\S)[\"“](?P<quoted>{_HAS_SYNTAX}[^\n`\"”]{{3,200}}?[;{{)]"
    r"|[\w.\[\]]{1,80} [-+*/:]?= [^\n`\"”]{1,200})[\"”]"
    r"|^(?:> ?| {4}|(?i:line(?: \d+)?|quote): |(?<=:\n))[ \t]*+(?![-*] |\d+\. )"
    rf"(?P<set_off>{_HAS_SYNTAX}[^\n`]{{3,200}}?[;{{])$"
    rf"|^> (?P<cited>{_HAS_SYNTAX}(?!.{{0,200}}?(?: [a-z]+){{3}} )\w[^\n`]{{3,200}}(?<![.!?]))$)",
    re.MULTILINE,
)
BARE_NAME = re.compile(r"[\w$.:/\\-]+(?:\(\))?")

# Each form must open its sentence, so "after the fix, line 4 reads" is none of them.
_LINE_NUMBER = r"(?:lines? \d+(?: ?[-–] ?\d+)?|L\d+|[\w./-]+\.\w+:\d+(?:-\d+)?)"
_INTRODUCTION = re.compile(
    rf"(?i)[\W\d]*+(?:(?:(?:on|at|in) )?{_LINE_NUMBER}"
    r"(?:\W+(?:you |it )?(?:reads?|says?|is|has|have|contains?|calls?|wrote))?"
    r"|you wrote|(?:the|this|your) (?:code|line|file|source) (?:reads|says|contains)"
    r"|(?:current|original|existing|before)(?: code)?(?=[:*]|$))[^\w→>=]*+(?:> *+)?"
)
_NUMBER_AFTER = re.compile(rf"(?i)[ *]*+(?:\(|on |at ){_LINE_NUMBER}")
_SUPPOSED = re.compile(r"(?i)\W*+(?:would|could|instead)\b")
_NUMBER_CELL = re.compile(rf"(?i)\|[ *`]*+(?:\d+|{_LINE_NUMBER})[ *`]*+\| *+")
_SOURCE_COLUMNS = re.compile(r"(?im)^\|\W*+lines?\W*\|\W*+(?:code|source|quote|snippet|current)\b")
_SENTENCE_END = re.compile(r"[.!?\n](?:(?<=\n)|(?<!\be\.g.)(?<!\bi\.e.)\**\s)")
_LEAD_CHARS = 240
_MOST_PIECES = 2_000


class _CodePiece(NamedTuple):
    char_start: int
    char_end: int
    text: str
    language: str = ""
    is_block: bool = False

    is_a_field: bool = False
    """It is the quote of a finding, in JSON that is cut short or stands amid prose."""


def quotes_in(reply: Transcript) -> Iterator[Quoted]:
    """They come in the order written."""
    for _, part in reply.parts():
        if isinstance(part, Text):
            yield from quotes_in_answer(part.node.text)
        elif isinstance(part, ToolCall):
            for field, text in (found for string in part.said() for found in opened(string)):
                if _OLD_FIELD.fullmatch(field):
                    yield Quoted(plain_lines(text), Stance.ANCHOR)
                elif _NEW_FIELD.fullmatch(field):
                    yield Quoted(plain_lines(text), Stance.NEW)
                else:
                    yield from _in_a_command(plain_lines(text), bool(_PATCH_FIELD.fullmatch(field)))


def quotes_in_answer(answer: str) -> Iterator[Quoted]:
    """The answer is Markdown, or JSON with Markdown in its strings."""
    if not _MAY_SET_OFF_CODE.search(answer):
        return
    for field, text in opened(Node(without_thinking(answer))):
        if field in _QUOTE_FIELDS:
            yield Quoted(text, Stance.CLAIMED)
        elif _OLD_FIELD.fullmatch(field):
            yield Quoted(text, Stance.ANCHOR)
        elif _CODE_FIELD.fullmatch(field) and "`" not in text:
            yield Quoted(text, Stance.SHOWN)
        else:
            yield from _in_markdown(plain_lines(text))


def _in_a_command(text: str, is_an_edit: bool = False) -> Iterator[Quoted]:
    """A file that is being written may hold a diff, which nobody is going to apply."""
    if _PATCH_IN_A_LITERAL in text:
        text = "\n".join(string_literals(text))
    edits = list[PatchHunk | SearchBlock]()
    if is_an_edit or _APPLIES_A_PATCH.search(text):
        edits = [*search_blocks(text)] or [*hunks_in(text)]
    yield from _both_sides(edits, Stance.ANCHOR)
    yield Quoted(text, Stance.NEW if edits else Stance.DRAFT)


def _both_sides(edits: Iterable[PatchHunk | SearchBlock], stance: Stance) -> Iterator[Quoted]:
    for edit in edits:
        yield Quoted(edit.old, stance, is_block=True)
        yield Quoted(edit.added, Stance.NEW, is_block=True)


def _in_markdown(text: str) -> Iterator[Quoted]:
    cursor = 0
    for block in search_blocks(text):
        # The fence round such a block may be of any kind, so it is not relied on.
        yield from _in_prose(_FENCE_LINE.sub("", text[cursor : block.char_start]))
        yield from _both_sides([block], Stance.ANCHOR)
        cursor = block.char_end
    if not cursor:
        yield from _in_prose(text)


def _in_prose(text: str) -> Iterator[Quoted]:
    if "*** Begin Patch" in text and "```" not in text:
        yield from _in_a_command(text)
    elif "```" not in text and "~~~" not in text and (diff := _BARE_DIFF.search(text)):
        yield from _in_prose(text[: diff.start()])
        yield from _both_sides(hunks_in(text[diff.start() :]), Stance.DIFF)
    else:
        fences = list(find_fences(text))
        prose = apply_edits(text, [Edit("", start, end, "\n") for start, end in fences])
        has_source_column = "|" in text and bool(_SOURCE_COLUMNS.search(text))
        for piece in islice(_pieces(text, fences), _MOST_PIECES):
            yield from _in_code(piece, text, has_source_column, prose)


def _in_code(
    piece: _CodePiece, answer: str, has_source_column: bool, prose: str
) -> Iterable[Quoted]:
    text, language = piece.text, piece.language
    if language in ("diff", "patch", "udiff") or _OPENS_AS_A_DIFF.match(text):
        return _both_sides(hunks_in(text, is_all_patch=True), Stance.DIFF)
    if _APPLIES_A_PATCH.search(text):
        return _in_a_command(text)
    if language == "json" and _A_FINDING.search(text):
        return quotes_in_answer(text)
    if language in _SHELLS or language in _NEVER_THE_SOURCE or text.startswith(">>> "):
        stance = Stance.DRAFT
    else:
        stance = (
            Stance.CLAIMED if _is_introduced(piece, answer, has_source_column) else Stance.SHOWN
        )
    return [Quoted(text, stance, piece.is_block, prose)]


def _is_introduced(piece: _CodePiece, text: str, has_source_column: bool) -> bool:
    # An editor's citation opens with its lines, as in `12:14:a.py`.
    if piece.is_a_field or piece.language.isdigit():
        return True
    lead = text[max(piece.char_start - _LEAD_CHARS, 0) : piece.char_start]
    # Code on a line of its own is introduced by the sentence before that line.
    before = lead.rstrip("> \t\n")
    is_set_off = piece.is_block or before.rstrip("*").endswith(":")
    sentence = _SENTENCE_END.split(before if is_set_off else lead)[-1]
    number = None if re.search(r"[^\W\d]", sentence) else _NUMBER_AFTER.match(text, piece.char_end)
    if not piece.is_block and _SUPPOSED.match(text, number.end() if number else piece.char_end):
        return False
    if sentence.startswith("|"):
        return has_source_column and bool(_NUMBER_CELL.fullmatch(sentence))
    return bool(number or _INTRODUCTION.fullmatch(sentence))


def _pieces(text: str, fences: Iterable[tuple[int, int]]) -> Iterator[_CodePiece]:
    cursor = 0
    for start, end in [*fences, (len(text), len(text))]:
        for found in _INLINE.finditer(text, cursor, start):
            assert found.lastgroup
            code = found[found.lastgroup]
            if found["indented"]:
                yield _CodePiece(*found.span(), textwrap.dedent(code), is_block=True)
            elif found["field"]:
                yield _CodePiece(*found.span(), string_literals(code)[0], is_a_field=True)
            elif not BARE_NAME.fullmatch(code):  # A name says nothing of a line.
                is_set_off = found["set_off"] or found["cited"]
                begins = found.start(found.lastgroup) if is_set_off else found.start()
                is_in_a_table = "|" in text[max(begins - _LEAD_CHARS, 0) : begins].split("\n")[-1]
                code = code.replace("\\|", "|") if is_in_a_table else code
                yield _CodePiece(begins, found.end(), code)
        if start < end:
            yield _fenced(text, start, end)
        cursor = end


def _fenced(text: str, start: int, end: int) -> _CodePiece:
    marks = _FENCE_MARKS.match(text, start, end)
    assert marks
    code, margin = text[marks.end() : end], text[text.rfind("\n", 0, start) + 1 : start]
    if len(code) - len(unclosed := code.rstrip("`~")) >= len("```"):
        code = unclosed
    if ">" in margin:
        code = _QUOTATION_MARGIN.sub("", code)
    elif margin.isspace():
        code = textwrap.dedent(f"{margin}.\n{code}").partition("\n")[2]
    return _CodePiece(start, end, code, marks[1].lower(), is_block=True)
