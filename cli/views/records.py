"""Put a record into words, with what to do about it, for a terminal or a page."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from rich.text import Text

from ...integrity.edits import Mark
from ...proxy.config.locations import shown
from ...proxy.diagnosis.hidden_keys import keys_note
from ...proxy.ledger.records import Place, Record, TapRecord
from ...proxy.reporting.terminal import VERDICT_STYLES, alert_lines, comparison_lines, printable
from ...proxy.times import local_time
from ...proxy.vocabulary import LogEvent, Tried
from ...proxy.wording import COUNTED_ONCE, counts_line, sighting_line, values_line
from .streams import say

SENT_ON_MEANS = f"These left hopdiff unchanged. {COUNTED_ONCE}"

_BEYOND = {
    None: "what lies beyond it is unobserved",
    "hopdiff": "the request was stopped in hopdiff, and nothing was sent",
    "gateway": "the request was stopped there, and the upstream never got it",
}
_SUMMARY = """time verdict api status route path model_asked model_answered provider total_ms
    last_tap sent_on values_sent_on conversation""".split()
_TOKEN_COUNTS = [name for name in Record.__struct_fields__ if name.endswith("_tokens")]


def summary(record: Record) -> dict[str, object]:
    fields = {name: getattr(record, name) for name in (*_SUMMARY, *_TOKEN_COUNTS)}
    return {"exchange": record.id, **fields, "experiment": record.notes.experiment}


def conversation_name(record: Record) -> str:
    """A long id is random, so its start is enough. A name that a person chose is shown whole."""
    is_random = re.fullmatch(r"[0-9a-f-]{16,}", record.conversation)
    # Some clients' ids start with the time, so eight characters would not tell them apart.
    length = 13 if "-" in record.conversation else 8
    return record.conversation[:length] if is_random else record.conversation


def called(record: Record) -> str:
    models = " → ".join(dict.fromkeys(filter(None, (record.model_asked, record.model_answered))))
    what = (record.api, models) if record.api else (record.method, record.path)
    return " ".join(filter(None, what))


def remarks(record: Record) -> list[str]:
    notes = [*(change.kind for change in record.changes[:1]), record.notes.cut]
    notes += [(hop.reason or "").partition(":")[0] for hop in record.hops]
    notes += ["pending"] if record.notes.pending and not record.notes.cut else []
    notes += ["fetched"] if record.notes.fetched else []
    notes += ["experiment"] if record.notes.experiment else []
    return [note for note in (*notes, refusal_of(record)) if note]


def sent_on_count(record: Record) -> str:
    """An older record does not tell values apart."""
    return values_line(record.values_sent_on) or counts_line(record.sent_on)


def warnings(record: Record) -> list[str]:
    sent_on = [f"sent on: {sent_on_count(record)}"] if record.sent_on else []
    # `remarks` gives a refusal's reason.
    events = (alert["event"] for alert in other_alerts(record) if "reason" not in alert)
    return [*sent_on, *dict.fromkeys(events)]


def other_alerts(record: Record, with_repeats: bool = False) -> list[LogEvent]:
    """Return the alerts that say more than the record's verdicts, cut and matches do."""
    left_out = {"digests"} if with_repeats else {"digests", "repeat"}
    news = (alert for alert in record.events if not alert.keys() & left_out)
    return [a for a in news if a["message"] != record.notes.cut and a.get("action") != "sent on"]


def summary_line(record: Record) -> Text:
    return Text.assemble(
        (f"{local_time(record.time)} ", "dim"),
        printable(f"{record.id[:8]} "),
        (f"{record.verdict:<10}", VERDICT_STYLES[record.verdict]),
        printable(f" {record.status or '---'} {called(record)}"),
        (printable("  ".join(["", f"in {conversation_name(record)}", *remarks(record)])), "dim"),
        (printable("  ".join(["", *warnings(record)])), "yellow"),
    )


def facts(record: Record) -> dict[str, str]:
    times = {"added": record.added_ms, "first byte": record.first_byte_ms, "whole": record.total_ms}
    paired = f"by {record.paired_by}; attempts: {record.notes.attempts}"
    found = {
        "exchange": record.id,
        "conversation": record.conversation,
        "request": f"{record.method} {record.path}, route {record.route}",
        "model asked": record.model_asked,
        "model answered": record.model_answered,
        "provider": record.provider,
        "provider's id": record.provider_request_id,
        "tokens": _tokens(record),
        "time": ", ".join(f"{name} {ms:,.1f} ms" for name, ms in times.items() if ms is not None),
        "paired": record.paired_by and paired,
        **{f"attempt {n}": _attempt(one) for n, one in enumerate(record.notes.tried, 1)},
        "not sent": not record.sent_on and _rules(record.notes.withheld),
        "restored": ", ".join(f'{n:,} of "{rule}"' for rule, n in record.notes.restored.items()),
        "lines echoed": record.notes.echoed and f"{record.notes.echoed:,}",
        "last tap": f"{record.last_tap}; {_BEYOND[record.stopped_at]}",
    }
    return {name: value for name, value in found.items() if isinstance(value, str) and value}


def _rules(rules: Collection[str]) -> str:
    return "matches of " + ", ".join(f'"{rule}"' for rule in rules) if rules else ""


