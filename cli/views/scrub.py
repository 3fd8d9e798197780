"""Explain a dry run. The margin and the list below it say in words all that the colours say."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

import click
from rich.text import Text

from ...integrity.jsontext.unicode import well_formed
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.dry_run import DecidedText, DryRun
from ...integrity.scrubbing.text import find_matches, spans_around
from ...proxy.reporting.terminal import make_console, printable

_SPAN, _EDIT, _WITHHELD = "cyan", "reverse green", "reverse yellow"


def explain_run(run: DryRun, rules: Sequence[Rule]) -> None:
    console = make_console()
    legend = [("prose", ""), ("span", _SPAN), ("edit", _EDIT), ("withheld", _WITHHELD)]
    console.print(Text("  ").join(Text(*entry) for entry in legend))
    for decided in run.texts:
        if decided.is_prose or any(decided.decisions):
            console.print(f"\n{printable(decided.pointer)}".rstrip(" "), style="bold")
            console.print(Text("\n").join([*_lines(decided, rules), *_notes(decided)]))


def report_matches_in_code(run: DryRun) -> None:
    for decided in run.texts:
        for rule, start, _, _ in decided.decisions.sent_on:
            if rule.in_code != "keep":
                place = (
                    f"line {1 + decided.text.count(chr(10), 0, start)} {decided.pointer}".strip()
                )
                action = "refused" if rule.forbids else "sent on"
                note = f'rule.in_code: "{rule.name}" matches at {place}, which would be {action}'
                click.echo(printable(note), err=True)


def _lines(decided: DecidedText, rules: Sequence[Rule]) -> Iterator[Text]:
    text, (edits, withheld) = well_formed(decided.text), decided.decisions
    spans = spans_around(text, find_matches(text, rules)) if decided.is_prose else []
    # Each character is replaced by exactly one, so that offsets hold.
    shown = Text("".join(c if c.isprintable() or c in "\n\t" else " " for c in text))
    for start, end, _ in spans:
        shown.stylize(_SPAN, start, end)
    for _, start, end, _ in edits:
        shown.stylize(_EDIT, start, end)
    for _, start, end, _ in withheld:
        shown.stylize(_WITHHELD, start, end)
    lines = shown.split("\n")
    starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
    layers: list[dict[str, None]] = [{} for _ in starts]
    for start, end, layer in spans:
        for index in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1)):
            layers[index][layer] = None
    for number, (line, names) in enumerate(zip(lines, layers, strict=False), start=1):
        yield Text.assemble((f"{number:4} {', '.join(names):14} │ ", "dim"), line)


def _notes(decided: DecidedText) -> Iterator[Text]:
    edits, withheld = decided.decisions
    notes = [(e.char_start, "edit", _EDIT, f"{e.rule} → {e.replacement!r}") for e in edits]
    notes += [(w.char_start, "withheld", _WITHHELD, f"{w.rule.name}: {w.reason}") for w in withheld]
    line, cursor = 1, 0
    for start, word, style, detail in sorted(notes):
        line, cursor = line + decided.text.count("\n", cursor, start), start
        column = start - decided.text.rfind("\n", 0, start)
        yield Text.assemble(f"{line:4}:{column:<4} ", (word, style), f" {printable(detail)}")
