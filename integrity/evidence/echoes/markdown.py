"""Find each piece of code in Markdown, with what the prose around it says of it."""

import re
import textwrap
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ...spans.layers.fences import find_fences
from .cues import CODE, Cue, cue_around, cue_in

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
