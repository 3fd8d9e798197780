"""Score a review against a golden set: files with known defects, and files known to be clean."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from rapidfuzz import fuzz

from ...integrity.errors import InputError, errors_from
from ...integrity.evidence.findings import Finding
from ...proxy.config.toml_file import SettingsTable, load_settings
from ...proxy.text_files import read_source
from ..source_tree import SourceTree, clean_name
from .job import Job
from .reviewed_code import ReviewedCode, lines_of
from .state import OUT_OF_SCOPE, Dropped, Review, Stage, Survivor

_LAST_STAGE_FIRST: tuple[Stage, ...] = ("verifier", "duplicate", "scope", "gate")
_MISQUOTE = 80
LineNumber = Annotated[int, msgspec.Meta(ge=1)]


class Defect(SettingsTable, frozen=True):
    file: str
    line: LineNumber
    last_line: LineNumber | None = None
    name: str = ""

    words: tuple[str, ...] = ()
    """If there are any, a finding counts only if its claim or its reasoning has one of them."""

    @property
    def lines(self) -> range:
        return range(self.line, (self.last_line or self.line) + 1)

    def is_worded_in(self, finding: Finding) -> bool:
        said = f"{finding.claim} {finding.reasoning or ''}".casefold()
        return not self.words or any(word.casefold() in said for word in self.words)


class GoldenFile(SettingsTable, frozen=True):
    defect: tuple[Defect, ...] = ()
    clean: tuple[str, ...] = ()
    diff: Path | None = None
    min_recall: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1
    max_false_findings: Annotated[int, msgspec.Meta(ge=0)] = 0


class DefectResult(msgspec.Struct):
    defect: Defect

    lost_at: Stage | Literal["drafter", "failed draft"] | None
    """None if the defect was found."""

    reason: str


class Score(msgspec.Struct):
    passed: bool

    recall: float | None
    """None for a set of clean files alone."""

    defects: list[DefectResult]

    false_findings: list[Finding]
    """Survivors that are about no known defect."""

    false_on_clean_files: int

    false_removed: dict[str, int]
    """Each stage removed this many findings that are about no known defect."""

    failures: list[str]


class GoldenSet:
    """Its files lie below the folder that it is in."""

    def __init__(self, path: Path) -> None:
        self._settings = settings = load_settings(path, GoldenFile)
        self._tree = SourceTree(path.parent)
        with errors_from(path):
            self._defects = [self._checked(defect) for defect in settings.defect]
            self._clean = [self._read(file)[0] for file in settings.clean]
            self.subject = self._subject()

    def _read(self, file: str) -> tuple[str, str]:
        with errors_from(file):
            return self._tree.read(file)

    def _checked(self, defect: Defect) -> Defect:
        name, text = self._read(defect.file)
        if not defect.lines or defect.lines[-1] > len(lines_of(text)):
            last = defect.last_line or defect.line
            raise InputError(f"{name}: it has no lines from {defect.line} to {last}")
        return msgspec.structs.replace(defect, file=name)

    def _subject(self) -> ReviewedCode:
        faulty = [defect.file for defect in self._defects]
        if both := set(faulty) & set(self._clean):
            raise InputError(f"{min(both)} is listed as clean, and has a defect")
        if not faulty and not self._clean:
            raise InputError("it names no file; add a [[defect]], or a list of clean files")
        if self._settings.diff:
            return ReviewedCode(self._tree, [], read_source(self._settings.diff))
        files = dict.fromkeys(faulty + self._clean)
        return ReviewedCode(self._tree, [self._tree.root / file for file in files])

    def score(self, review: Review, job: Job) -> Score:
        found = self._found(review.findings)
        outcomes = [
            DefectResult(defect, None, found[index].finding.claim)
            if index in found
            else self._miss(defect, review, job)
            for index, defect in enumerate(self._defects)
        ]
        false = [s.finding for s in review.findings if not any(self._defects_in(s))]
        removed = Counter[str](
            dropped.stage
            for dropped in review.latest_drops
            if not any(self._was_meant(defect, dropped) for defect in self._defects)
        )
        recall = len(found) / len(outcomes) if outcomes else None
        passed = (
            not review.failures
            and (recall is None or recall >= self._settings.min_recall)
            and len(false) <= self._settings.max_false_findings
        )
        on_clean = sum(finding.file in self._clean for finding in false)
        return Score(passed, recall, outcomes, false, on_clean, dict(removed), review.failures)

    def _defects_in(self, survivor: Survivor) -> list[Defect]:
        return [
            defect
            for defect in self._defects
            if defect.file == survivor.finding.file
            and set(defect.lines) & set(survivor.lines)
            and defect.is_worded_in(survivor.finding)
        ]

    def _found(self, findings: list[Survivor]) -> dict[int, Survivor]:
        """A finding counts for one defect, or quoting a whole file would find them all."""
        found: dict[int, Survivor] = {}
        for survivor in sorted(findings, key=lambda s: len(self._defects_in(s))):
            fitting = self._defects_in(survivor)
            free = [i for i, d in enumerate(self._defects) if d in fitting and i not in found]
            found |= dict.fromkeys(free[:1], survivor)
        return found

    def _miss(self, defect: Defect, review: Review, job: Job) -> DefectResult:
        drops = [dropped for dropped in review.latest_drops if self._was_meant(defect, dropped)]
        if drops:
            furthest = min(drops, key=lambda dropped: _LAST_STAGE_FIRST.index(dropped.stage))
            return DefectResult(defect, furthest.stage, furthest.reason)
        if not job.subject.covers(defect.file, defect.lines):
            return DefectResult(defect, "scope", OUT_OF_SCOPE)
        for key, request in job.requests.items():
            if key not in review.drafts and request.excerpt.file == defect.file:
                return DefectResult(defect, "failed draft", f"{request.label} has no draft")
        return DefectResult(defect, "drafter", "no draft has a finding about it")

    def _was_meant(self, defect: Defect, dropped: Dropped) -> bool:
        """Say whether a dropped finding was about this defect.

        A finding that the gate rejected has no confirmed place. So the line number that it claims
        is enough, and so is a quote that resembles one of the defect's lines.
        """
        finding = dropped.finding
        is_in_file = f"/{clean_name(finding.file)}".endswith(f"/{defect.file}")
        if not is_in_file or not defect.is_worded_in(finding):
            return False
        quoted, first = finding.quote.strip("\n").split("\n"), finding.line or 0
        if first and set(defect.lines) & set(range(first, first + len(quoted))):
            return True
        real = lines_of(self.subject.source(defect.file))[defect.line - 1 : defect.lines[-1]]
        return dropped.stage == "gate" and any(
            line.strip() and fuzz.ratio(line.strip(), quote.strip()) >= _MISQUOTE
            for line in real
            for quote in quoted
        )
