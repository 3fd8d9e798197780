"""Find the keys and the values of data.

A tool often prints only some lines of a file, which no parser would take. So these read token by
token, never fail, and take linear time.
"""

import re
from collections.abc import Callable, Generator, Iterator
from enum import Enum, auto
from itertools import chain, repeat
from typing import NamedTuple

from ..rules.ranges import Range
from .origins import Kind


class Form(Enum):
    KEY = auto()
    PLAIN = auto()
    CELL = auto()
    NUMBER = auto()

    WORDS = auto()
    """It is a part of one line of a log, so no line of source."""

    QUOTED = auto()
    """It stands between double quotes, and may have JSON's escapes."""

    INDENTED = auto()
    """Its lines share an indentation, which is no part of it."""


class DataField(NamedTuple):
    char_start: int
    char_end: int
    form: Form

    name: str = ""
    """Its column's name or its key, which may say that it is a password or a script."""


DELIMITERS = ",\t;|│"
RULED_LINE = r"[ |]*+[-+=─-╿][-+=:| ─-╿]{4,}+\r?$"
"""A database's client draws these under a header, and around a table."""

_LINES_TO_SAMPLE = 8
_QUOTED_CELL = r'"(?:[^"]++|"")*+"'
_SAYS_SOMETHING = re.compile(r"\w")
_IS_NO_COLUMN_NAME = re.compile(r"@|^[\d\W]*\d[\d\W]*$")

# A token is a string of any kind, a comment, a bare word or a bracket.
_TOKEN = re.compile(
    r'(?:"""(?P<block>(?s:.*?))(?:"""|\Z)'
    r"|'''(?P<literal_block>(?s:.*?))(?:'''|\Z)"
    r'|"(?P<quoted>(?:[^"\\\n]++|\\.)*+)"?'
    r"|(?<!\w)'(?P<literal>(?:[^'\n]++|'')*+)'?"
    r"|(?:#|//)(?P<comment>.*)"
    r"|(?P<bare>[^\s,:=\[\]{}\"](?:[^\n,:=\[\]{}\"]++|:(?![\s\"\[{]))*+)"
    r")(?P<is_key>[ \t]*+[:=])?|(?P<opens>[\[{])|(?P<closes>[\]}])|(?P<line_end>\n)"
)
_NUMBER = re.compile(r"-?\d[\d.eE+-]*\s*")
_GROUP = re.compile(r'"\s*+:\s*+\{(?:[^{}"]++|"(?:[^"\\]++|\\.)*+")*+')
_TEXTS = ("block", "literal_block", "quoted", "literal", "comment", "bare")

# These read a line of settings, and one of YAML, up to its value.
_SETTING = re.compile(
    r"[ \t\ufeff]*+(?:\[++(?P<table>[^\]\n]*+)\]++(?=[ \t\r]*+(?:#|$))"
    r"|(?:#[ \t]*+)?(?:export )?(?P<key>(?:[\w.@/-]|:(?!\s))++|\"[^\"\n]*+\"|'[^'\n]*+')"
    r"[ \t]*+[=:][ \t]*+|[#;]++)?",
    re.MULTILINE,
)
# Each part of a dotted key is a key of its own.
_KEY_PART = re.compile(r"\"[^\"]*\"|'[^']*'|[^.\"' ]+")
_ENTRY = re.compile(
    r"(?P<indent>[ \t\ufeff]*+(?:- ++)*+)(?:#++|(?P<key>\"[^\"\n]*+\"|'[^'\n]*+'"
    r"|[^\s\"'\[{](?:[^:\n#]++|:(?=\S))*+):(?=\s|$)[ \t]*+)?(?:[&!]\S++[ \t]*+)*+"
)
_OPENS_A_BLOCK = re.compile(r"[|>][+\d-]*[ \t\r]*(?:#.*)?$", re.MULTILINE)
_NEXT_LINE = re.compile(r"\n([ \t]*+)(\S?).*")
_UP_TO_A_COMMENT = re.compile(r"(.*?)(?:[ \t]#(.*))?$", re.MULTILINE)
# A commit's subject is indented like the rest of its message. A log's indented lines are a trace.
_RECORD_PART = re.compile(
    r"(?<=\n\n) {4}(?P<subject>\S.*+)|^(?P<indented>(?: {4}(?! *+\d++\t).*+\n?)++)"
    r"|(?:^[A-Z]\w++: ++| ?(?<!\S)[\w.]++=(?=\S))?(?P<words>(?:(?! [\w.]++=\S)[^\n|\t])++)",
    re.MULTILINE,
)


def fields_of(text: str, kind: Kind, may_have_header: bool) -> Iterator[DataField]:
    """They come in order, and do not overlap."""
    if kind is Kind.TABLE:
        return _cells(text, may_have_header)
    return _under_their_keys(text, _READERS[kind](text))


