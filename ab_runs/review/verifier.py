"""Ask a second model to refute a finding. It may drop the finding, but cannot sign it off."""

import json
from contextlib import suppress
from typing import Literal, NamedTuple

from ...integrity.dialects.prompts import Prompt
from ...integrity.errors import Unreadable
from ...integrity.evidence.answers import json_values
from ...integrity.evidence.findings import Finding
from ...integrity.jsontext.values import as_object
from ..calls import schemas
from ..calls.client import Client
from ..prompts import fenced, prompt

CONTEXT_LINES = 40
_DETAILS = ("category", "severity", "reasoning")
_SCHEMA = schemas.record(refutation=schemas.text(240), verdict=schemas.choice("keep", "drop"))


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
) -> Opinion:
    """Raises `CallFailed`."""
    question = question_about(finding, source, conventions, diff)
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


def question_about(finding: Finding, source: str, conventions: str, diff: str) -> str:
    lines, line = source.removesuffix("\n").split("\n"), finding.line or 1
    first = max(min(line, len(lines)) - CONTEXT_LINES, 1)
    shown = lines[first - 1 : line + finding.quote.count("\n") + CONTEXT_LINES]
    said = {"line": finding.line, "quote": finding.quote, "claim": finding.claim}
    said |= {name: value for name in _DETAILS if (value := getattr(finding, name))}
    parts = [
        fenced("The project's conventions:", conventions) if conventions.strip() else "",
        fenced(f"{finding.file}, from line {first}:", "\n".join(shown)) if source else "",
        fenced(f"The change to {finding.file}:", diff) if diff else "",
        f"The finding:\n{json.dumps(said, ensure_ascii=False)}",
    ]
    return "\n\n".join(filter(None, parts))
