"""Ask for one draft, and put its findings through the gate."""

from collections.abc import Sequence

import msgspec

from ...integrity.diff.alignment import unmatched
from ...integrity.errors import Unreadable
from ...integrity.evidence.findings import Finding, read_findings
from ...integrity.rules.rule import Rule
from ..calls.client import Client, Target
from ..prompts import as_quoted_back
from ..source_tree import SourceTree, clean_name
from .job import DraftRequest
from .places import Places
from .state import SEVERITIES, Draft, Dropped


async def draft(
    client: Client, request: DraftRequest, tree: SourceTree, places: Places, rules: Sequence[Rule]
) -> Draft:
    """Raises `CallFailed` or `Unreadable`."""
    answer = await client.ask(request.prompt)
    if answer.truncated:
        raise Unreadable("the answer was cut short")
    drafted, file = Draft(), request.excerpt.file
    originals = _replaced_lines(request.message, rules)
    for finding in (_completed(finding, request) for finding in read_findings(answer.text)):
        if originals:
            lines = (originals.get(line.strip(), line) for line in finding.quote.split("\n"))
            finding = msgspec.structs.replace(finding, quote="\n".join(lines))
        ruling = tree.rule_on(finding, "trimmed")
        survivor = places.pin(finding, ruling) if ruling.accepted else None
        is_in_scope = survivor and request.excerpt.covers(survivor.lines)
        if request.excerpt.rows and not is_in_scope and _names(finding, ruling.file, file):
            survivor = places.pin_to_deleted_lines(finding, request.excerpt) or survivor
        if survivor:
            survivor.finding = _concealed(survivor.finding, client.target)
            drafted.passed.append(survivor)
        else:
            reason = client.target.conceal(ruling.reason)
            drafted.dropped.append(Dropped("gate", reason, _concealed(finding, client.target)))
    return drafted


def _replaced_lines(message: str, rules: Sequence[Rule]) -> dict[str, str]:
    """Nothing restores a plain replacement, so map each line that has one to the file's own."""
    own, read = message.split("\n"), as_quoted_back(message, rules).split("\n")
    originals: dict[str, str] = {}
    for was, now in unmatched(own, read):
        originals |= {read[j].strip(): own[i] for i, j in zip(was, now, strict=False)}
    return {line: original for line, original in originals.items() if line}


def _completed(finding: Finding, request: DraftRequest) -> Finding:
    severity = str(finding.severity).lower()
    return msgspec.structs.replace(
        finding,
        file=finding.file or request.excerpt.file,
        category=request.lens,
        severity=severity if severity in SEVERITIES else "medium",
    )


def _names(finding: Finding, resolved: str | None, file: str) -> bool:
    return file in (resolved, clean_name(finding.file).as_posix())


def _concealed(finding: Finding, target: Target) -> Finding:
    texts = {name: getattr(finding, name) for name in ("quote", "claim", "missing", "reasoning")}
    masked = {name: target.conceal(text) for name, text in texts.items() if text}
    return msgspec.structs.replace(finding, file=target.conceal(finding.file), **masked)
