"""Print the results of the gate, a sweep and a citation check."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from ...integrity.evidence.citations import Citations
from ...integrity.evidence.findings import Finding
from ...integrity.evidence.gate import CAVEAT, Ruling
from ...integrity.redaction import without_secrets
from ...proxy.reporting.terminal import make_console, printable

if TYPE_CHECKING:
    from ...ab_runs.source_tree import Sweep


def _mark(passed: bool, yes: str, no: str) -> tuple[str, str]:
    return (f"{yes:{len(no)}} ", "green") if passed else (f"{no} ", "bold red")


def print_rulings(ruled: Sequence[tuple[Finding, Ruling]], outcome: str | None = None) -> None:
    """A free-form answer has an `outcome`, and only what it fabricates is rejected."""
    console = make_console()
    for finding, ruling in ruled:
        place = (
            f"{ruling.file}:{ruling.line}"
            if ruling.accepted
            else f"{finding.file}:{finding.line or '?'}"
        )
        is_unsure = outcome and not (ruling.accepted or ruling.fabricated)
        mark = (
            ("unsure   ", "yellow") if is_unsure else _mark(ruling.accepted, "accepted", "rejected")
        )
        console.print(Text.assemble(mark, printable(f"{place}: {ruling.reason}")))
        if not ruling.accepted and finding.quote.strip():
            console.print(printable(f"  quoted        {without_secrets(finding.quote)[:300]}"))
        if not ruling.accepted and ruling.source_line is not None:
            console.print(printable(f"  line {ruling.line:<9}{ruling.source_line}"))
    accepted = sum(ruling.accepted for _, ruling in ruled)
    verdict = f" Outcome: {outcome}." if outcome else ""
    console.print(f"{accepted} of {len(ruled)} accepted.{verdict} {CAVEAT}")


def print_sweeps(sweeps: Sequence["Sweep"]) -> None:
    for sweep in sweeps:
        make_console().print(*map(printable, [sweep.sentence, *sweep.first_hits]), sep="\n  ")


def print_citations(citations: Citations) -> None:
    console = make_console()
    for claim in citations.claims:
        mark = _mark(claim.supported, "supported", "unsupported")
        text = printable(f"[{claim.source}] {claim.score:.2f} {claim.text}")
        others = ", ".join(f"[{name}]" for name in claim.together_with)
        note = claim.reason or (others and f"together with {others}")
        console.print(Text.assemble(mark, text, (printable(f"  ({note})") if note else "", "dim")))
    if not citations.claims and not citations.passed:
        console.print("Nothing was checked: the answer has no citation in a style that is known.")
    supported = sum(claim.supported for claim in citations.claims)
    console.print(
        f"{supported} of {len(citations.claims)} claims supported, by their words alone."
        f" Sentences that cite nothing: {citations.uncited}."
    )
