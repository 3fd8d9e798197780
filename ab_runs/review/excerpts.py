"""Collect what there is to review: whole files, or the parts that a diff changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...integrity.errors import InputError, errors_from
from ...integrity.evidence.quotes import plain_lines
from ..source_tree import SourceTree, clean_name, own_files
from .diffs import DiffRow, FileHunk, binary_files, read_hunks

_MOST_LINES = 300
_MOST_ROWS = 3 * _MOST_LINES
_CONTEXT_LINES = 20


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
