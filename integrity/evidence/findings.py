"""A finding is one claim about a file, with a quote from it."""

import re

import msgspec

from ..errors import Unreadable
from ..jsontext.unicode import well_formed
from ..jsontext.values import Json, as_object
from .answers import json_values


class Finding(msgspec.Struct, frozen=True):
    file: str = ""
    line: int | None = None
    quote: str = ""
    claim: str = ""

    missing: str | None = None
    """The claim says that the quoted place lacks this word."""

    category: str | None = None
    severity: str | None = None
    reasoning: str | None = None


def read_findings(text: str) -> list[Finding]:
    """Read one finding, a list, {"findings": [...]}, or one a line. Raises `Unreadable`."""
    items: list[Json] = []
    is_answer = False
    for value in json_values(text):
        value = {key.lower(): v for key, v in value.items()} if isinstance(value, dict) else value
        value = as_object(value).get("findings", value)
        if isinstance(value, list) or as_object(value).keys() & {"quote", "claim"}:
            items += value if isinstance(value, list) else [value]
            is_answer = True
    if not is_answer:
        raise Unreadable(
            'no findings in it; expected JSON with "file", "line", "quote" and "claim"'
        )
    return [_finding({key.lower(): v for key, v in as_object(item).items()}) for item in items]


def _finding(fields: dict[str, Json]) -> Finding:
    def text(name: str) -> str:
        value = fields.get(name)
        if isinstance(value, list) and all(isinstance(line, str) for line in value):
            value = "\n".join(value)
        return well_formed(value) if isinstance(value, str) else ""

    number = re.match(r"(?i)\s*(?:L|line |\[)?(\d{1,9})", str(fields.get("line")))
    optional = (
        text(name).strip() or None for name in ("missing", "category", "severity", "reasoning")
    )
    line = int(number[1]) or None if number else None
    return Finding(text("file").strip(), line, text("quote"), text("claim"), *optional)
