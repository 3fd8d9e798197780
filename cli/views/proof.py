"""Write the page that goes with an exported pair of bodies."""

import re
import shlex
from collections.abc import Iterable, Iterator

from yarl import URL

from ...integrity.diff.abridging.texts import CONTEXT_LINES
from ...integrity.markdown import code_block
from ...proxy.diagnosis.export import Proof
from ...proxy.exchange import HOP_WORDS
from ...proxy.ledger.records import TapRecord
from ...proxy.reporting.terminal import comparison_lines, printable

FILES = ("sent.json", "received.json")
_CUT_DOWN = (
    f"Both are cut down to the changed lines and {CONTEXT_LINES} lines around them. A marker such"
    " as `[left out 1]` stands for text that was the same on both sides. Messages and tools that"
    " have no part in the change may be left out. A stream is given as the reply that it adds up"
    " to."
)
_HIDDEN = (
    " A word such as `HIDDEN1` stands for private text that did pass through the hop. The same text"
    " has the same number in both."
)
_ALLOWED = (
    "The verdict that was recorded is milder, because the route's settings allow some of these"
    " changes."
)
_TO_TRY = {
    "request": "This sends the request again. The change shows in the request that is then sent on"
    " to the model, and not in the reply that curl prints.",
    "response": "This sends the whole request again, from the ledger that recorded it.",
}


def readme(proof: Proof) -> str:
    what = "request" if proof.hop.direction == "request" else "reply"
    hop = HOP_WORDS[proof.hop.hop]
    changes = (
        re.sub(r"^    if expected, allow .*", "", line.plain)
        for line in comparison_lines(proof.comparison)
    )
    hidden = proof.censor.label
    facts = ((name, hidden(str(value))) for name, value in _facts(proof) if value)
    paragraphs = [
        f"# A {what} was changed by {hop}",
        f"hopdiff, a proxy that checks traffic to model APIs, recorded one {what} on both sides of"
        f" {hop}. `{FILES[0]}` is what went in, and `{FILES[1]}` is what came out; any diff tool"
        f" can compare them. {'Both are whole.' if proof.is_whole else _CUT_DOWN}"
        " Keys are in neither. Where a rule of hopdiff's replaced text, both have the replacement."
        + _HIDDEN
        * proof.has_hidden_text,
        "## What changed",
        _block([f"$ {_diff_command(proof)}", *filter(None, changes)]),
        *([] if proof.comparison.verdict is proof.hop.verdict else [_ALLOWED]),
        "## The originals",
        "The hashes are those of the bodies as they passed, before anything was left out.",
        _block(f"{name:22}{value}" for name, value in facts),
        "## To try it",
        _TO_TRY[proof.hop.direction],
        _block([_curl(proof)]),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _facts(proof: Proof) -> Iterator[tuple[str, object]]:
    record = proof.record
    yield "began", record.time
    yield "first byte after", record.first_byte_ms and f"{record.first_byte_ms:,.1f} ms"
    yield "ended after", record.total_ms and f"{record.total_ms:,.1f} ms"
    yield "request", f"{record.method} {record.path}"
    yield "the gateway called", record.notes.far_path
    yield "status", record.status
    yield "model asked", record.model_asked
    yield "model answered", record.model_answered
    yield "provider's request id", record.provider_request_id or "none was given"
    yield "hopdiff's exchange", record.id
    yield "verdict", proof.hop.verdict
    yield from zip(("sent", "received"), map(_digest, proof.taps), strict=True)


def _digest(tap: TapRecord) -> str:
    if tap.digests.hmac:
        return f"hmac {tap.digests.hmac}, keyed because it held text that a rule replaced"
    return f"sha256 {tap.digests.sha256}, {tap.digests.size:,} bytes"


def _diff_command(proof: Proof) -> str:
    api, received_api = (endpoint.dialect.name for endpoint in proof.endpoints)
    translated = ["--received-api", received_api] if received_api != api else []
    return " ".join(["hopdiff diff", *FILES, "--api", api, *translated])


def _curl(proof: Proof) -> str:
    record, is_request = proof.record, proof.hop.direction == "request"
    provider = proof.endpoints[0 if is_request else 1].dialect.provider
    headers = {"Content-Type": "application/json", **provider.required_headers}
    origin = URL(record.notes.next_hop or provider.url or "http://host").origin()
    words = [
        "curl",
        shlex.quote(proof.censor.label(f"{origin}{record.path}")),
        f'-H "{provider.key_header}: {provider.key_scheme}${provider.key_variable}"',
        *(f"-H {shlex.quote(f'{name}: {value}')}" for name, value in headers.items()),
        f"--data-binary @{FILES[0] if is_request else '-'}",
    ]
    source = [] if is_request else [f"hopdiff show {record.id} --tap hopdiff |"]
    return " ".join([*source, *words])


def _block(lines: Iterable[str]) -> str:
    return code_block("\n".join(map(printable, lines)))
