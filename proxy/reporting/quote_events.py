"""Put the quote watch's findings into the events that the log and `blame` both show."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from ...integrity.dialects.registry import DEFAULT_API
from ...integrity.evidence.echoes.findings import Findings
from ...integrity.evidence.echoes.suspicion import Suspect
from ..exchange import HOP_WORDS
from .log import LogEvent

_MOST_EXAMPLES = 6


class Way(NamedTuple):
    """An exchange went this way."""

    route: str | None
    model: str | None
    api: str | None
    base_url: str | None


def quote_events(found: Findings, way: Way) -> Iterator[LogEvent]:
    for damaged in found.damaged:
        hop = HOP_WORDS.get(damaged.hop, damaged.hop)
        yield {
            "event": "quote.damaged",
            "level": "error",
            "quote": damaged.quote,
            "sent": damaged.sent,
            "hop": damaged.hop,
            "message": f"the reply quotes a line that {hop} had damaged",
        }
    for invented in found.invented:
        yield {
            "event": "quote.invented",
            "level": "warning",
            "quote": invented.quote,
            "nearest": invented.nearest,
            "message": "an edit looks for a line that is nowhere in the conversation; the model"
            " made it up, or something beyond the last tap changed what it read",
        }
    for suspect in found.suspects:
        examples = suspect.examples[-_MOST_EXAMPLES:]
        yield {
            "event": "path.suspect",
            "level": "warning",
            "route": way.route,
            "model": way.model,
            "lost": suspect.lost,
            "instead": suspect.instead,
            "examples": [
                {"sent": e.sent, "quote": e.quote, "exchange": e.exchange} for e in examples
            ],
            "message": _suspicion(suspect),
            "command": _confirming_command(suspect, way),
        }


def _suspicion(suspect: Suspect) -> str:
    lines = f"{len(suspect.examples) or 'several'} lines that the model quoted"
    if suspect.lost is None:
        what = f"one word was lost or changed in {lines}"
    elif suspect.instead:
        what = f"`{suspect.lost}` became `{suspect.instead}` in {lines}"
    else:
        what = f"`{suspect.lost}` went missing from {lines}"
    return (
        f"on this route, {what}. This is a suspicion and not proof: something beyond the last tap"
        " may be changing requests, or the model may have done it"
    )


def _confirming_command(suspect: Suspect, way: Way) -> str:
    """A probe needs no ledger and no second path, which the user of a hosted router may lack."""
    if not (suspect.lost and way.api and way.base_url):
        return "hopdiff blame"
    api = [] if way.api == DEFAULT_API else ["--api", way.api]
    target = ["--base-url", way.base_url, *api, "--model", way.model or "MODEL"]
    return shlex.join(["hopdiff", "probe", *target, "--word", suspect.lost])
