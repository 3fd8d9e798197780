"""Read the files under one root. Nothing outside it is ever read, not even through a link."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..integrity.errors import InputError, errors_from
from ..integrity.evidence.findings import Finding
from ..integrity.evidence.free_answers import check_answer
from ..integrity.evidence.gate import Ruling, Strictness, rule_on
from ..integrity.evidence.quoted import quotes_in_answer
from ..integrity.evidence.quotes import Match
from ..integrity.redaction import without_secrets
from ..integrity.rules.pattern import Pattern
from ..proxy.text_files import read_source

_MOST_BYTES = 32 * 1024 * 1024
_MOST_HITS = 20
_NOT_OURS = frozenset({"node_modules", "__pycache__", "venv", "vendor", "dist", "build", "target"})


class Sweep(NamedTuple):
    pattern: str
    matches: int
    files_searched: int

    files_skipped: int
    """Those that were binary, unreadable or too large, or links that leave the root."""

    first_hits: list[str]

    @property
    def sentence(self) -> str:
        skipped = f"; {self.files_skipped:,} could not be searched" if self.files_skipped else ""
        files = f"{self.files_searched:,} files{skipped}"
        return f"Sweep for {self.pattern}: {self.matches:,} matches in {files}."


def clean_name(named: str) -> PurePosixPath:
    """Remove the backticks, line numbers and backslashes with which models write a file's name."""
    return PurePosixPath(re.sub(r":\d+([:-]\d+)?$", "", named.strip("` ")).replace("\\", "/"))


def own_files(folder: Path) -> Iterator[Path]:
    """Hidden files such as .env are left out, and so are other people's packages."""
    for place, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_OURS)
        yield from (Path(place, name) for name in sorted(names) if name[0] != ".")


class SourceTree:
    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).resolve()
        if not self.root.is_dir():
            raise InputError(f"{root}: not a folder")
        self._texts: dict[Path, str] = {}

    def read(self, named: str) -> tuple[str, str]:
        """Return the file's name below the root, and its text. Raises `InputError`."""
        try:
            path = self._find(clean_name(named))
            if path.stat().st_size > _MOST_BYTES:
                raise InputError(f"the file has more than {_MOST_BYTES:,} bytes")
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError):
            raise InputError("there is no such file") from None
        if path not in self._texts:
            self._texts = {path: read_source(path)}  # Findings come file by file.
        return path.relative_to(self.root).as_posix(), self._texts[path]

    def _find(self, name: PurePosixPath) -> Path:
        path = (self.root / name).resolve()
        # Models invent an absolute path, such as /agent.js or /path/to/agent.js, so each tail of it
        # is tried below the root.
        if name.is_absolute() and not path.is_relative_to(self.root) and not path.exists():
            tails = (
                self.root.joinpath(*name.parts[n:]).resolve() for n in range(1, len(name.parts))
            )
            path = next((tail for tail in tails if tail.is_file()), path)
        if not path.is_relative_to(self.root):
            raise InputError("the file is outside the root")
        if not path.is_file():
            raise InputError("there is no such file" if name.parts else "it names no file")
        return path

    def rule_on(self, finding: Finding, strictness: Strictness) -> Ruling:
        try:
            return rule_on(finding, *self.read(finding.file), strictness)
        except InputError as error:
            return Ruling(False, Match.ABSENT, str(error), fabricated=True, file=finding.file)

    def files(self) -> Iterator[Path]:
        for folder, folders, names in os.walk(self.root):
            folders[:] = sorted(set(folders) - {".git", ".hg", ".svn"})
            yield from (Path(folder, name) for name in sorted(names))

    def rule_on_answer(self, answer: str, but: Path) -> list[tuple[Finding, Ruling]]:
        """Rule on each quote in a free-form answer, against every text file in the tree.

        The answer's own file, `but`, is left out, because every quote would be found in it.
        """
        if not answer.strip():
            raise InputError(f"{but}: it is empty")
        if next(self._all_texts(but), None) is None:
            raise InputError(f"{self.root}: it holds no text file to check against")
        return check_answer(quotes_in_answer(answer), self._all_texts(but)).ruled

    def _all_texts(self, but: Path) -> Iterator[tuple[str, str]]:
        """Yield each text file with its name, except one. The project's own come first."""
        for path in dict.fromkeys(chain(own_files(self.root), self.files())):
            with suppress(InputError):
                name, text = self.read(path.relative_to(self.root).as_posix())
                if self.root / name != but.resolve():
                    yield name, text

    def sweep(self, pattern: str) -> Sweep:
        """Count a claimed pattern in every file, so that "zero matches" can be shown."""
        with errors_from("--sweep"):
            find = Pattern(f"(?m){pattern}")
        matches, searched, skipped, hits = 0, 0, 0, list[str]()
        for path in self.files():
            try:
                name, text = self.read(path.relative_to(self.root).as_posix())
            except InputError:
                skipped += 1
                continue
            searched += 1
            text = text.replace("\r\n", "\n")
            for start, _ in find(text):
                matches += 1
                if len(hits) < _MOST_HITS:
                    number = text.count("\n", 0, start)
                    line = without_secrets(text.split("\n")[number]).strip()[:200]
                    hits.append(f"{name}:{number + 1}: {line}")
        return Sweep(pattern, matches, searched, skipped, hits)


def gate(
    findings: Iterable[Finding], root: Path | str, match: Strictness = "exact"
) -> list[Ruling]:
    """Rule on each finding, in order. That a quote is real does not make its claim true."""
    tree = SourceTree(root)
    return [tree.rule_on(finding, match) for finding in findings]
