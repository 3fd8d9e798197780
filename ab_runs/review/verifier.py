"""Ask a second model to refute a finding. It may drop the finding, but cannot sign it off."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from ...integrity.dialects.prompts import Prompt
from ...integrity.edits import apply_edits
from ...integrity.errors import Unreadable
from ...integrity.evidence.answers import json_values
from ...integrity.evidence.findings import Finding
from ...integrity.jsontext.values import as_object
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.text import find_matches, replaced
from ..calls.client import Client
from ..calls.schemas import choice_schema, record_schema, text_schema
from ..calls.shield import knowing_values
from ..prompts import decisions_on, presented, presented_change, prompt

CONTEXT_LINES = 40
_DETAILS = ("category", "severity", "reasoning")
_SCHEMA = record_schema(refutation=text_schema(240), verdict=choice_schema("keep", "drop"))


class Opinion(NamedTuple):
    verdict: Literal["keep", "drop"] | None
    """This is None if the verifier's answer cannot be read."""

    refutation: str
    model: str | None


async def verify(
    client: Client,
    finding: Finding,
    source: str,
    conventions: str,
    instructions: str | None = None,
    *,
    diff: str = "",
    rules: Sequence[Rule] = (),
) -> Opinion:
    """Raises `CallFailed`."""
    question = question_about(finding, source, conventions, diff, rules)
    answer = await client.ask(
        Prompt([question], instructions or prompt("verifier"), schema=_SCHEMA)
    )
    with suppress(Unreadable):
        for fields in map(as_object, json_values("" if answer.truncated else answer.text)):
            verdict = str(fields.get("verdict")).strip().lower()
            refutation = client.target.conceal(str(fields.get("refutation") or "")).strip()
            if verdict == "keep":
                return Opinion("keep", refutation, answer.model)
            if verdict == "drop" and refutation:
                return Opinion("drop", refutation, answer.model)
    return Opinion(None, "", answer.model)


def shown_conventions(conventions: str, rules: Sequence[Rule]) -> str:
    heading = "The project's conventions:"
    return presented(heading, "conventions.md", conventions, rules) if conventions.strip() else ""


def question_about(
    finding: Finding, source: str, conventions: str, diff: str, rules: Sequence[Rule]
) -> str:
    lines, line = source.removesuffix("\n").split("\n"), finding.line or 1
    first = max(min(line, len(lines)) - CONTEXT_LINES, 1)
    shown = lines[first - 1 : line + finding.quote.count("\n") + CONTEXT_LINES]
    said = {"line": finding.line, "quote": finding.quote, "claim": finding.claim}
    said |= {name: value for name in _DETAILS if (value := getattr(finding, name))}
    file, above = finding.file, lines[: first - 1]
    heading = f"{file}, from line {first}:"
    parts = [
        shown_conventions(conventions, rules),
        presented(heading, file, "\n".join(shown), rules, above=above) if source else "",
        presented_change(file, diff, rules) if diff else "",
    ]
    about = "\n\n".join(filter(None, parts))
    if rules:
        sent_on = {about[m.char_start : m.char_end] for m in decisions_on(about, rules).sent_on}
        known = knowing_values(rules, [source, diff, conventions])
        said |= {k: _scrubbed(v, known, sent_on) for k, v in said.items() if isinstance(v, str)}
    return f"{about}\n\nThe finding:\n{json.dumps(said, ensure_ascii=False)}".lstrip("\n")


def _scrubbed(text: str, rules: Sequence[Rule], sent_on: set[str]) -> str:
    """A finding has its values back, and as JSON it is code, in which the proxy would leave them.

    Only a value that the verifier reads in the source anyway may stay.
    """
    matches = find_matches(text, rules)
    private = (match for match in matches if text[match.char_start : match.char_end] not in sent_on)
    return apply_edits(text, replaced(text, private).edits)
