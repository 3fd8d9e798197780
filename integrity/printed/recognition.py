"""Recognise data and source by their looks, where no file's name says which is which."""

import ast
import json
import keyword
import re
import textwrap
from collections.abc import Iterable, Iterator, Set
from itertools import groupby
from typing import NamedTuple

from ..edits import Edit, apply_edits
from ..rules.ranges import Range
from ..spans import find_spans
from ..spans.delimited import find_fences
from ..spans.finder import blank_out
from .fields import DELIMITERS, RULED_LINE
from .origins import Kind


class Stretch(NamedTuple):
    char_start: int
    char_end: int
    kind: Kind


# These find data: JSON, then settings, then mappings, then tables.
_read_json = json.JSONDecoder(parse_int=str).raw_decode
_OPENS_JSON = re.compile(r'^\ufeff?(?=[\[{][\s\[{]{0,80}+")', re.MULTILINE)
_DICT_LINE = re.compile(r"^\[?\{'.{1,100000}\}\]?\r?$", re.MULTILINE)
_ENDS_ITS_LINE = re.compile(r"[ \t\r]*+$", re.MULTILINE).match
_JSON_LINE = re.compile(r'(?:^[ \t]*+(?:"|[\[{][\[{"\s]|[\]}][\]},\s]).*+\n?)++', re.MULTILINE)
_ASSIGNMENTS = re.compile(r"(?:^\ufeff? *+(?:export )?[\w.-]++ ?=.*+\n?)++", re.MULTILINE)
_VARIABLES = re.compile(
    r"(?:^\ufeff?(?:export )?[A-Z][A-Z\d_]*+=(?!=|.*(?:\$\(|`|[,;\\]\r?$)).*+\n?)++", re.MULTILINE
)
_TOML_TABLES = re.compile(
    r"(?:^[\w.-]++ = .*+\n\s*+){0,50}+^\[\[?[\w.\"' -]++\]\]?\r?\n"
    r"(?:[\w.\"-]++ ?=.*+\n?|[ \t#\[\]].*+\n?|\r?\n)++",
    re.MULTILINE,
)
_MAPPING = re.compile(
    r"^\ufeff?(?:- )?[\w.-]++:(?=\s).*+\n?(?:(?:[\w.-]++:(?=\s)|[ #]|- ).*+\n?|\r?\n)*+",
    re.MULTILINE,
)
_PAIR = re.compile(r"^[ -]*+([\w.-]++): ++\S", re.MULTILINE)
_IS_NO_MAPPING = re.compile(
    r"[;{(,]\r?$| = |^ *+(?:try|else|finally|except|default|public|private):\r?$", re.MULTILINE
)
_DRAWN_TABLE = re.compile(rf"(?:^(?:{RULED_LINE}|[^|│\n]*+[|│].*+)\n?){{3,}}+", re.MULTILINE)
_IS_RULED = re.compile(f"^{RULED_LINE}", re.MULTILINE)
_ROW = re.compile(r'(?:(?<![^,;\t|\n])"(?:[^"\0]|""){0,4000}+"|[^\n])*+\n?')
_QUOTED = re.compile(r'"[^"]*+"')
_IS_NO_ROW = re.compile(r"^\s|\w\(|[{}]| = ")

_MOST_FALSE_STARTS = 200
"""Each costs as much as all the text before it, since its error counts the lines."""

_MOST_BARE_CODE = 0.25
"""A text with a greater share of unfenced code is source, and its comments are code too."""

_SYNTAX = re.compile(
    r"""^[ \t]*+(?:/\*|\*/|//|\"\"\"|'''|\#(?:!|include|define|if|endif)|=[a-z]{3})"""
    r"|(?:\*/|\"\"\"|[)\]}];|\) ?\{)[ \t\r]*+$",
    re.MULTILINE,
)
_OPENS_A_COMMENT = re.compile(r"\"\"\"|'''|/\*|\*/|<!--|<<|`$|^=[a-z]|\A#!", re.MULTILINE)
_SENTENCES = re.compile(r"(?:^[A-Z][^\W\dA-Z_]*+[,:]? [^\s=(]++ [^=;{}\n]++$\n?)++", re.MULTILINE)
_SHELL_BLOCK = re.compile(
    r"\b(?:for|while|if) [^\n`]{1,200}; ?(?:do|then)(?: .*; ?(?:done|fi)\b|\r?$)", re.MULTILINE
)
_SHELL_LINE = re.compile(r"^[a-z][^`]*? (?:&&|\|\|) [a-z]")
_NUMBER_OR_ESCAPE = re.compile(r"\b\d[\w.]*|\\.")
_FOOTER = re.compile(r"(?:</\w++>\s*+|\n[A-Z][\w ]{3,30}: \d++)++\Z")
_LONGEST_FRAGMENT = 2_000


def data_blocks(text: str, named: Set[Kind]) -> list[Stretch]:
    """A kind of data that the call named is taken on less evidence, unless it named source too."""
    expected = frozenset() if Kind.SOURCE in named else named
    finders = {
        Kind.JSON: _json_values,
        Kind.SETTINGS: _settings,
        Kind.YAML: _mappings,
        Kind.TABLE: _tables,
    }
    blocks = list[Stretch]()
    rest = without(text, find_fences(text))
    for kind, find in finders.items():
        if kind in named or Kind.SOURCE not in named:
            found = list(find(rest, kind in expected))
            blocks += [Stretch(start, end, kind) for start, end in found]
            rest = without(rest, found)
    return sorted(blocks, key=lambda block: block.char_start)


