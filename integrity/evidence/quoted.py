"""Find each piece of code in Markdown, with what the prose around it says of it."""

import re
import textwrap
from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from ..dialects.transcript import Text, ToolCall, Transcript
from ..jsontext.node import Node
from ..spans.layers.fences import find_fences
from .echoes.anchors import Replacement, hunks, search_blocks
from .echoes.cues import BLAMING, CODE, Cue, cue_around, cue_in
from .findings import without_thinking
from .passages import opened, string_literals
from .quotes import plain_lines

_FENCE_MARKS = re.compile(r"[`~]+[ \t]*([\w+#-]*)[^\n]*\n?(.*?)(?:[`~]{3,})?\Z", re.DOTALL)
_QUOTATION_MARGIN = re.compile(r"^ {0,8}> ?", re.MULTILINE)
# Without backticks, only what ends as a statement does is taken for code.
_STATEMENT = r"(?=[^\n`\"”]{0,200}?(?:\w ?[(=\[]|\w\.\w))[^\n`\"”]{3,200}?[;{)]"
_SET_OFF = r"(?=[^\n`]{0,200}?(?:\w ?[(=\[]|\w\.\w))[^\n`]{3,200}?[;{]"
_CITED = (
    r"(?=[^\n]{0,200}?(?: = |\w\.\w|\w\())(?![^\n]{0,200}?(?: [a-z]+){3} )\w[^\n`]{3,200}(?<![.!?])"
)
_ASSIGNMENT = r"[\w.\[\]]{1,80} [-+*/:]?= [^\n`\"”]{1,200}"
_INDENTED = r"(?:(?: {4}|\t)(?![ \t]*+(?:[-*>] |\d+\. ))[^\n`]++(?:\n|\Z))++"
_INLINE = re.compile(
    rf"(?<=:\n\n)(?P<indented>{_INDENTED})"
    r"|(?<!`)(?P<ticks>`{1,3}+)(?P<ticked>[^\n]{1,1000}?)(?<!`)(?P=ticks)(?!`)"
    r"|<code>(?P<tagged>[^\n<]{1,1000})</code>"
    rf"|(?<!\S)[\"“](?P<quoted>{_STATEMENT}|{_ASSIGNMENT})[\"”]"
    rf"|^(?:> ?| {{4}}|(?i:line(?: \d+)?|quote): |(?<=:\n))[ \t]*+(?![-*] |\d+\. )"
    rf"(?P<set_off>{_SET_OFF})$"
    rf"|^> (?P<cited>{_CITED})$",
    re.MULTILINE,
)
BARE_NAME = re.compile(r"[\w$.:/\\-]+(?:\(\))?")
_FILE_AND_LINE = re.compile(r"[\w./-]+\.\w+:\d+(?:-\d+)?")
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?]\**\s|\n")
_NEXT_TOPIC = re.compile(r"\n(?:\n|[-*] |\d+\. |\|)")
_HEADING = re.compile(r"^(?:#+ (.*)|\W*\*\*(.{1,40}?)\*\*.*|(.{1,20}):)[ \t]*$", re.MULTILINE)
_TABLE_RULE = re.compile(r"^(\|.*)\n[ \t]*\|?[ :|-]*-[ :|-]*$", re.MULTILINE)
_SOURCE_COLUMN = re.compile(r"(?i)\W*(?:code|line|source|snippet|quote|statement)s?\W*")
_LABEL_COMMENT = re.compile(r"^[ \t]*(?://|#|--|/\*) ?([^\n;(){}=]{2,40})$\n", re.MULTILINE)
_REMARK = re.compile(r"(?://|#|--) (?:BUG|WRONG|PROBLEM|ERROR|❌).{0,80}", re.IGNORECASE)
_MARKED_AS_NEW = re.compile(
    r"(?im)(?://|#|/\*|--) *(?:<-+|←|✅)? *(?:add(?:ed)?\b|new\b|fix(?:ed)?\b|changed\b|was\b|✅)"
)
_LEAD_CHARS = 240
_TRAIL_CHARS = 120
_MOST_PIECES = 2_000


class Code(NamedTuple):
    text: str
    language: str
    cue: Cue


class _Piece(NamedTuple):
    char_start: int
    char_end: int
    text: str
    language: str = ""
    is_block: bool = False


def code_in(text: str) -> Iterator[Code]:
    pieces = list(islice(_pieces(text), _MOST_PIECES))
    lead, cursor, since_a_block = "", 0, 0
    for piece, following in zip(pieces, [*pieces[1:], None], strict=False):
        lead = (lead + text[cursor : piece.char_start])[-_LEAD_CHARS:]
        trail = text[piece.char_end : following.char_start if following else None]
        if piece.is_block:
            is_last = not (following or trail.strip())
            prose = text[since_a_block : piece.char_start]
            yield from _labelled_parts(piece, _block_cue(piece, lead, prose, trail, is_last))
            lead, since_a_block = "", piece.char_end
        else:
            # A bare name tells nothing about a line, and most inline code is one.
            if not BARE_NAME.fullmatch(piece.text):
                yield Code(piece.text, "", _inline_cue(text, piece.char_start, lead, trail))
            lead += CODE
        cursor = piece.char_end


