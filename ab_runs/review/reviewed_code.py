"""Collect what there is to review: whole files, or the parts that a unified diff changed."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...integrity.errors import InputError, errors_from
from ...integrity.evidence.quotes import plain_lines
from ..source_tree import SourceTree, clean_name, own_files

_MOST_LINES = 300
_MOST_ROWS = 3 * _MOST_LINES
_CONTEXT_LINES = 20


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


class Excerpt(NamedTuple):
    file: str
    first_line: int
    text: str

    scope: range
    """These are the lines that a finding may be about."""

    rows: Sequence[DiffRow] = ()
    """This is the part of the diff that belongs to those lines."""

    @property
    def diff(self) -> str:
        return "\n".join(row.text for row in self.rows)

    def covers(self, lines: range) -> bool:
        """A deletion leaves no line of its own, so the one that follows it counts as changed."""
        in_scope = lines.start < self.scope.stop and self.scope.start < lines.stop
        return in_scope or any(row.line in lines for row in self.rows)


class ReviewedCode:
    """This is all that one run reviews."""

    def __init__(self, tree: SourceTree, paths: Sequence[Path], diff: str = "") -> None:
        self.tree = tree
        self.skipped = [f"{name}: the diff calls it binary" for name in binary_files(diff)]
        """These files could not be read as text. Most are images and the like."""

        self.mismatches = list[str]()
        """These hunks do not fit their files, so the wrong lines may have been shown."""

        self.excerpts = [excerpt for path in paths for excerpt in self._from_path(path)]
        self.excerpts += [e for hunk in read_hunks(diff) for e in self._from_hunk(hunk)]
        if not self.excerpts:
            raise InputError("there is nothing to review; name files or folders, or give --diff")
        self.by_file: dict[str, list[Excerpt]] = defaultdict(list)
        for excerpt in self.excerpts:
            self.by_file[excerpt.file].append(excerpt)

    def covers(self, file: str, lines: range) -> bool:
        return any(excerpt.covers(lines) for excerpt in self.by_file.get(file, ()))

    def source(self, file: str) -> str:
        """Return a file's text, which is empty if the file is gone or cannot be read."""
        try:
            return plain_lines(self.tree.read(file)[1])
        except InputError:
            return ""

    def _from_path(self, path: Path) -> Iterator[Excerpt]:
        """In a folder, hidden files such as .env are left out, and so are others' packages."""
        if not path.is_dir():
            with errors_from(path):
                yield from _from_file(*self.tree.read(str(path.absolute())))
            return
        for file in own_files(path):
            try:
                yield from _from_file(*self.tree.read(str(file.absolute())))
            except InputError as error:
                self.skipped.append(f"{file}: {str(error).rpartition(': ')[2]}")

    def _from_hunk(self, hunk: FileHunk) -> Iterator[Excerpt]:
        with errors_from(hunk.file):
            gone = clean_name(hunk.file).as_posix(), ""
            name, text = gone if hunk.deletes_the_file else self.tree.read(hunk.file)
        lines = lines_of(text)
        if not _fits(hunk, lines):
            self.mismatches.append(f"{name}:{hunk.start}: the file is not as the diff leaves it")
        changed = range(hunk.start, hunk.start + max(hunk.count_of_lines, 1))
        for excerpt in _pieces(name, lines, changed):
            stop = excerpt.scope.stop if excerpt.scope.stop < changed.stop else float("inf")
            rows = [row for row in hunk.rows if excerpt.scope.start <= row.line < stop]
            for start in range(0, max(len(rows), 1), _MOST_ROWS):
                yield excerpt._replace(rows=rows[start : start + _MOST_ROWS])


def lines_of(text: str) -> list[str]:
    return plain_lines(text).removesuffix("\n").split("\n")


def _from_file(name: str, text: str) -> Iterator[Excerpt]:
    lines = lines_of(text)
    whole = range(1, len(lines) + 1)
    for excerpt in _pieces(name, lines, whole) if text.strip() else ():
        yield excerpt._replace(scope=whole)


def _pieces(name: str, lines: list[str], wanted: range) -> Iterator[Excerpt]:
    for start in range(0, len(wanted), _MOST_LINES):
        scope = wanted[start : start + _MOST_LINES]
        first = max(scope.start - _CONTEXT_LINES, 1)
        shown = "\n".join(lines[first - 1 : scope.stop - 1 + _CONTEXT_LINES])
        yield Excerpt(name, first, shown, scope)


def _fits(hunk: FileHunk, lines: list[str]) -> bool:
    """Spacing is ignored, because `git diff -w` ignores it too."""
    return all(
        "".join(row.text[1:].replace("\ufeff", "").split())
        == "".join("".join(lines[row.line - 1 : row.line]).split())
        for row in hunk.rows
        if not row.text.startswith("-")
    )


_NO_FILE = "/dev/null"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_HEADER = re.compile(
    r"^(?:--- (?P<old>[^\t\n]+).*\n\+\+\+ (?P<new>[^\t\n]+).*(?=\n@@)"
    r"|@@ -\d+(?:,\d+)? \+(?P<start>\d{1,9})(?:,(?P<count>\d{1,9}))? @@.*\n?)",
    re.MULTILINE,
)
_BINARY = re.compile(r"^Binary files .* and (.*) differ$", re.MULTILINE)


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
