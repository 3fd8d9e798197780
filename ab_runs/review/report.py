"""Write a review as Markdown and SARIF. What no person has signed is marked."""

from collections.abc import Sequence
from pathlib import Path

from ...integrity.evidence.gate import CAVEAT
from ..atomic_files import save_bytes, save_json
from ..prompts import fenced
from ..reports.markdown import escape, table
from ..sarif import sarif
from ..source_tree import Sweep
from .state import Review


def write_reports(review: Review, sweeps: Sequence[Sweep], folder: Path) -> None:
    standing = [survivor for survivor in review.findings if survivor.sign_off != "rejected"]
    results = [
        (s.finding, s.ruling, {"signOff": s.sign_off, "verifier": s.verification}) for s in standing
    ]
    save_json(folder / "review.sarif", sarif(results))
    blocks = ["# Review", f"{tally(review)} {CAVEAT}", *(escape(s.sentence) for s in sweeps)]
    blocks += [f"**Not reviewed:** {escape(failure)}" for failure in review.failures]
    for survivor in standing:
        finding = survivor.finding
        mark = "UNSIGNED" if survivor.sign_off == "unsigned" else "Accepted"
        blocks += [
            f"## {mark}: {escape(finding.claim)}",
            f"{finding.severity}, {finding.category}; verifier: {survivor.verification}",
            fenced(escape(f"{finding.file}:{finding.line}"), finding.quote),
            escape(finding.reasoning or ""),
        ]
    dropped = [(d.stage, d.reason, d.finding) for d in review.dropped]
    dropped_by_hand = [s.finding for s in review.findings if s.sign_off == "rejected"]
    rows = [[stage, reason, f.file, f.claim] for stage, reason, f in dropped]
    rows += [["sign-off", "a person rejected it", f.file, f.claim] for f in dropped_by_hand]
    if rows:
        blocks += ["## Dropped", table([["Stage", "Reason", "File", "Claim"], *rows])]
    save_bytes(folder / "review.md", ("\n\n".join(filter(None, blocks)) + "\n").encode())


def tally(review: Review) -> str:
    states = [survivor.sign_off for survivor in review.findings]
    counts = [f"{states.count(state)} {state}" for state in ("accepted", "rejected", "unsigned")]
    return f"Findings: {', '.join(counts)}. Dropped before sign-off: {len(review.dropped)}."
