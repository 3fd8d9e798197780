"""Keep a review's state and reports in its folder. What is unsigned or unreviewed is marked."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ...integrity.errors import InputError
from ...integrity.evidence.gate import CAVEAT
from ..atomic_files import indented_json, is_read_only, load_versioned, save_bytes, sole_use_of
from ..prompts import fenced
from ..report_formats import SarifNotice, escape, sarif, table, visible_lines
from ..shield import SavedStandIns, reworded
from ..source_tree import Sweep
from .format_one import convert
from .job import Job
from .state import VERSION, Review, Survivor

_FILES = ("review.json", "review.v1.json", "review.md", "review.sarif", "golden")
_WORDED_FIELDS = {"quote", "claim", "missing", "reasoning", "reason", "source_line", "refutation"}


class ReviewFolder:
    """One that is read-only shows what it holds, and nothing is saved there."""

    def __init__(self, path: Path, job: Job, sweeps: Sequence[Sweep]) -> None:
        self.path, self.is_read_only, self._sweeps = path, is_read_only(path), sweeps
        self._state, self._has_rules = path / "review.json", bool(job.shield.rules)
        self._stand_ins = SavedStandIns(job.shield, job.messages if self._has_rules else ())
        saved = _load(self._state) or Review(fingerprint="", findings=[], dropped=[], failures=[])
        if saved.has_rules and not self._has_rules:
            raise InputError(
                f"{path}: this review was run with rules; give --config, or change --out"
            )
        self.review = self._reworded(saved, self._stand_ins.restore)
        self.review.has_rules = self._has_rules
        original = path / "review.v1.json"
        if saved.version < VERSION and not self.is_read_only:
            save_bytes(original, self._state.read_bytes())
        convert(self.review, _load(self._state if saved.version < VERSION else original), job)

    def save(self) -> Review:
        hidden = self._reworded(self.review, self._stand_ins.hide)
        save_bytes(self._state, indented_json(hidden))
        return hidden

    def publish(self) -> None:
        if not self.is_read_only:
            _write_reports(self.save(), self._sweeps, self.path)

    def _reworded(self, review: Review, reword: Callable[[str], str]) -> Review:
        return reworded(review, _WORDED_FIELDS, reword) if self._has_rules else review


@contextmanager
def open_folder(path: Path, job: Job, sweeps: Sequence[Sweep] = ()) -> Iterator[ReviewFolder]:
    with nullcontext() if is_read_only(path) else sole_use_of(path, _FILES, "review"):
        yield ReviewFolder(path, job, sweeps)


def _load(path: Path) -> Review | None:
    return load_versioned(path.read_bytes(), Review, VERSION, path) if path.exists() else None


def _write_reports(review: Review, sweeps: Sequence[Sweep], folder: Path) -> None:
    standing = [survivor for survivor in review.findings if survivor.sign_off != "rejected"]
    results = [(s.finding, s.ruling, _properties(s)) for s in standing]
    gaps = list(_gaps(review))
    save_bytes(folder / "review.sarif", indented_json(sarif(results, gaps)))
    blocks = [
        "# Review",
        f"{tally(review)} {CAVEAT}",
        *(escape(sweep.sentence) for sweep in sweeps),
        *(f"**{gap.heading}:** {escape(gap.detail)}" for gap in gaps),
        *(block for survivor in standing for block in _finding(survivor)),
        *_tables(review),
    ]
    save_bytes(folder / "review.md", ("\n\n".join(filter(None, blocks)) + "\n").encode())


def tally(review: Review) -> str:
    states = [survivor.sign_off for survivor in review.findings]
    counts = [f"{states.count(state)} {state}" for state in ("accepted", "rejected", "unsigned")]
    sentences = [
        f"Findings: {', '.join(counts)}.",
        f"Dropped before sign-off: {len(review.latest_drops)}.",
        f"Signed earlier and set aside: {len(review.set_aside)}." * bool(review.set_aside),
        f"INCOMPLETE. Parts not reviewed: {len(review.failures)}." * bool(review.failures),
    ]
    return " ".join(filter(None, sentences))


def about(survivor: Survivor) -> str:
    finding = survivor.finding
    deleted = "; it quotes deleted lines" * survivor.quotes_deleted_lines
    return f"{finding.severity}, {finding.category}; verifier: {survivor.verification}{deleted}"


def _properties(survivor: Survivor) -> dict[str, str]:
    deleted = {"quote": "deleted"} if survivor.quotes_deleted_lines else {}
    return {"signOff": survivor.sign_off, "verifier": survivor.verification, **deleted}


def _gaps(review: Review) -> Iterator[SarifNotice]:
    yield from (SarifNotice("error", "Not reviewed", failure) for failure in review.failures)
    for survivor in review.findings:
        if (survivor.verification, survivor.sign_off) == ("unverified", "unsigned"):
            place = f"{survivor.finding.file}:{survivor.finding.line}"
            yield SarifNotice("warning", "Not verified", f"{place}: the verifier gave no verdict")
    yield from (SarifNotice("note", "Skipped", file) for file in review.skipped)


def _finding(survivor: Survivor) -> list[str]:
    finding = survivor.finding
    mark = "UNSIGNED" if survivor.sign_off == "unsigned" else "Accepted"
    return [
        f"## {mark}: {escape(finding.claim)}",
        escape(about(survivor)),
        fenced(escape(f"{finding.file}:{finding.line}"), visible_lines(finding.quote)),
        escape(finding.reasoning or ""),
    ]


def _tables(review: Review) -> Iterator[str]:
    rejected = [s.finding for s in review.findings if s.sign_off == "rejected"]
    latest = [[d.stage, d.reason, d.finding.file, d.finding.claim] for d in review.latest_drops]
    latest += [["sign-off", "a person rejected it", f.file, f.claim] for f in rejected]
    aside = [[s.sign_off, s.finding.file, s.finding.claim] for s in review.set_aside]
    earlier = [
        [(d.first_seen or "")[:10], d.stage, d.reason, d.finding.file, d.finding.claim]
        for d in review.dropped
        if d.earlier
    ]
    for title, columns, rows in (
        ("Dropped", ["Stage", "Reason", "File", "Claim"], latest),
        ("Signed, but gone or not under review", ["Sign-off", "File", "Claim"], aside),
        ("Dropped in earlier runs", ["First seen", "Stage", "Reason", "File", "Claim"], earlier),
    ):
        if rows:
            yield from (f"## {title}", table([columns, *rows]))
