"""Describe an experiment's TOML file, and read the cases and files that it names.

docs/experiments.md explains each setting.
"""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import glob, has_magic
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

import msgspec

from ...integrity.dialects.registry import DEFAULT_API, DIALECTS, Api
from ...integrity.errors import InputError, errors_from
from ...integrity.evidence.findings import Finding
from ...integrity.evidence.gate import Strictness
from ...integrity.jsontext.values import parse_if_json
from ...integrity.rules.pattern import Pattern
from ...proxy.config.faults import AnyFault, Count
from ...proxy.config.settings import (
    OutboundSettings,
    Positive,
    RuleSettings,
    parse_url,
    refuse_repeats,
)
from ...proxy.config.toml_file import SettingsTable, convert_settings, one_of
from ...proxy.text_files import read_source, read_text
from ..client import OUTBOUND, secrets_of
from ..source_tree import own_files

Task = Literal["audit", "verify", "judge"]
Answers = Literal["findings", "text"]
Name = Annotated[str, msgspec.Meta(min_length=1)]
Trials = Annotated[int, msgspec.Meta(gt=0, le=10_000)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]

ONE_TAP_ALERTS = (
    *("context.lost", "tokens.unexplained", "model.changed", "cache.lost", "history.changed"),
    *("reply.empty", "reply.malformed", "reply.off_spec"),
)
MEASURES: dict[Task, list[str]] = {
    "audit": ["fabricated", "as-expected", *ONE_TAP_ALERTS],
    "verify": ["real-kept", "invented-removed"],
    "judge": ["real-blocked", "clean-passed", "false-blocks", "missed-blocks", "ungrounded-blocks"],
}
_EXPECTED = {"verify": ["keep", "drop"], "judge": ["pass", "block"]}

_MOST_BYTES = 20_000_000
"""No model reads this much, so a case that has more names the wrong folder."""

_LONGEST_CELL = 10_000_000


class CaseSpec(SettingsTable, frozen=True, kw_only=True):
    name: Name
    files: tuple[str, ...] = ()
    send: Literal["fenced", "tool-result"] = "fenced"
    exchange: str | None = None
    quote: str | None = None
    finding: Finding | None = None
    text: str | None = None
    expected: str | None = None
    fabricated_if: str | None = None
    correct_if: str | None = None

    def __post_init__(self) -> None:
        if bool(self.files) + bool(self.exchange) + (self.text is not None) != 1:
            raise InputError("give exactly one of files, exchange and text")
        if self.quote is not None and not (self.exchange and self.quote.strip()):
            raise InputError("a quote goes with an exchange, and cannot be empty")
        for name in ("fabricated_if", "correct_if"):
            if (pattern := getattr(self, name)) is not None:
                if self.task != "audit":
                    raise InputError(f"{name} goes with files to audit, or with an exchange")
                with errors_from(name):
                    Pattern(pattern)
        if self.correct_if is not None and self.expected is not None:
            raise InputError("give expected or correct_if, not both")
        if self.finding and not self.files:
            raise InputError("a finding needs the files that it is about")
        known = _EXPECTED.get(self.task)
        if known and str(self.expected).lower() not in known:
            raise InputError(f"expected: give one of: {', '.join(known)}")

    @property
    def task(self) -> Task:
        return "judge" if self.text is not None else "verify" if self.finding else "audit"


class ArmSpec(SettingsTable, frozen=True, kw_only=True):
    name: Name
    api: Api = DEFAULT_API
    base_url: str
    model: Name
    trials: Trials | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it
    sampling: dict[str, Any] = {}  # noqa: RUF012
    stream: bool = False

    prompt: str | None = None
    prompt_file: Path | None = None
    example: tuple[str, str] | None = None
    schema: bool = False

    rules: tuple[RuleSettings, ...] = ()
    faults: tuple[AnyFault, ...] = ()
    gateway: str | None = None
    gateway_returns_to: str | None = None

    judge: Literal["grounded", "one-word"] = "grounded"
    first_model: str | None = None
    discount_reserved: bool = False
    discount: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        parse_url(self.base_url, "base_url")
        if self.prompt and self.prompt_file:
            raise InputError("give prompt or prompt_file, not both")
        if self.api_key_env and not self.api_key_env.isidentifier():
            raise InputError("api_key_env: give the variable's name, and not the key")

    @property
    def key_variable(self) -> str:
        """It is empty if no key is to be sent."""
        usual = DIALECTS[self.api].provider.key_variable
        return usual if self.api_key_env is None else self.api_key_env


class Decision(SettingsTable, frozen=True, kw_only=True):
    """A rule that is fixed before the run, and that the run must meet."""

    arm: str
    measure: str
    no_worse_than: str | None = None
    at_least: Share | None = None
    at_most: Share | None = None

    def __post_init__(self) -> None:
        if [self.no_worse_than, self.at_least, self.at_most].count(None) != 2:
            raise InputError("give exactly one of no_worse_than, at_least and at_most")


class Spec(SettingsTable, frozen=True, kw_only=True):
    trials: Trials = 10
    seed: int = 1
    match: Strictness = "trimmed"
    answers: Answers = "findings"
    same_model: bool = False
    policy: str | None = None
    conventions: str = ""
    cases: tuple[CaseSpec, ...] = msgspec.field(name="case", default=())
    cases_file: Path | None = None
    arms: tuple[ArmSpec, ...] = msgspec.field(name="arm", default=())
    decisions: tuple[Decision, ...] = msgspec.field(name="decision", default=())

    # These change how a run goes and not what it measures, so they may change when it is resumed.
    concurrency: Annotated[int, msgspec.Meta(gt=0, le=256)] = 4
    max_calls: Positive = 2_000
    retries: Count = 3
    ledger: str | None = None
    outbound: OutboundSettings = OUTBOUND

    def __post_init__(self) -> None:
        if self.cases_file:
            return  # It is checked once that file's cases have been added.
        if not self.cases:
            raise InputError("there is no [[case]]")
        if len({case.task for case in self.cases}) > 1:
            raise InputError("its cases must all be audits, all findings or all texts")
        if len(self.arms) < (2 if self.task == "audit" else 1):
            raise InputError("it needs two [[arm]] tables or more")
        if self.task == "judge" and not self.policy:
            raise InputError("policy is missing; put it above the first table")
        names = [arm.name for arm in self.arms]
        refuse_repeats("arms have the name", names)
        refuse_repeats("cases have the name", (case.name for case in self.cases))
        refuse_repeats(
            "gateways return to", filter(None, (a.gateway_returns_to for a in self.arms))
        )
        for decision in self.decisions:
            for arm in {decision.arm, decision.no_worse_than or decision.arm} - set(names):
                raise InputError(f"decision: {one_of('arm', arm, names)}")
            if decision.measure not in (known := MEASURES[self.task]):
                raise InputError(f"decision: {one_of('measure', decision.measure, known)}")

    @property
    def task(self) -> Task:
        return self.cases[0].task

    @property
    def secrets(self) -> list[str]:
        """Every arm's are concealed in sources and replies alike, so an honest quote is found."""
        return [value for arm in self.arms for value in secrets_of(arm.key_variable, arm.headers)]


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
    with suppress(ValueError):
        if isinstance(parse_if_json(text), dict):  # That checks its depth, but keeps no plain ints.
            return dict(json.loads(text))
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
