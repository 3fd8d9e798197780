"""A second model argues that a finding is false. It can drop one; it can never pass one."""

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

_CONTEXT_LINES = 40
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
    conventions: str = "",
    instructions: str | None = None,
) -> Opinion:
    """Raises `CallFailed`."""
    lines, line = source.removesuffix("\n").split("\n"), finding.line or 1
    first = max(min(line, len(lines)) - _CONTEXT_LINES, 1)
    shown = lines[first - 1 : line + finding.quote.count("\n") + _CONTEXT_LINES]
    said = {"line": finding.line, "quote": finding.quote, "claim": finding.claim}
    said |= {"reasoning": finding.reasoning} if finding.reasoning else {}
    parts = [
        fenced("The project's conventions:", conventions) if conventions.strip() else "",
        fenced(f"{finding.file}, from line {first}:", "\n".join(shown)),
        f"The finding:\n{json.dumps(said, ensure_ascii=False)}",
    ]
    question = "\n\n".join(filter(None, parts))
    answer = await client.ask(
        Prompt([question], instructions or prompt("verifier"), schema=_SCHEMA)
    )
    with suppress(Unreadable):
        for fields in map(as_object, json_values(answer.text)):
            verdict = str(fields.get("verdict")).strip().lower()
            refutation = client.target.conceal(str(fields.get("refutation") or "")).strip()
            if verdict == "keep":
                return Opinion("keep", refutation, answer.model)
            if verdict == "drop" and refutation:
                return Opinion("drop", refutation, answer.model)
    return Opinion(None, "", answer.model)
