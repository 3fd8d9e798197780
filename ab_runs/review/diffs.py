"""Read a unified diff into hunks, with every row at its line in the changed file."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...integrity.errors import InputError
from ...integrity.evidence.quotes import plain_lines

_NO_FILE = "/dev/null"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_HEADER = re.compile(
    r"^(?:--- (?P<old>[^\t\n]+).*\n\+\+\+ (?P<new>[^\t\n]+).*(?=\n@@)"
    r"|@@ -\d+(?:,\d+)? \+(?P<start>\d{1,9})(?:,(?P<count>\d{1,9}))? @@.*\n?)",
    re.MULTILINE,
)
_BINARY = re.compile(r"^Binary files .* and (.*) differ$", re.MULTILINE)


class DiffRow(NamedTuple):
    text: str
    """This begins with the row's sign, or with a space."""

    line: int
    """For a deleted row, this is the line that now follows its place."""


class FileHunk(NamedTuple):
    file: str
    start: int
    count_of_lines: int
    rows: list[DiffRow]
    deletes_the_file: bool


def read_hunks(diff: str) -> Iterator[FileHunk]:
    diff = _COLOUR.sub("", plain_lines(diff))
    if re.search(r"^@@@ ", diff, re.MULTILINE):
        raise InputError("--diff: a merge's combined diff cannot be read; diff against one parent")
    headers = list(_HEADER.finditer(diff))
    if diff.strip() and not headers and not re.search("^(?:diff|Binary) ", diff, re.MULTILINE):
        raise InputError("--diff: not a unified diff; make one with git diff or diff -u")
    file, is_deleted = None, False
    for header, end in zip(headers, [*(h.start() for h in headers[1:]), len(diff)], strict=False):
        if header["new"]:
            is_deleted = header["new"] == _NO_FILE
            file = _name(header["old" if is_deleted else "new"], header["old"], is_deleted)
        elif file is None:
            raise InputError("--diff: a hunk names no file; keep the --- and +++ lines")
        else:
            start, count = int(header["start"]), int(header["count"] or 1)
            rows = _rows(diff[header.end() : end], start, count)
            yield FileHunk(file, start, count, list(rows), is_deleted)


def binary_files(diff: str) -> list[str]:
    return [_unquoted(name).removeprefix("b/") for name in _BINARY.findall(plain_lines(diff))]


def _name(written: str, old: str, is_deleted: bool) -> str:
    """Git puts a/ and b/ before the names, or other letters if diff.mnemonicPrefix is set."""
    name, old = _unquoted(written), _unquoted(old)
    is_mnemonic = re.fullmatch("[cio]/[iwc]/", old[:2] + name[:2]) and old[:2] != name[:2]
    return name[2:] if is_mnemonic else name.removeprefix("a/" if is_deleted else "b/")


def _unquoted(name: str) -> str:
    """Git quotes a name that is not ASCII, and writes its bytes in octal."""
    if not re.fullmatch(r'"(?:[^\\]|\\[0-3][0-7]{2}|\\[abtnvfr"\\])*"', name):
        return name
    octets = codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1")
    return octets.decode(errors="replace")


def _rows(body: str, start: int, count: int) -> Iterator[DiffRow]:
    # A hunk that leaves no line gives the number of the line before it.
    line = start if count else start + 1
    end = line + count
    for text in body.removesuffix("\n").split("\n"):
        # Editors trim the one space of a blank row, and "-- " opens a mailed patch's signature.
        text = text or " " * (line < end)
        if text.startswith("\\"):
            continue
        if not text.startswith(("+", "-", " ")) or (line >= end and text == "-- "):
            return
        yield DiffRow(text, line)
        line += not text.startswith("-")
