"""Collect what there is to review: whole files, or the parts that a diff changed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...integrity.errors import InputError, errors_from
from ...integrity.evidence.quotes import plain_lines
from ..source_tree import SourceTree

_MOST_LINES = 300
_CONTEXT_LINES = 20
_NOT_OURS = frozenset({"node_modules", "__pycache__", "venv", "vendor", "dist", "build", "target"})
_DIFF_LINE = re.compile(
    r"^(?:--- .*\n\+\+\+ (?:b/)?([^\t\n]+)|@@ -\S+ \+(\d+)(?:,(\d+))? @@)", re.MULTILINE
)


class Excerpt(NamedTuple):
    file: str
    first_line: int
    text: str

    scope: range
    """These are the lines that a finding may be about."""


def from_paths(tree: SourceTree, paths: Sequence[Path]) -> Iterator[Excerpt]:
    """In a folder, hidden files such as .env are left out, and so are other people's packages."""
    for path in paths:
        if not path.is_dir():
            with errors_from(path):
                yield from _cut(*tree.read(str(path.absolute())))
            continue
        for file in tree.files(path):
            steps = file.relative_to(path).parts
            if not any(step.startswith(".") or step in _NOT_OURS for step in steps):
                with suppress(InputError):
                    yield from _cut(*tree.read(str(file.absolute())))


def from_diff(tree: SourceTree, diff: str) -> Iterator[Excerpt]:
    """The files must be as the diff leaves them."""
    named = None
    for file, start, count in _DIFF_LINE.findall(plain_lines(diff)):
        named = file or named
        if start and named and named != "/dev/null":
            with errors_from(named):
                name, text = tree.read(named)
            yield from _cut(name, text, range(int(start), int(start) + max(int(count or 1), 1)))


def _cut(name: str, text: str, changed: range | None = None) -> Iterator[Excerpt]:
    lines = plain_lines(text).removesuffix("\n").split("\n")
    wanted = changed or range(1, len(lines) + 1)
    for start in range(0, len(wanted) if text.strip() else 0, _MOST_LINES):
        scope = wanted[start : start + _MOST_LINES]
        first = max(scope.start - _CONTEXT_LINES, 1)
        shown = "\n".join(lines[first - 1 : scope.stop - 1 + _CONTEXT_LINES])
        yield Excerpt(name, first, shown, scope if changed else wanted)
