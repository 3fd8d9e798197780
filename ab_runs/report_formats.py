"""Write SARIF 2.1.0 and Markdown, in which a model's words cannot turn into markup."""

import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Literal, NamedTuple
from urllib.parse import quote

from ..integrity.evidence.findings import Finding
from ..integrity.evidence.gate import CAVEAT, Ruling
from ..integrity.jsontext.values import Json
from ..integrity.redaction import without_secrets
from ..proxy.reporting.terminal import printable

_LEVELS = {"critical": "error", "high": "error", "low": "note"}
_SPECIAL = re.compile(r"[\\`*_\[\]|#~!]")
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


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def table(rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(map(escape, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
