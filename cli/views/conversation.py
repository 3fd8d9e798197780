"""Print a conversation as a person would read it."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from ...proxy.config.settings import MISQUOTES
from ...proxy.diagnosis.conversation import Step
from ...proxy.diagnosis.said import Said
from ...proxy.reporting.terminal import alert_lines, comparison_lines, printable
from .advice import advice
from .records import other_alerts, summary, summary_line


def step_json(step: Step) -> dict[str, object]:
    return summary(step.record) | {
        "request": list(map(_said_json, step.request)),
        "reply": list(map(_said_json, step.reply)),
        "continues": step.continues,
        "revisions": [
            {"before": before and _said_json(before), "after": after and _said_json(after)}
            for before, after in step.revisions
        ],
        "alerts": step.record.events,
        "findings": [one for one in other_alerts(step.record) if one["event"] in MISQUOTES],
    }


def revisions_line(step: Step) -> str:
    counts = Counter(revision.description for revision in step.revisions)
    return ", ".join(what if n == 1 else f"{what} ({n:,} times)" for what, n in counts.items())


def step_lines(step: Step) -> Iterator[Text]:
    record = step.record
    yield Text.assemble(("── ", "dim"), summary_line(record))
    yield from (Text(printable(sentence), "dim") for sentence in advice(record))
    if step.revisions:
        yield Text(printable(f"The history changed: {revisions_line(step)}."), "yellow")
    revised = [after for _, after in step.revisions if after]
    for said in (*revised, *step.request, *step.reply):
        yield from _said_lines(said)
    for hop in record.hops:
        if hop.verdict.is_finding:
            yield from comparison_lines(hop.comparison, f"{hop.direction}, hop {hop.hop}: ")
    for alert in other_alerts(record):
        yield from alert_lines(alert, Text())
    yield Text()


def _said_json(said: Said) -> dict[str, str]:
    return {"speaker": said.speaker, "kind": said.kind, "text": said.text, "name": said.name}


def _said_lines(said: Said) -> Iterator[Text]:
    """Every line of a payload is indented, so that none can pass for a heading."""
    is_a_result = said.kind in ("tool result", "tool error")
    yield Text.assemble((said.label, "bold"), printable(f" {said.name}".rstrip()))
    lines = said.text.replace("\r\n", "\n").rstrip("\n").split("\n") if said.text else []
    yield from (Text(printable(f"    {line}"), "dim" if is_a_result else "") for line in lines)
