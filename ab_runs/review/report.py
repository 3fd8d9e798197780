"""Write a review as Markdown and SARIF. What is unsigned or was not reviewed is marked."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...integrity.evidence.gate import CAVEAT
from ..atomic_files import indented_json, save_bytes
from ..prompts import fenced
from ..reports.markdown import escape, table
from ..sarif import SarifNotice, sarif
from ..source_tree import Sweep
from .state import Review, Survivor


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
