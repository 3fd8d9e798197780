"""Print what was checked against a source tree: the gate's rulings, and sweeps."""

from collections.abc import Sequence

from rich.text import Text

from ...ab_runs.source_tree import Sweep
from ...integrity.evidence.findings import Finding
from ...integrity.evidence.gate import CAVEAT, Ruling
from ...integrity.redaction import without_secrets
from ...proxy.reporting.terminal import make_console, printable


def print_rulings(ruled: Sequence[tuple[Finding, Ruling]], outcome: str | None = None) -> None:
    """A free-form answer has an `outcome`, and only what it fabricates is rejected."""
    console = make_console()
    for finding, ruling in ruled:
        if ruling.accepted:
            place = printable(f"{ruling.file}:{ruling.line}: {ruling.reason}")
            console.print(Text.assemble(("accepted ", "green"), place))
            continue
        is_unsure = outcome and not ruling.fabricated
        mark = ("unsure   ", "yellow") if is_unsure else ("rejected ", "bold red")
        place = printable(f"{finding.file}:{finding.line or '?'}: {ruling.reason}")
        console.print(Text.assemble(mark, place))
        if finding.quote.strip():
            console.print(printable(f"  quoted        {without_secrets(finding.quote)[:300]}"))
        if ruling.source_line is not None:
            console.print(printable(f"  line {ruling.line:<9}{ruling.source_line}"))
    accepted = sum(ruling.accepted for _, ruling in ruled)
    verdict = f" Outcome: {outcome}." if outcome else ""
    console.print(f"{accepted} of {len(ruled)} accepted.{verdict} {CAVEAT}")


def print_sweeps(sweeps: Sequence[Sweep]) -> None:
    for sweep in sweeps:
        make_console().print(*map(printable, [sweep.sentence, *sweep.first_hits]), sep="\n  ")
