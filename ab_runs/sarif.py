"""Write findings as SARIF 2.1.0, which code hosts and editors show in place."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from urllib.parse import quote

from ..integrity.evidence.findings import Finding
from ..integrity.evidence.gate import CAVEAT, Ruling
from ..integrity.jsontext.values import Json
from ..integrity.redaction.credentials import without_secrets

_LEVELS = {"critical": "error", "high": "error", "low": "note"}


def sarif(results: Iterable[tuple[Finding, Ruling, Mapping[str, str]]]) -> Json:
    """Each finding comes with its ruling, and with the properties to put on it."""
    listed = [_result(*result) for result in results]
    rules = [{"id": name} for name in sorted({result["ruleId"] for result in listed})]
    driver = {"name": "hopdiff", "version": version("hopdiff"), "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": listed, "properties": {"note": CAVEAT}}],
    }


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
        "message": {"text": unsigned + (without_secrets(finding.claim) or "A finding.")},
        "locations": [{"physicalLocation": place}],
        "properties": dict(properties),
    }