def _attempt(tried: Tried) -> str:
    """Such as "https://api.openai.com (route /openai, gpt-4o): equivalent, 200, answered"."""
    outcome = "refused by hopdiff" if tried.refused else tried.status or "no reply"
    via = ", ".join(filter(None, [f"route {tried.route}", tried.model]))
    return f"{tried.upstream} ({via}): {tried.verdict}, {outcome}" + ", answered" * tried.answered


def _tokens(record: Record) -> str:
    """Such as "900 in (800 cached), 50 out (20 reasoning)"."""
    prompt = None if record.prompt_tokens == record.input_tokens else record.prompt_tokens
    of_input = {
        "in the prompt": prompt,
        "cached": record.cached_tokens,
        "written to the cache": record.cache_write_tokens,
    }
    sides = []
    for side, total, parts in (
        ("in", record.input_tokens, of_input),
        ("out", record.output_tokens, {"reasoning": record.reasoning_tokens}),
    ):
        details = ", ".join(f"{count:,} {name}" for name, count in parts.items() if count)
        if total is not None:
            sides.append(f"{total:,} {side} ({details})" if details else f"{total:,} {side}")
    return ", ".join(sides)


def command(store: str | None, *words: str) -> str:
    """Spell a command that reads the same ledger as this one did."""
    ledger = ["--ledger", shown(store)] if store else []
    return printable(shlex.join(["hopdiff", *words, *ledger]))


def with_ledger(store: str | None, alert: LogEvent) -> LogEvent:
    """Add the ledger to an alert's command that reads one, since no check knows where it is."""
    _, *words = str(alert.get("command") or "hopdiff").split()
    if not words or "--base-url" in words:
        return alert
    return alert | {"command": command(store, *words)}


def damage_note(damage: Collection[str]) -> str:
    more = f", as were {len(damage) - 1:,} more" if len(damage) > 1 else ""
    return f"{min(damage)} and was left out{more}; run `hopdiff verify`"


def warn_of_damage(damage: Collection[str]) -> None:
    if damage:
        say(f"hopdiff: {damage_note(damage)}", err=True)


def digest_of(tap: TapRecord) -> str:
    if tap.digests.hmac:
        return f"hmac {tap.digests.hmac[:16]}, keyed because it may hold replaced text"
    return f"sha256 {str(tap.digests.sha256)[:16]}, {tap.digests.size or 0:,} bytes"


def sent_on_lines(record: Record, places: Sequence[tuple[Place, str | None]]) -> list[str]:
    """There is a line for each of the `places`, and then perhaps one for the rest."""
    lines, unplaced = [], Counter(record.sent_on)
    for one, source in places:
        lines += [sighting_line(one.rule, one.matches, one.values, one.line, one.pointer, source)]
        unplaced[one.rule] -= one.matches
    if places and +unplaced:
        lines.append(f"earlier texts have {_rules(+unplaced)} too")
    return lines


def record_lines(
    record: Record, edits: Sequence[Mark], sent_on: Sequence[str], store: str | None
) -> Iterator[Text]:
    yield summary_line(record)
    yield from (Text(printable(f"  {sentence}"), "yellow") for sentence in advice(record))
    for name, value in facts(record).items():
        yield Text.assemble((f"  {name:16}", "dim"), printable(value))
    if record.sent_on:
        heading = printable(f"Sent on: {sent_on_count(record)}")
        yield Text.assemble("\n", (heading, "bold yellow"), (f"  {SENT_ON_MEANS}", "dim"))
        yield from (Text(printable(f"  {line}")) for line in sent_on)
    if note := keys_note(record):
        yield Text.assemble(("\nKeys", "bold yellow"), printable(f"  {note}"))
    yield Text("\nTaps", "bold")
    for tap in record.taps:
        yield Text(f"  {tap.direction:9}{tap.tap:9}{printable(digest_of(tap))}")
    if edits:
        yield Text("\nEdits" + ", which were not sent" * (record.stopped_at == "hopdiff"), "bold")
    for mark in edits[:20]:
        yield Text(printable(f"  {mark.rule}: {len(mark.places)} at {mark.pointer}"))
    if edits[20:]:
        yield Text(f"  and more, in {len(edits) - 20} texts", "dim")
    for hop in record.hops:
        yield from comparison_lines(hop.comparison, f"\n{hop.direction}, hop {hop.hop}: ")
    for alert in other_alerts(record, with_repeats=True):
        yield from alert_lines(with_ledger(store, alert), Text("\n"))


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
    "upstream-unreachable": "No answer came. Check the route's `upstream` or `gateway`, and the"
    " [outbound] settings.",
    "upstream-timeout": "No answer came in time. Check the upstream or the gateway, or raise"
    " limits.connect_seconds, limits.request_seconds or limits.upstream_silence_seconds.",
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
    if notes.fetched:
        yield f"This fetched the answer to an earlier request, whose reply is {notes.reply_id}."
    elif notes.pending:
        yield "Its answer was not ready. If a client fetched it later, it is in this conversation."
    if notes.incomplete:
        yield f"Only its verdicts and digests were kept: {notes.incomplete}."
    elif record.lacks_its_bodies:
        yield (
            "Its bodies were not stored. To keep those of later exchanges, set `bodies = true`"
            " under [ledger]. An upload is never kept."
        )
