"""Keep a review's state and reports in its folder. What is unsigned or unreviewed is marked."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from ...integrity.errors import InputError
from ...integrity.evidence.gate import CAVEAT
from ..atomic_files import indented_json, load_versioned, make_private_folder, save_bytes
from ..prompts import fenced
from ..report_formats import SarifNotice, escape, sarif, table
from ..source_tree import Sweep
from .hiding import SavedStandIns
from .job import DraftRequest, Job
from .reviewed_code import Excerpt
from .state import VERSION, Draft, Review, SavedOpinion, Survivor

_FILES = (".lock", "review.json", "review.v1.json", "review.md", "review.sarif", "golden")


class ReviewFolder:
    def __init__(self, path: Path, job: Job, sweeps: Sequence[Sweep]) -> None:
        self.path, self._sweeps, self._hider = path, sweeps, SavedStandIns(job)
        self._state, self._original = path / "review.json", path / "review.v1.json"
        saved = _load(self._state) or Review(fingerprint="", findings=[], dropped=[], failures=[])
        if saved.has_rules and not job.shield.rules:
            raise InputError(
                f"{path}: this review was run with rules; give --config, or change --out"
            )
        self.review = self._hider.restored(saved)
        self.review.has_rules = bool(job.shield.rules)
        if self.review.version < VERSION:
            # Keep the format 1 file. Its answers can be reused only by a run with the same
            # settings, and that may be a later run than this one.
            save_bytes(self._original, self._state.read_bytes())
            self.review.version = VERSION

    @property
    def format_one(self) -> Review | None:
        return _load(self._original)

    def save(self) -> None:
        save_bytes(self._state, indented_json(self._hider.hidden(self.review)))

    def publish(self) -> None:
        self.save()
        write_reports(self._hider.hidden(self.review), self._sweeps, self.path)


@contextmanager
def open_folder(path: Path, job: Job, sweeps: Sequence[Sweep] = ()) -> Iterator[ReviewFolder]:
    """SQLite's lock works on every system, and ends with the process however that ends."""
    make_private_folder(path, _FILES)
    (path / ".lock").touch(mode=0o600)
    with closing(sqlite3.connect(path / ".lock", timeout=0)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error:
            raise InputError(f"{path}: another review is using it; wait, or change --out") from None
        yield ReviewFolder(path, job, sweeps)


def _load(path: Path) -> Review | None:
    return load_versioned(path.read_bytes(), Review, VERSION, path) if path.exists() else None


def write_reports(review: Review, sweeps: Sequence[Sweep], folder: Path) -> None:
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
        fenced(escape(f"{finding.file}:{finding.line}"), finding.quote),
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


def adopt_answers(review: Review, older: Review, job: Job) -> None:
    if older.fingerprint != _fingerprint(job):
        return
    drafts = {
        key: Draft()
        for key, request in job.requests.items()
        if _was_shown(request.excerpt)
        and not any(failure.startswith(f"{request.label}: ") for failure in older.failures)
    }
    if not drafts:
        return

    def draft_of(file: str, line: int | None, lens: str | None) -> Draft:
        return drafts[max(drafts, key=lambda key: _fit(job.requests[key], file, line or 1, lens))]

    for survivor in older.findings:
        finding = survivor.finding
        home = draft_of(finding.file, finding.line, finding.category)
        home.passed.append(Survivor(finding, survivor.ruling))
        if survivor.verification != "not asked":
            review.verdicts.setdefault(
                job.verdict_key(survivor), SavedOpinion(survivor.verification)
            )
    for dropped in older.dropped:
        finding = dropped.finding
        draft_of(finding.file, finding.line, finding.category).dropped.append(dropped)
    review.drafts = drafts | review.drafts


def _was_shown(excerpt: Excerpt) -> bool:
    """Format 1 passed over a file that a diff deleted or emptied."""
    return bool(excerpt.text.strip() or not excerpt.rows)


def _fit(
    request: DraftRequest, file: str, line: int, lens: str | None
) -> tuple[bool, bool, bool, int]:
    first_line = request.excerpt.first_line
    return request.excerpt.file == file, request.lens == lens, first_line <= line, first_line


def _fingerprint(job: Job) -> str:
    """Format 1 hashed the `repr` of its classes, so this spells them as they were then."""
    target = job.target
    spelled_target = (
        f"Target(base_url={target.base_url!r}, model={target.model!r}, api={target.api!r},"
        f" api_key_env={target.api_key_env!r}, sampling={dict(target.sampling)!r},"
        f" stream={target.stream!r}, schema={target.schema!r})"
    )
    excerpts = ", ".join(
        f"Excerpt(file={e.file!r}, first_line={e.first_line}, text={e.text!r}, scope={e.scope!r})"
        for e in job.subject.excerpts
        if _was_shown(e)
    )
    spelled = (
        f"Job(target={spelled_target}, excerpts=[{excerpts}], lenses={job.lenses!r},"
        f" match={job.match!r}, verifier_model={job.verifier_model!r},"
        f" conventions={job.conventions!r})"
    )
    return hashlib.sha256(spelled.encode()).hexdigest()
