"""Print events and changes as a person reads them.

Payload text is never markup or a control code.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

import msgspec
from rich.console import Console
from rich.text import Text

from ...integrity.diff.words import word_diff
from ...integrity.verdicts import Comparison

VERDICT_STYLES = {
    "identical": "green",
    "equivalent": "green",
    "scrubbed": "cyan",
    "altered": "yellow",
    "unverified": "yellow",
    "corrupted": "bold red",
}
_LEVEL_STYLES = {"info": "bold", "warning": "bold yellow", "error": "bold red"}
# These are control codes, line separators, lone surrogates, and marks that reverse text.
_UNPRINTABLE = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def make_console(stream: TextIO | None = None) -> Console:
    return Console(file=stream, markup=False, emoji=False, highlight=False, soft_wrap=True)


def change_lines(change: Mapping[str, Any]) -> Iterator[Text]:
    """Show one change, in its JSON form, as a heading and a coloured word diff."""
    line = f", line {change['line']}" if change["line"] else ""
    place = f" at {printable(change['pointer'][:200])}{line}" if change["pointer"] else ""
    yield Text.assemble("  ", (printable(change["kind"]), "bold"), place)
    sides = word_diff(change["before"] or "", change["after"] or "")
    for key, sign, colour, runs in zip(
        ("before", "after"), "-+", ("red", "green"), sides, strict=True
    ):
        if change[key] is not None:
            words = (
                (printable(run), f"reverse {colour}" if differs else "") for run, differs in runs
            )
            yield Text.assemble((f"    {sign} ", colour), *words)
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


def counts_line(counts: Mapping[str, int]) -> str:
    """`counts` has a number of matches for each rule."""
    return ", ".join(
        f'{count:,} {"match" if count == 1 else "matches"} of "{rule}"'
        for rule, count in counts.items()
    )


def sighting_line(rule: str, matches: int, line: int, pointer: str, source: str | None) -> str:
    at = "at" if matches == 1 else "the first at"
    place = f"{source} ({pointer})" if source else pointer
    return f"{counts_line({rule: matches})}, {at} line {line:,} of {place}"


class EventPrinter:
    def __init__(self, stream: TextIO | None) -> None:
        self._console = make_console(stream)

    def __call__(self, event: Mapping[str, Any]) -> None:
        if lines := list(_event_lines(event)):
            self._console.print(Text("\n").join(lines))


def _event_lines(event: Mapping[str, Any]) -> Iterator[Text]:
    name, style = event["event"], _LEVEL_STYLES[event["level"]]
    stamp = (f"{event['time'][11:19]} {event.get('exchange', '')[:8]}".rstrip() + " ", "dim")
    if name == "exchange":
        yield Text.assemble(stamp, *_summary(event))
    elif name == "route":
        yield Text(f"\n{event['prefix']} → {event['upstream']}", "bold")
        yield from (Text(f"  export {setting}") for setting in event["settings"])
        if "gateway" in event:
            yield Text(f"  through {event['gateway']}, which must send on to {event['returns_to']}")
    elif name.startswith("integrity."):
        if event["level"] != "info":
            reason = f": {printable(event['reason'])}" if "reason" in event else ""
            yield Text.assemble(
                stamp, (name, style), f" {event['direction']}, hop {event['hop']}{reason}"
            )
            for change in event["changes"]:
                yield from change_lines(change)
            if event.get("omitted"):
                yield Text(f"  and {event['omitted']:,} more", "dim")
    elif name == "rule.in_code":
        found = sighting_line(
            event["rule"], event["matches"], event["line"], event["pointer"], event["source"]
        )
        yield Text.assemble(stamp, (name, style), printable(f" {event['action']}: {found}"))
    elif name.startswith(("quote.", "path.")):
        yield from quote_event_lines(event, Text.assemble(stamp))
    elif "exchange" not in event and event["level"] == "info":
        yield Text(printable(event["message"]))
        yield from (Text(f"  export {setting}") for setting in event.get("settings", ()))
    else:
        shown = {
            k: v
            for k, v in event.items()
            if k not in ("event", "level", "time", "exchange", "conversation", "message")
        }
        details = " ".join(f"{key}={value}" for key, value in shown.items())
        text = f" {event['message']}" if "message" in event else ""
        yield Text.assemble(
            stamp, (name, style), printable(text), (printable(f" {details}"), "dim")
        )


def quote_event_lines(event: Mapping[str, Any], stamp: Text) -> Iterator[Text]:
    path = f" {event['route']}, {event['model'] or 'any model'}:" if "route" in event else ""
    name = (event["event"], _LEVEL_STYLES[event["level"]])
    yield Text.assemble(stamp, name, printable(f"{path} {event['message']}"))
    for example in event.get("examples", [event]):
        label = "nearest" if "nearest" in example else "sent"
        yield from _two_lines(label, example[label], example["quote"])
    if "command" in event:
        yield Text(f"  To check it: {printable(event['command'])}")


def _two_lines(label: str, sent: str | None, quote: str | None) -> Iterator[Text]:
    sides = word_diff(*((text or "").replace("\n", " ⏎ ") for text in (sent, quote)))
    for name, text, colour, runs in zip(
        (label, "quoted"), (sent, quote), ("green", "red"), sides, strict=True
    ):
        if text is not None:
            words = ((printable(run), f"reverse {colour}" if new else "") for run, new in runs)
            yield Text.assemble((f"    {name:8}", "dim"), *words)


def _summary(event: Mapping[str, Any]) -> list[str | tuple[str, str]]:
    counts = [(event["edits"], "edited"), (sum(event["restored"].values()), "restored")]
    counts.append((event["repeats"], "seen before"))
    notes = [f"{event['ms']:,.0f} ms", *(f"{count} {what}" for count, what in counts if count)]
    if event["sent_on"]:
        notes.append(f"sent on: {counts_line(event['sent_on'])}")
    if event["client_left"]:
        notes.append("client left")
    return [
        (f"{event['verdict']:<10}", VERDICT_STYLES[event["verdict"]]),
        printable(f" {event['status'] or '---'} {event['method']} {event['path'][:200]}"),
        (printable(f"  {', '.join(notes)}"), "dim"),
    ]
