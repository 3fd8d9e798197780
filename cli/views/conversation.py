"""Print a conversation as a person would read it."""

from collections.abc import Iterator

from rich.text import Text

from ...proxy.diagnosis.conversation import Said, Step
from ...proxy.diagnosis.misquotes import events_of
from ...proxy.reporting.terminal import comparison_lines, printable, quote_event_lines
from .records import summary, summary_line


def step_json(step: Step) -> dict[str, object]:
    return summary(step.record) | {
        "request": [said._asdict() for said in step.request],
        "reply": [said._asdict() for said in step.reply],
        "findings": events_of(step.record),
    }


def step_lines(step: Step) -> Iterator[Text]:
    record = step.record
    yield Text.assemble(("── ", "dim"), summary_line(record))
    if record.lacks_its_bodies:
        yield Text("Its bodies were not stored.", "dim")
    for said in (*step.request, *step.reply):
        yield from _said_lines(said)
    for hop in record.hops:
        if hop.verdict.is_finding:
            yield from comparison_lines(hop.comparison, f"{hop.direction}, hop {hop.hop}: ")
    for event in events_of(record):
        yield from quote_event_lines(event, Text())
    yield Text()


def _said_lines(said: Said) -> Iterator[Text]:
    """Every line of a payload is indented, so that none can pass for a heading."""
    is_a_result = said.kind in ("tool result", "tool error")
    words = ["" if is_a_result else said.speaker, "" if said.kind == "text" else said.kind]
    yield Text.assemble(
        (" ".join(filter(None, words)), "bold"), printable(f" {said.name}".rstrip())
    )
    lines = said.text.replace("\r\n", "\n").rstrip("\n").split("\n") if said.text else []
    yield from (Text(printable(f"    {line}"), "dim" if is_a_result else "") for line in lines)
