"""Print events and changes for a person. Payload text is never markup or a control code."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TextIO

import msgspec
from rich.console import Console
from rich.text import Text

from ...integrity.verdicts import Comparison
from ..vocabulary import LogEvent
from ..wording import details_of, path_of, quotes_of, values_line

VERDICT_STYLES = {
    "identical": "green",
    "equivalent": "green",
    "scrubbed": "cyan",
    "altered": "yellow",
    "unverified": "yellow",
    "corrupted": "bold red",
}
LEVEL_STYLES = {"info": "bold", "warning": "bold yellow", "error": "bold red"}
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z])")
# These are control codes, line separators, lone surrogates, and marks that turn or hide text.
# The two joiners stay, because emoji and some scripts are spelled with them.
_UNPRINTABLE = re.compile(
    "[\0-\x08\n-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ud800-\udfff\ufeff]"
)


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def make_console(stream: TextIO | None = None) -> Console:
    return Console(file=stream, markup=False, emoji=False, highlight=False, soft_wrap=True)


def change_lines(change: Mapping[str, Any]) -> Iterator[Text]:
    """Show one change, in its JSON form, as a heading and a coloured word diff."""
    line = f", line {change['line']}" if change["line"] else ""
    place = f" at {printable(change['pointer'][:200])}{line}" if change["pointer"] else ""
    yield Text.assemble("  ", (printable(change["kind"]), "bold"), place)
    signs = ("    - ", "red"), ("    + ", "green")
    yield from _marked_pair(signs, (change["before"], change["after"]), ("red", "green"))
    if change.get("allow"):
        yield Text(f"    if expected, allow {printable(change['allow'])}", "dim")


def comparison_lines(comparison: Comparison, heading: str = "") -> Iterator[Text]:
    verdict = (comparison.verdict.value, VERDICT_STYLES[comparison.verdict])
    reason = f": {printable(comparison.reason)}" if comparison.reason else ""
    yield Text.assemble(heading, verdict, reason)
    if comparison.models and len(set(comparison.models) - {""}) > 1:
        yield Text(printable("  model {} → {}".format(*comparison.models)), "dim")
    for change in comparison.changes:
        yield from change_lines(msgspec.structs.asdict(change))
    if comparison.omitted:
        yield Text(f"  and {comparison.omitted:,} more", "dim")


class EventPrinter:
    def __init__(self, stream: TextIO | None) -> None:
        self._console = make_console(stream)

    def __call__(self, event: LogEvent) -> None:
        if lines := list(_event_lines(event)):
            self._console.print(Text("\n").join(lines))


def _event_lines(event: LogEvent) -> Iterator[Text]:
    name = event["event"]
    stamp = (f"{event['time'][11:19]} {event.get('exchange', '')[:8]}".rstrip() + " ", "dim")
    if name == "exchange":
        yield Text.assemble(stamp, *_summary(event))
    elif name == "route":
        yield Text(f"\n{event['prefix']} → {event['upstream']}", "bold")
        yield from (Text(f"  export {setting}") for setting in event["settings"])
        if "gateway" in event:
            yield Text(f"  through {event['gateway']}, which must send on to {event['returns_to']}")
    elif event["level"] != "info":
        yield from alert_lines(event, Text.assemble(stamp))
    elif "exchange" not in event:
        yield Text(printable(event["message"]))
        yield from (Text(f"  export {setting}") for setting in event.get("settings", ()))


def alert_lines(alert: LogEvent, stamp: Text) -> Iterator[Text]:
    """Show any warning or error: its message, and whichever of the usual kinds of proof it has."""
    name = (printable(alert["event"]), LEVEL_STYLES[alert["level"]])
    where = f" {path}:" if (path := path_of(alert)) else ""
    details = (printable("".join(f" {one}" for one in details_of(alert))), "dim")
    first, *others = map(printable, _BETWEEN_SENTENCES.split(alert.get("message", "")))
    lines = [Text.assemble(stamp, name, f"{printable(where)} {first}")]
    lines += (Text(f"  {sentence}") for sentence in others)
    lines[-1].append(*details)
    yield from lines
    if alert.get("excerpt"):
        yield Text.assemble(("    excerpt ", "dim"), printable(alert["excerpt"]))
    for change in alert.get("changes", ()):
        yield from change_lines(change)
    if alert.get("omitted"):
        yield Text(f"  and {alert['omitted']:,} more", "dim")
    for label, sent, quote in quotes_of(alert):
        names = (f"    {label:8}", "dim"), ("    quoted  ", "dim")
        texts = [text and text.replace("\n", " ⏎ ") for text in (sent, quote)]
        yield from _marked_pair(names, texts, ("green", "red"))
    if alert.get("command"):
        yield Text(f"  To check: {printable(alert['command'])}")


def _marked_pair(
    leads: Sequence[tuple[str, str]], texts: Sequence[str | None], colours: Sequence[str]
) -> Iterator[Text]:
    """Show two texts, each after its styled lead, with the words in which they differ marked."""
    from ...integrity.diff.alignment import word_diff  # Its library is slow to import.

    sides = word_diff(*(text or "" for text in texts))
    for lead, text, colour, runs in zip(leads, texts, colours, sides, strict=True):
        if text is not None:
            words = ((printable(run), f"reverse {colour}" if new else "") for run, new in runs)
            yield Text.assemble(lead, *words)


def _summary(event: Mapping[str, Any]) -> list[str | tuple[str, str]]:
    counts = [(event["edits"], "edited"), (sum(event["restored"].values()), "restored")]
    counts.append((event["repeats"], "seen before"))
    notes = [f"{event['ms']:,.0f} ms", *(f"{count} {what}" for count, what in counts if count)]
    if event["sent_on"]:
        notes.append(f"sent on: {values_line(event['values_sent_on'])}")
    if event["client_left"]:
        notes.append("client left")
    return [
        (f"{event['verdict']:<10}", VERDICT_STYLES[event["verdict"]]),
        printable(f" {event['status'] or '---'} {event['method']} {event['path'][:200]}"),
        (printable(f"  {', '.join(notes)}"), "dim"),
    ]