def without(text: str, ranges: Iterable[Range]) -> str:
    """Make each range one line that is nothing else, so that offsets stay."""
    return apply_edits(text, (Edit("", a, b, "\0" * (b - a - 1) + "\n") for a, b in ranges))


def _json_values(text: str, is_expected: bool) -> list[Range]:
    if is_expected:
        return [found.span() for found in _JSON_LINE.finditer(text)]
    # Python prints a record on one line, and with single quotes.
    lines = ((line.span(), _parsed(line[0].strip())) for line in _DICT_LINE.finditer(text))
    dicts = (place for place, nodes in lines if [*map(type, nodes)] == [ast.Expr])
    return sorted([*_whole_json(text), *dicts])


def _whole_json(text: str) -> Iterator[Range]:
    cursor, tries = 0, _MOST_FALSE_STARTS
    while tries and (opening := _OPENS_JSON.search(text, cursor)):
        try:
            cursor = _read_json(text, opening.end())[1]
        except json.JSONDecodeError as error:
            cursor, tries = max(error.pos, opening.end() + 1), tries - 1
        except RecursionError:  # `parse_at` gives up far sooner, and rules must read deep data.
            return
        else:
            if _ENDS_ITS_LINE(text, cursor):
                yield opening.end(), cursor


def _settings(text: str, is_expected: bool) -> list[Range]:
    tables = [found.span() for found in _TOML_TABLES.finditer(text) if "=" in found[0]]
    lines = (_ASSIGNMENTS if is_expected else _VARIABLES).finditer(without(text, tables))
    return sorted([*tables, *(found.span() for found in lines)])


def _mappings(text: str, is_expected: bool) -> Iterator[Range]:
    for found in _MAPPING.finditer(text):
        block = found[0]
        if is_expected or (len(_PAIR.findall(block)) > 1 and not _IS_NO_MAPPING.search(block)):
            yield found.span()


def _tables(text: str, is_expected: bool) -> list[Range]:
    drawn = [table.span() for table in _DRAWN_TABLE.finditer(text) if _IS_RULED.search(table[0])]
    return sorted([*drawn, *_rows(without(text, drawn), is_expected)])


def _rows(text: str, is_expected: bool) -> Iterator[Range]:
    for cells, run in groupby(_ROW.finditer(text), key=lambda row: _cells_in(row[0])):
        rows = list(run)
        if cells and (is_expected or len(rows) > 1):
            yield rows[0].start(), rows[-1].end()


def _cells_in(row: str) -> tuple[str, int] | None:
    """Return a row's delimiter, and how often it has that."""
    bare = _QUOTED.sub("x", row.rstrip("\r\n"))
    delimiter = max(DELIMITERS, key=bare.count)
    is_parted = delimiter in bare.rstrip(DELIMITERS) and f"{delimiter} " not in bare[:200]
    return (delimiter, bare.count(delimiter)) if is_parted and not _IS_NO_ROW.search(bare) else None


def may_hold_any_line(source: str) -> bool:
    """A long comment or string may hold a line of prose or of JSON, and that is source too."""
    return bool(_OPENS_A_COMMENT.search(source))


def sentences_in(source: str) -> list[Stretch]:
    found = _SENTENCES.finditer(source)
    return [Stretch(*sentences.span(), Kind.DOCUMENT) for sentences in found]


def is_source(text: str) -> bool:
    """A file may be nearly all comments, so a few lines of its syntax settle it too."""
    if text.lstrip().startswith("#!") or is_a_statement(text):
        return True
    spans = find_spans(text, in_a_tool_result=True)
    bare = sum(end - start for start, end, layer in spans if layer == "lines")
    outside_fences = blank_out(text, [span for span in spans if span.layer == "fence"])
    if _SHELL_BLOCK.search(outside_fences):
        return True
    return bare > _MOST_BARE_CODE * len(text) or len(_SYNTAX.findall(outside_fences)) > 1


def is_a_statement(text: str) -> bool:
    """A line or two of Python can be all words, which the span finder takes for a sentence."""
    code = textwrap.dedent(_FOOTER.sub("", text)).strip() if len(text) <= _LONGEST_FRAGMENT else ""
    if not code or keyword.iskeyword(code.rstrip(":;")):
        return bool(code)
    if "\n" not in code and (_SHELL_BLOCK.search(code) or _SHELL_LINE.search(code)):
        return True
    module = _parsed(code + " ..." * code.endswith(":"))
    # A name alone is an expression, and `Owner: Ann` is an annotation.
    return any(not isinstance(node, ast.Expr | ast.AnnAssign) for node in module)


def _parsed(python: str) -> list[ast.stmt]:
    """The parser would print warnings about odd numbers and escapes, so it gets none."""
    try:
        return ast.parse(_NUMBER_OR_ESCAPE.sub("0", python)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
