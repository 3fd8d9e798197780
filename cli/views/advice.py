"""Say what went wrong with an exchange, and what to do about it, in a terminal or on a page."""

from collections.abc import Iterator

from ...proxy.ledger.records import Record

_AFTER_A_REFUSAL = {
    "rule": "A rule matched in code, and its in_code setting blocks that. The `rule.in_code` alert"
    ' says where. Take the match out of the conversation, or set in_code to "omit" or "alert".',
    "corrupted": "A check found it corrupted. Mend the hop that changed it. If the change is"
    " meant, add it to the route's `allow`.",
    "unreadable": "The body could not be read, so no rule could be applied to it. Check its JSON,"
    " its Content-Encoding and limits.json_depth.",
    "signed-body": "A rule matched, and an edit would break the request's signature. Use a bearer"
    " key.",
    "signed-host": "It is signed with AWS SigV4 for hopdiff's own address. Use a bearer key, or"
    " `hopdiff intercept`.",
    "loop": "The route's upstream leads back to its own gateway. Point `upstream` at the provider.",
    "too-large": "Send less, or raise limits.body_bytes.",
    "too-slow": "The body did not arrive in time. Raise limits.request_seconds.",
    "too-many": "Too many requests were waiting for the gateway. Raise limits.awaiting_pairing.",
    "websocket": "WebSockets cannot be checked. Set the client to use HTTP.",
    "no-route": "No route serves this path. Use a base URL that `hopdiff serve` prints.",
    "unknown-path": "A rule matched in a body that hopdiff cannot scrub. Take the match out, or"
    ' set the route\'s unknown_paths to "pass".',
    "unknown-stand-in": "A tool call held a stand-in whose value hopdiff does not know. Give the"
    " value again in a message, or start a new conversation.",
    "unrestorable": "Stand-ins could not be turned back in the reply. The log has the cause.",
    "upstream-unreachable": "The upstream did not answer. Check the route's `upstream`, and the"
    " [outbound] settings.",
    "upstream-timeout": "The upstream did not answer in time. Check it, or raise"
    " limits.connect_seconds or limits.upstream_silence_seconds.",
    "internal-error": "This is a bug in hopdiff. The log has its place; please report it.",
}


def refusal_of(record: Record) -> str | None:
    verb = "failed" if (record.status or 0) >= 500 else "refused"
    return record.notes.refused and f"{verb}: {record.notes.refused}"


def advice(record: Record) -> Iterator[str]:
    notes = record.notes
    if refusal := refusal_of(record):
        step = _AFTER_A_REFUSAL.get(notes.refused or "", "The log has the whole message.")
        yield f"{refusal.capitalize()}. {step}"
    if notes.cut:
        yield f"The reply was cut: {notes.cut}."
    if notes.incomplete:
        yield f"Only its verdicts and digests were kept: {notes.incomplete}."
    elif record.lacks_its_bodies:
        yield (
            "Its bodies were not stored. To keep those of later exchanges, set `bodies = true`"
            " under [ledger]. An upload is never kept."
        )
