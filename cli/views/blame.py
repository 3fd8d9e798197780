"""Print a blame, for people and for scripts."""

from rich.text import Text

from ...integrity.evidence.causes import Cause, Origin
from ...proxy.diagnosis.blame_report import explanation, nearest, note, sentence, stops
from ...proxy.diagnosis.blame_search import Appearance, Blame
from ...proxy.reporting.terminal import make_console, printable
from ...proxy.times import local_time
from .records import command, conversation_name, summary_line


def blame_json(blame: Blame) -> dict[str, object]:
    return _appearance_json(blame.first) | {
        "newest_exchange": blame.newest and blame.newest.id,
        "explanation": sentence(blame),
        "note": note(blame),
        "stops": [stop._asdict() for stop in stops(blame)],
        "others": [_appearance_json(other) for other in blame.others],
        "has_more": blame.has_more,
        "nearest": nearest(blame),
    }


def _appearance_json(found: Appearance | None) -> dict[str, object]:
    origin = found.origin if found else Origin(Cause.NOT_FOUND)
    return {
        "cause": origin.cause,
        "exchange": found and found.record.id,
        "conversation": found and found.record.conversation,
        "rule": origin.where if origin.cause is Cause.RULE else None,
        "hop": None if origin.cause is Cause.RULE else origin.where,
        "last_tap": found and found.record.last_tap,
        "explanation": found and explanation(found),
    }


def print_blame(blame: Blame, store: str | None) -> None:
    console, record = make_console(), blame.first.record if blame.first else None
    if record:
        console.print(summary_line(record))
        if blame.newest and blame.newest.id != record.id:
            console.print(f"It first appeared there, and last in {blame.newest.id[:8]}.")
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
    gap = "\n" if record else ""
    console.print(Text.assemble(gap, (cause.value, "bold"), ": ", printable(sentence(blame))))
    if more := note(blame):
        console.print(printable(more))
    if record and cause is Cause.UPSTREAM and not blame.origin.from_history:
        replay = command(store, "ab", "init", "--exchange", record.id, "--quote", blame.quote.bare)
        console.print(f"To tell which, replay it down two paths:\n  {replay}")
    elif record and blame.origin.where == "gateway" and cause is not Cause.RULE:
        export = command(store, "export", record.id[:8], "--out", "proof")
        console.print(f"To write the proof, for whoever runs the gateway:\n  {export}")
    if lines := nearest(blame):
        console.print("\nThe nearest lines:", *(f"  {printable(line)}" for line in lines), sep="\n")
    if blame.others:
        console.print("\nIn other conversations:", *map(_other_line, blame.others), sep="\n")
    if blame.has_more:
        console.print("There may be more. To narrow it down, give --since or --conversation.")


def _other_line(other: Appearance) -> Text:
    record, (cause, where, *_) = other.record, other.origin
    return Text.assemble(
        (f"  {local_time(record.time)} ", "dim"),
        printable(f"{record.id[:8]} "),
        (cause.value, "bold"),
        printable(f" ({where})" if where else ""),
        (printable(f"  in {conversation_name(record)}"), "dim"),
    )
