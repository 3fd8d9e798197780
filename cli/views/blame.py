"""Print a blame, for people and for scripts."""

import shlex

from rich.text import Text

from ...integrity.evidence.causes import Cause
from ...proxy.config.locations import shown
from ...proxy.diagnosis.blame import Blame
from ...proxy.diagnosis.blame_report import note, sentence, stops
from ...proxy.reporting.terminal import make_console, printable
from .records import summary_line


def blame_json(blame: Blame) -> dict[str, object]:
    cause, where, _ = blame.origin
    return {
        "cause": cause,
        "exchange": blame.record and blame.record.id,
        "rule": where if cause is Cause.RULE else None,
        "hop": None if cause is Cause.RULE else where,
        "last_tap": blame.record and blame.record.last_tap,
        "newest_exchange": (last := blame.newest or blame.record) and last.id,
        "explanation": sentence(blame),
        "note": note(blame),
        "stops": [stop._asdict() for stop in stops(blame)],
    }


def print_blame(blame: Blame, store: str | None) -> None:
    console = make_console()
    if blame.record:
        console.print(summary_line(blame.record))
        if blame.newest:
            console.print(f"It first appeared there, and was still in {blame.newest.id[:8]}.")
        console.print()
    for place, has_quote, line, where in stops(blame):
        text = (
            (printable(line), "bold red" if has_quote else "") if line else ("(not there)", "dim")
        )
        mark = "▶" if has_quote else " "
        console.print(
            Text.assemble(f"  {place:17}{mark} ", text, (f"   {printable(where)}", "dim"))
        )
    cause = blame.origin.cause
    console.print(
        Text.assemble(
            ("\n" if blame.record else ""), (cause.value, "bold"), ": ", printable(sentence(blame))
        )
    )
    if more := note(blame):
        console.print(printable(more))
    if blame.record and cause is Cause.UPSTREAM and not blame.origin.from_history:
        words = ["--exchange", blame.record.id, "--quote", blame.quote.text]
        command = shlex.join(
            ["hopdiff", "ab", "init", *words, *(["--ledger", shown(store)] if store else [])]
        )
        console.print(f"To tell which, replay it down two paths:\n  {printable(command)}")
