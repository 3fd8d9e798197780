"""Read cases from a table, and find the files that a case names."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import glob, has_magic
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any

from ...integrity.errors import InputError, errors_from
from ...proxy.config.toml_file import convert_settings
from ...proxy.text_files import read_source, read_text
from ..source_tree import own_files
from .spec import CaseSpec

_MOST_BYTES = 20_000_000
"""No model reads this much, so a case that has more names the wrong folder."""

_LONGEST_CELL = 10_000_000


def read_cases(path: Path) -> Iterator[CaseSpec]:
    """A row has the keys of a `[[case]]`. One with no name is named after its line."""
    text = read_text(path)
    is_json = text.lstrip().startswith(("{", "[")) or path.suffix.lower() in (".jsonl", ".ndjson")
    with errors_from(path):
        if not (rows := list(_json_lines(text) if is_json else _table(text))):
            raise InputError("it has no case")
        for number, row in rows:
            with errors_from(f"line {number}"):
                files = {"files": [row["files"]]} if isinstance(row.get("files"), str) else {}
                named = {"name": str(row.get("name", f"line {number}"))}
                yield convert_settings(row | files | named, CaseSpec, path.parent)


def _json_lines(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            with errors_from(f"line {number}"):
                row = _object_in(line)
            yield number, {key: value for key, value in row.items() if value is not None}


def _table(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    csv.field_size_limit(_LONGEST_CELL)
    # Where the decimal mark is a comma, spreadsheets save with semicolons.
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    table = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, strict=True)
    try:
        rows = (cells for cells in table if any(map(str.strip, cells)))
        heading = [name.strip().lower() for name in next(rows, ())]
        for cells in rows:
            if any(map(str.strip, cells[len(heading) :])):
                raise InputError(f"line {table.line_num}: it has more cells than the heading")
            with errors_from(f"line {table.line_num}"):
                pairs = zip(heading, cells, strict=False)
                row = {name: _cell(name, cell) for name, cell in pairs if cell.strip()}
            yield table.line_num, row
    except csv.Error as error:
        raise InputError(f"line {table.line_num}: not valid CSV: {error}") from None


def _cell(column: str, text: str) -> object:
    if column == "files":
        return [name.strip() for name in text.replace("\n", ";").split(";") if name.strip()]
    return _object_in(text) if column == "finding" else text if column == "text" else text.strip()


def _object_in(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise InputError("expected one JSON object, in { }")


def read_sources(names: Sequence[str], folder: Path) -> dict[str, str]:
    """Of a folder or a glob, only the text files are taken."""
    paths: dict[str, Path] = {}
    sources: dict[str, str] = {}
    size = 0
    for name in names:
        for shown, path, text in _texts_named(name, folder):
            if not paths.setdefault(shown, path).samefile(path):
                raise InputError(f"two of its files have the same name, {shown}")
            sources[shown] = text
            if (size := size + len(text)) > _MOST_BYTES:
                raise InputError(f"its files hold more than {_MOST_BYTES:,} bytes; name fewer")
    return sources


def _texts_named(name: str, folder: Path) -> Iterator[tuple[str, Path, str]]:
    typed = Path(name).expanduser()
    given = folder / typed
    if given.is_file() or not (given.is_dir() or has_magic(name)):
        yield _shown(PurePath(name), PurePath(name).parent), given, read_source(given)
        return
    fixed = Path(*takewhile(lambda step: not has_magic(step), typed.parts))
    if given.is_dir():
        found = [typed / path.relative_to(given) for path in own_files(given)]
    else:
        # `Path.glob` would take hidden files too, and refuses an absolute pattern.
        found = sorted(map(Path, glob(str(typed), root_dir=folder, recursive=True)))  # noqa: PTH207
    is_empty = True
    for path in (path for path in found if (folder / path).is_file()):
        try:
            text, is_empty = read_source(folder / path), False
        except InputError:
            continue
        yield _shown(path, fixed), folder / path, text
    if is_empty:
        raise InputError(f"{name}: no text file is there")


def _shown(path: PurePath, start: PurePath) -> str:
    """Return the name that the model sees, which must not reveal where the file is kept."""
    is_elsewhere = path.is_absolute() or path.parts[0] in ("..", "~")
    return (path.relative_to(start) if is_elsewhere else path).as_posix()