def _inline_cue(text: str, at: int, lead: str, trail: str) -> Cue:
    sentence = _last_sentence(lead, is_block=False)
    cue = _column_cue(text, at, sentence) or cue_in(sentence)
    return cue_around(sentence, cue, _about_the_code(trail), is_block=False)


def _block_cue(block: _Piece, lead: str, prose: str, trail: str, is_last: bool) -> Cue:
    """`prose` is all that came since the block before."""
    cue = cue_in(sentence := _last_sentence(lead, is_block=True))
    # An editor's citation opens with a range of lines, as in `12:14:a.py`.
    if block.language.isdigit() and cue is not Cue.OTHER:
        cue = Cue.SOURCE
    if cue in (Cue.NONE, Cue.PLACE):
        cue = _heading_cue(prose) or cue
    about = " ".join([_about_the_code(trail), *_REMARK.findall(block.text)[:1]])
    cue = cue_around(sentence, cue, about, is_block=True)
    return Cue.UNLIKELY if cue is Cue.NONE and sentence and is_last else cue


def _pieces(text: str) -> Iterator[_Piece]:
    cursor = 0
    for start, end in [*find_fences(text), (len(text), len(text))]:
        for found in _INLINE.finditer(text, cursor, start):
            assert found.lastgroup
            if found["indented"]:
                yield _Piece(*found.span(), textwrap.dedent(found[0]), is_block=True)
                continue
            if _FILE_AND_LINE.fullmatch(found[found.lastgroup]):
                continue  # It is part of the prose, where it names a place.
            is_set_off = found.lastgroup in ("set_off", "cited")
            begins = found.start(found.lastgroup) if is_set_off else found.start()
            code, line_start = found[found.lastgroup], text.rfind("\n", cursor, begins) + 1
            is_in_a_table = "|" in text[max(line_start, begins - _LEAD_CHARS) : begins]
            yield _Piece(begins, found.end(), code.replace("\\|", "|") if is_in_a_table else code)
        if start < end:
            yield _fenced(text, start, end)
        cursor = end


def _fenced(text: str, start: int, end: int) -> _Piece:
    marks = _FENCE_MARKS.match(text, start, end)
    assert marks
    code, margin = marks[2], text[text.rfind("\n", 0, start) + 1 : start]
    if ">" in margin:
        code = _QUOTATION_MARGIN.sub("", code)
    elif margin.isspace():
        code = textwrap.dedent(f"{margin}.\n{code}").partition("\n")[2]
    return _Piece(start, end, code, marks[1].lower(), is_block=True)


def _last_sentence(lead: str, is_block: bool) -> str:
    """Code on a line of its own is introduced by the sentence before that line."""
    before, _, own_line = lead.rpartition("\n")
    is_alone = not re.search(rf"[^\W\d]|\||{CODE}", own_line)
    is_introduced = is_block or before.rstrip("*> \n").endswith(":")
    return _SENTENCE_END.split(before.rstrip("> \n") if is_alone and is_introduced else lead)[-1]


def _about_the_code(trail: str) -> str:
    """The prose about a piece ends with its paragraph, or where the next item or heading starts."""
    prose = trail.lstrip()[:_TRAIL_CHARS]
    return "" if prose.startswith("#") else _NEXT_TOPIC.split(prose)[0]


def _heading_cue(prose: str) -> Cue | None:
    headings = list(_HEADING.finditer(prose[-4 * _LEAD_CHARS :]))
    heading = next(filter(None, headings[-1].groups()), "") if headings else ""
    is_a_question = heading.lower().startswith("why ")
    return Cue.OTHER if cue_in(heading) is Cue.OTHER and not is_a_question else None


def _column_cue(text: str, at: int, sentence: str) -> Cue | None:
    """In a table, a cell that is only code is what its column's heading calls it."""
    row = text[text.rfind("\n", 0, at) + 1 : at] if "|" in sentence else ""
    tables = list(_TABLE_RULE.finditer(text, max(at - 10_000, 0), at)) if row[:1] == "|" else []
    if not tables:
        return None
    cells = _INLINE.sub(CODE, row).split("|")
    heading = "".join(tables[-1][1].split("|")[len(cells) - 1 : len(cells)])
    if cue_in(heading) is Cue.OTHER:
        return Cue.OTHER
    is_source = cue_in(heading) is Cue.SOURCE or _SOURCE_COLUMN.fullmatch(heading)
    return Cue.SOURCE if is_source and not cells[-1].strip() else cue_in(cells[-1])


def _labelled_parts(block: _Piece, cue: Cue) -> Iterator[Code]:
    """One fence may hold the code before and after a change, with a comment over each."""
    cursor = 0
    if cue is not Cue.SOURCE and _MARKED_AS_NEW.search(_LABEL_COMMENT.sub("", block.text)):
        cue = Cue.OTHER
    for label in _LABEL_COMMENT.finditer(block.text) if block.language != "diff" else ():
        is_a_label = len(label[1].split()) <= 3 or label[1].rstrip().endswith(":")
        if is_a_label and (said := cue_in(label[1])) in (Cue.OTHER, Cue.SOURCE):
            if block.text[cursor : label.start()].strip():
                yield Code(block.text[cursor : label.start()], block.language, cue)
            cursor, cue = label.start(), said
    yield Code(block.text[cursor:], block.language, cue)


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
