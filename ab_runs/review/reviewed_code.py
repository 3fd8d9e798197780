"""Collect what there is to review: whole files, or the parts that a unified diff changed."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...integrity.errors import InputError, errors_from
from ...integrity.margins import plain_lines, squeezed
from ...integrity.patches import PatchHunk, hunks_in
from ..source_tree import SourceTree, clean_name, own_files

_MOST_LINES = 300
_MOST_ROWS = 3 * _MOST_LINES
_CONTEXT_LINES = 20
_NO_FILE = "/dev/null"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_BINARY = re.compile(r"^Binary files .* and (.*) differ$", re.MULTILINE)


class DiffRow(NamedTuple):
    text: str
    """It begins with the row's sign, or with a space."""

    line: int
    """For a deleted row, the line that now follows its place."""


class Excerpt(NamedTuple):
    file: str
    first_line: int
    text: str

    scope: range
    """The lines that a finding may be about."""

    rows: Sequence[DiffRow] = ()
    """The part of the diff that belongs to those lines."""

    @property
    def diff(self) -> str:
        return "\n".join(row.text for row in self.rows)

    def covers(self, lines: range) -> bool:
        """A deletion leaves no line of its own, so the one that follows it counts as changed."""
        in_scope = lines.start < self.scope.stop and self.scope.start < lines.stop
        return in_scope or any(row.line in lines for row in self.rows)


class ReviewedCode:
    def __init__(self, tree: SourceTree, paths: Sequence[Path], diff: str = "") -> None:
        self.tree, diff = tree, _COLOUR.sub("", plain_lines(diff))
        binary = (_unquoted(name).removeprefix("b/") for name in _BINARY.findall(diff))
        self.skipped = [f"{name}: the diff calls it binary" for name in binary]
        """Files that could not be read as text. Most are images and the like."""

        self.mismatches = list[str]()
        """Hunks that do not fit their files, so the wrong lines may have been shown."""

        self.excerpts = [excerpt for path in paths for excerpt in self._from_path(path)]
        self.excerpts += [e for hunk in _hunks(diff) for e in self._from_hunk(hunk)]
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

    def _from_hunk(self, hunk: PatchHunk) -> Iterator[Excerpt]:
        file, first, all_rows = _file_of(hunk), hunk.new_start or 0, list(_rows(hunk))
        with errors_from(file):
            gone = clean_name(file).as_posix(), ""
            name, text = gone if hunk.new_file == _NO_FILE else self.tree.read(file)
        lines = lines_of(text)
        if not _fits(all_rows, lines):
            self.mismatches.append(f"{name}:{first}: the file is not as the diff leaves it")
        changed = range(first, first + (hunk.new_count or 1))
        for excerpt in _pieces(name, lines, changed):
            stop = excerpt.scope.stop if excerpt.scope.stop < changed.stop else float("inf")
            rows = [row for row in all_rows if excerpt.scope.start <= row.line < stop]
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


def _fits(rows: Sequence[DiffRow], lines: list[str]) -> bool:
    """Spacing is ignored, because `git diff -w` ignores it too."""
    return all(
        squeezed(row.text[1:].replace("\ufeff", ""))
        == squeezed("".join(lines[row.line - 1 : row.line]))
        for row in rows
        if not row.text.startswith("-")
    )


def _hunks(diff: str) -> list[PatchHunk]:
    if re.search(r"^@@@ ", diff, re.MULTILINE):
        raise InputError("--diff: a merge's combined diff cannot be read; diff against one parent")
    # The message of a mailed patch has lines that look like rows, under no heading.
    hunks = [hunk for hunk in hunks_in(diff, is_all_patch=True) if hunk.new_start is not None]
    if diff.strip() and not hunks and not re.search("^(?:diff|Binary) ", diff, re.MULTILINE):
        raise InputError("--diff: not a unified diff; make one with git diff or diff -u")
    return hunks


def _file_of(hunk: PatchHunk) -> str:
    """Git puts a/ and b/ before the names, or other letters if diff.mnemonicPrefix is set."""
    if not (hunk.old_file and hunk.new_file):
        raise InputError("--diff: a hunk names no file; keep the --- and +++ lines")
    old, new = _unquoted(hunk.old_file), _unquoted(hunk.new_file)
    if new == _NO_FILE:
        return old.removeprefix("a/")
    is_mnemonic = re.fullmatch("[cio]/[iwc]/", old[:2] + new[:2]) and old[:2] != new[:2]
    return new[2:] if is_mnemonic else new.removeprefix("b/")


def _unquoted(name: str) -> str:
    """Git quotes a name that is not ASCII, and writes its bytes in octal."""
    if not re.fullmatch(r'"(?:[^\\]|\\[0-3][0-7]{2}|\\[abtnvfr"\\])*"', name):
        return name
    octets = codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1")
    return octets.decode(errors="replace")


def _rows(hunk: PatchHunk) -> Iterator[DiffRow]:
    # A hunk that leaves no line gives the number of the line before it.
    line = (hunk.new_start or 0) + (not hunk.new_count)
    for text in hunk.rows:
        yield DiffRow(text, line)
        line += not text.startswith("-")
