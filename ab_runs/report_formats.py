"""Write SARIF 2.1.0 and Markdown, in which a model's words cannot turn into markup."""

import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Literal, NamedTuple
from urllib.parse import quote

from ..integrity.diff.alignment import Runs
from ..integrity.evidence.findings import Finding
from ..integrity.evidence.gate import CAVEAT, Ruling
from ..integrity.jsontext.values import Json
from ..integrity.redaction import without_secrets
from ..proxy.reporting.terminal import printable

_LEVELS = {"critical": "error", "high": "error", "low": "note"}
_SPECIAL = re.compile(r"[\\`*_\[\]|#~!$]|:(?=//)|(?<=www)\.")
"""The last two would turn a bare address into a link."""

_OPENS_A_BLOCK = re.compile(r"^(\s*(?:\d+(?=[.)] )|(?=[-+] |-+\s*$)))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


class SarifNotice(NamedTuple):
    """Something that was not checked. An error marks the whole run as incomplete."""

    level: Literal["error", "warning", "note"]
    heading: str
    detail: str


def sarif(
    results: Iterable[tuple[Finding, Ruling, Mapping[str, str]]],
    notices: Sequence[SarifNotice] = (),
) -> Json:
    """Each finding comes with its ruling, and with the properties to put on it."""
    listed = [_result(*result) for result in results]
    rules = [{"id": name} for name in sorted({result["ruleId"] for result in listed})]
    driver = {"name": "hopdiff", "version": version("hopdiff"), "rules": rules}
    invocation = {
        "executionSuccessful": all(notice.level != "error" for notice in notices),
        "toolExecutionNotifications": [
            {"level": level, "message": {"text": f"{heading}: {_as_text(detail)}"}}
            for level, heading, detail in notices
        ],
    }
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": listed}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run | {"properties": {"note": CAVEAT}}],
    }


def _as_text(words: str) -> str:
    """Even in a plain message, a SARIF viewer makes a link of [words](target)."""
    shown: str = without_secrets(words)
    return re.sub(r"[\\\[\]]", r"\\\g<0>", shown) if "](" in shown else shown


def _result(finding: Finding, ruling: Ruling, properties: Mapping[str, str]) -> Json:
    snippet = {"text": without_secrets(finding.quote)}
    place = {
        "artifactLocation": {"uri": quote(str(ruling.file)), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": ruling.line, "endLine": ruling.last_line, "snippet": snippet},
    }
    unsigned = "[unsigned] " if properties.get("signOff") == "unsigned" else ""
    return {
        "ruleId": finding.category or "finding",
        "level": _LEVELS.get((finding.severity or "").lower(), "warning"),
        "message": {"text": unsigned + (_as_text(finding.claim) or "A finding.")},
        "locations": [{"physicalLocation": place}],
        "properties": dict(properties),
    }


def visible_lines(text: object) -> str:
    """Spell out control and direction characters, where a line break can be shown as one."""
    return "\n".join(map(printable, re.split(r"\r?\n", str(text))))


def escape(text: str) -> str:
    inline = _SPECIAL.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)
    return _OPENS_A_BLOCK.sub(r"\1\\", inline)


def with_bold(runs: Runs) -> str:
    return "".join(_bold(run) if is_marked else escape(run) for run, is_marked in runs)


def _bold(run: str) -> str:
    """Asterisks are sure to work only next to a letter or a digit."""
    form = r"**\g<0>**" if run.strip()[:1].isalnum() and run.strip()[-1].isalnum() else None
    return re.sub(r"\S(?:.*\S)?", form or r"<strong>\g<0></strong>", escape(run))


def table(rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(map(escape, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