def _under_their_keys(text: str, fields: Iterator[DataField]) -> Iterator[DataField]:
    """The members of a `scripts` object may have any keys, and are all scripts."""
    name, group_end = "", -1
    for field in fields:
        if field.form is Form.KEY and field.char_start > group_end:
            name = text[field.char_start : field.char_end].strip()
            if name == "scripts" and (group := _GROUP.match(text, field.char_end)):
                group_end = group.end()
        yield field if field.form is Form.KEY else field._replace(name=name)


def _cells(text: str, may_have_header: bool) -> Iterator[DataField]:
    sample = re.sub(_QUOTED_CELL, "", text[:4_000]).strip().split("\n")[:_LINES_TO_SAMPLE]
    delimiter = max(
        DELIMITERS, key=lambda sign: (sum(sign in line for line in sample), sign != ",")
    )
    delimiter = delimiter if any(delimiter in line for line in sample) else ","
    cell = re.compile(
        rf"[ \ufeff]*+(?:({_QUOTED_CELL})|([^{delimiter}\r\n]*+))([\r\n]++|[{delimiter}])?"
    )
    rows: list[list[Range]] = [[]]
    for found in cell.finditer(text):
        rows[-1].append(_unquoted(text, *found.span(1 if found[1] else 2)))
        rows += [[]] if found[3] and found[3] != delimiter else []
    rows = [row for row in rows if row and _SAYS_SOMETHING.search(text, row[0][0], row[-1][1])]
    names = [text[start:end].strip() for start, end in rows[0]] if rows and may_have_header else []
    names = [] if any(map(_IS_NO_COLUMN_NAME.search, names)) else names
    yield from (DataField(start, end, Form.KEY) for start, end in (rows.pop(0) if names else ()))
    for row in rows:
        for (start, end), name in zip(row, chain(names, repeat("")), strict=False):
            yield DataField(start, end, Form.CELL, name)


def _tokens(text: str, start: int = 0, to_the_end: bool = True) -> Iterator[DataField]:
    """Read JSON, or else one value in quotes or brackets, as TOML and YAML have them."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += bool(token["opens"]) - bool(token["closes"])
        if token["line_end"] and depth <= 0 and not to_the_end:
            return
        if group := next((name for name in _TEXTS if token[name] is not None), None):
            is_number = group == "bare" and _NUMBER.fullmatch(token[group])
            form = Form.NUMBER if is_number else Form.QUOTED if group == "quoted" else Form.PLAIN
            is_key = token["is_key"] and not (group == "bare" and " " in token[group].strip())
            yield DataField(*token.span(group), Form.KEY if is_key else form)


def _settings(text: str) -> Iterator[DataField]:
    cursor = 0
    while cursor < len(text) and (line := _SETTING.match(text, cursor)):
        if name := line.lastgroup:
            for part in _KEY_PART.finditer(text, *line.span(name)):
                yield DataField(*_unquoted(text, *part.span()), Form.KEY)
        cursor = yield from _value(text, line.end())


def _entries(text: str) -> Iterator[DataField]:
    cursor = 0
    while cursor < len(text) and (line := _ENTRY.match(text, cursor)):
        if line["key"]:
            yield DataField(*_unquoted(text, *line.span("key")), Form.KEY)
        if opening := _OPENS_A_BLOCK.match(text, line.end()):
            cursor, indent = opening.end(), len(line["indent"]) - (not line["key"])
            while (more := _NEXT_LINE.match(text, cursor)) and (
                len(more[1]) > indent or not more[2]
            ):
                cursor = more.end()
            yield DataField(min(opening.end() + 1, cursor), cursor, Form.INDENTED)
            cursor += 1
        else:
            cursor = yield from _value(text, line.end())


def _value(text: str, start: int) -> Generator[DataField, None, int]:
    """Return where the next line starts."""
    if text.startswith(('"', "'", "[", "{"), start):
        for field in _tokens(text, start, to_the_end=False):
            start = field.char_end
            yield field
    elif line := _UP_TO_A_COMMENT.match(text, start):
        yield from (DataField(*line.span(group), Form.PLAIN) for group in (1, 2) if line[group])
    return text.find("\n", start) + 1 or len(text) + 1


def _records(text: str) -> Iterator[DataField]:
    for part in _RECORD_PART.finditer(text):
        start, end = part.span(part.lastgroup or 0)
        yield DataField(start, end, Form.INDENTED if part["indented"] else Form.WORDS)


def _unquoted(text: str, start: int, end: int) -> tuple[int, int]:
    is_quoted = end - start > 1 and text[start] == text[end - 1] in "\"'"
    return start + is_quoted, end - is_quoted


_READERS: dict[Kind, Callable[[str], Iterator[DataField]]] = {
    Kind.JSON: _tokens,
    Kind.YAML: _entries,
    Kind.SETTINGS: _settings,
    Kind.RECORDS: _records,
}
