"""Explain a dry run. The margin and the list below it say in words all that the colours say."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from rich.text import Text

from ...integrity.jsontext.values import well_formed
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.decisions import SentOn, find_matches, spans_around
from ...integrity.scrubbing.dry_run import DecidedText, DryRun
from ...proxy.reporting.terminal import make_console, printable
from .streams import say

_SPAN, _EDIT, _SENT_ON = "cyan", "reverse green", "reverse yellow"


def explain_run(run: DryRun, rules: Sequence[Rule]) -> None:
    console, gap = make_console(), ""
    if console.color_system and not console.no_color:
        key = [("prose", ""), ("span", _SPAN), ("edit", _EDIT), ("sent on", _SENT_ON)]
        console.print(Text("  ").join(Text(*entry) for entry in key))
        gap = "\n"
    for decided in run.texts:
        if decided.is_prose or any(decided.decisions):
            if heading := gap + printable(decided.pointer):
                console.print(heading, style="bold")
            gap = "\n"
            console.print(Text("\n").join([*_lines(decided, rules), *_notes(decided)]))


def report_matches_in_code(run: DryRun) -> None:
    for decided in run.texts:
        for (rule, start, _, _), action in _in_code(decided):
            if rule.in_code != "keep" or action == "refused":
                line = 1 + decided.text.count("\n", 0, start)
                place = f"line {line} {decided.pointer}".strip()
                note = f'rule.in_code: "{rule.name}" matches at {place}, which would be {action}'
                say(note, err=True)


def _in_code(decided: DecidedText) -> list[tuple[SentOn, str]]:
    """Return each match that is not replaced, with what would become of it."""
    _, left, omitted, _ = decided.decisions
    refused = set(decided.refused)
    actions = [(match, "refused" if match in refused else "sent on") for match in left]
    return actions + [(match, "omitted") for match in omitted]


def _lines(decided: DecidedText, rules: Sequence[Rule]) -> Iterator[Text]:
    text, (edits, sent_on, _, _) = well_formed(decided.text), decided.decisions
    spans = spans_around(text, find_matches(text, rules)) if decided.is_prose else []
    # Each character is replaced by exactly one, so that offsets hold.
    shown = Text("".join(c if c.isprintable() or c in "\n\t" else " " for c in text))
    for start, end, _ in spans:
        shown.stylize(_SPAN, start, end)
    for _, start, end, _ in edits:
        shown.stylize(_EDIT, start, end)
    for _, start, end, _ in sent_on:
        shown.stylize(_SENT_ON, start, end)
    lines = shown.split("\n")
    starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
    layers: list[dict[str, None]] = [{} for _ in starts]
    for start, end, layer in spans:
        for index in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1)):
            layers[index][layer] = None
    for number, (line, names) in enumerate(zip(lines, layers, strict=False), start=1):
        yield Text.assemble((f"{number:4} {', '.join(names):14} │ ", "dim"), line)


def _notes(decided: DecidedText) -> Iterator[Text]:
    edits = decided.decisions.edits
    notes = [(e.char_start, "edit", _EDIT, f"{e.rule} → {e.replacement!r}") for e in edits]
    notes += [
        (match.char_start, action, _SENT_ON, f"{match.rule.name}: {match.reason}")
        for match, action in _in_code(decided)
    ]
    line, cursor = 1, 0
    for start, word, style, detail in sorted(notes):
        line, cursor = line + decided.text.count("\n", cursor, start), start
        column = start - decided.text.rfind("\n", 0, start)
        yield Text.assemble(f"{line:4}:{column:<4} ", (word, style), f" {printable(detail)}")
