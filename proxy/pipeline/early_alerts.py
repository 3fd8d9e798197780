"""Describe what a flow finds by itself: verdicts, matches in code, refusals and cuts.

These should not wait for a long reply to end, and must never be skipped, so they are no checks.
Nothing here changes a flow, so any thread may run it.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ...integrity.diff.compare import Examination
from ...integrity.diff.differences import Difference
from ...integrity.digests import Digests
from ...integrity.jsontext.values import spell
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.sightings import Sighting, Sources
from ...integrity.verdicts import Change, Comparison, Direction, Verdict, worst
from ..alerts import Alert, Alerts
from ..exchange import HOP_TAPS, Exchange
from ..http.refusals import Refusal
from ..vocabulary import HopName, Level, Subject
from ..wording import sighting_line

EVENTS = """integrity.altered integrity.unverified integrity.corrupted rule.in_code rule.not_applied
    request.refused request.failed stream.cut""".split()

_LEVELS: dict[Verdict, Level] = {
    Verdict.ALTERED: "warning",
    Verdict.UNVERIFIED: "warning",
    Verdict.CORRUPTED: "error",
}
_MOST_VALUES_IN_A_STRING = _MOST_HEADERS = 10
_UNKNOWN_PATH = "hopdiff knows of no prose on this path, so it is relayed unscrubbed"
_FOREIGN_BODY = "the body does not have this API's shape, so it is watched and not scrubbed"


class HopVerdict(NamedTuple):
    place: tuple[HopName, Direction]
    comparison: Comparison
    repeats: int  # Changes that an earlier alert had named.
    alerts: Sequence[Alert]


def is_worse(exchange: Exchange, place: tuple[HopName, Direction], verdict: Verdict) -> bool:
    earlier = exchange.hops.get(place)
    return earlier is None or earlier.verdict.severity < verdict.severity


def hop_verdict(
    exchange: Exchange,
    hop: HopName,
    direction: Direction,
    found: Examination,
    alerts: Alerts,
    may_quote: bool = True,
) -> HopVerdict:
    """Describe what was found. If it is the worst on its hop so far, alert of what is new in it."""
    place, subject, repeats, sent = (hop, direction), exchange.subject, 0, list[Alert]()
    shown = found.comparison(exchange.keys)
    shown = shown if may_quote else shown.without_excerpts()
    if not is_worse(exchange, place, found.verdict):
        return HopVerdict(place, shown, repeats, sent)
    parts: list[tuple[Hashable, ...]] = []

    def is_news(*keys: Hashable) -> bool:
        if is_new := alerts.is_news(*keys):
            parts.append(keys)
        return is_new

    with alerts.failing_open(subject, sent):
        news: Examination | None = found
        if hop == "gateway":
            request = exchange.requests.get("hopdiff")
            news = news_in(found, subject, request and request.digests, is_news)
        repeats = found.size - (news.size if news else 0)
        if news:
            fresh = news.comparison(exchange.keys) if repeats else shown
            alert = verdict_alert(exchange, hop, direction, fresh)
            sent += alerts.send(subject, replace(alert, parts=parts))
        # New changes that are milder must not hide that the old damage is still there.
        if not news or news.verdict is not found.verdict:
            repeat = replace(verdict_alert(exchange, hop, direction, shown), is_repeat=True)
            sent += alerts.send(subject, repeat)
    return HopVerdict(place, shown, repeats, sent)


def verdict_alert(
    exchange: Exchange, hop: HopName, direction: Direction, found: Comparison
) -> Alert:
    """A verdict that is no finding has the level `info`, and is only logged."""
    captures = exchange.requests
    if direction == "response":
        captures = {tap: reply.capture for tap, reply in exchange.replies.items()}
    digests = {tap: captures[tap].digests for tap in HOP_TAPS[hop] if tap in captures}
    details = {"omitted": found.omitted, "reason": found.reason, "models": found.models}
    fields = {
        "direction": direction,
        "hop": hop,
        "changes": msgspec.to_builtins([change.without_excerpts() for change in found.changes]),
        "digests": msgspec.to_builtins(digests),
        **{name: value for name, value in details.items() if value},
    }
    # Most gateways drop the header that marks an experiment, whose trials are all alike.
    is_stray = direction == "request" and list(digests) == ["gateway"]
    return Alert(
        f"integrity.{found.verdict}",
        f"{direction}, hop {hop}" + (f": {found.reason}" if found.reason else ""),
        fields,
        {"changes": msgspec.to_builtins(found.changes)} if found.changes else {},
        _LEVELS.get(found.verdict, "info"),
        once_for=digests["gateway"].sha256 if is_stray else None,
    )


def header_changes(exchange: Exchange, direction: Direction, names: Sequence[str]) -> list[Change]:
    """A value may be a key, so only names are given."""
    assert exchange.route
    is_allowed = exchange.route.allowances.cover
    names = [name for name in names if not is_allowed(direction, ("headers", name))]
    kinds = (f"header {exchange.label(name)} changed" for name in names[:_MOST_HEADERS])
    return [Change("", kind, Verdict.ALTERED) for kind in kinds]


def header_alert(exchange: Exchange, direction: Direction, changes: tuple[Change, ...]) -> Alert:
    """Whoever sends such a header does so every time, so it is news once for a route."""
    alert = verdict_alert(exchange, "hopdiff", direction, Comparison(Verdict.ALTERED, changes))
    message = f"{alert.message}: hopdiff cannot pass on a header's bytes that are not UTF-8 text"
    return replace(alert, message=message, once_for=(exchange.subject.route, direction, changes))


def news_in(
    found: Examination, subject: Subject, request: Digests | None, is_news: Callable[..., bool]
) -> Examination | None:
    """Return those of a gateway's changes that no alert has named, or None if there are none.

    A conversation is resent on every turn, and its damage with it, so damage is news once for each
    conversation, and not in a request that is only sent again. A change that is less than damage
    is a gateway's habit, and is news once for a route. What is always news is asked with no key.
    """
    if not found.size:
        return found
    where = subject.route, subject.is_experiment, found.direction

    def is_new(difference: Difference) -> bool:
        if difference.verdict is not Verdict.CORRUPTED:
            return is_news((where, difference.topic))
        if found.direction == "response":  # A reply is never resent.
            return is_news()
        damage = difference.path, difference.what, spell([difference.before, difference.after])
        return is_news((where, subject.conversation, damage), (where, request, damage))

    differences = list(filter(is_new, found.differences))
    whole = [
        change
        for change in found.about_the_whole
        if (is_news((where, change.kind)) if change.verdict is Verdict.ALTERED else is_news())
    ]
    verdicts = [*(one.verdict for one in differences), *(change.verdict for change in whole)]
    is_explained = any(one.verdict is Verdict.UNVERIFIED for one in found.differences)
    if found.reason and not is_explained and is_news():
        verdicts.append(Verdict.UNVERIFIED)
    if not verdicts:
        return None
    reason = found.reason if Verdict.UNVERIFIED in verdicts else None
    return found._replace(
        verdict=worst(verdicts), differences=differences, about_the_whole=whole, reason=reason
    )


def in_code_alerts(
    sightings: Sequence[Sighting],
    action: Literal["sent on", "refused", "omitted"],
    sources: Sources,
    subject: Subject,
    alerts: Alerts,
) -> Iterator[Alert]:
    """Of all that an earlier turn has reported, a rule's newest match stands as its one repeat."""
    if "rule.in_code" in alerts.ignored_on(subject.route):
        return  # Its matches stay news for the other routes.
    known: dict[Rule, Sighting] = {}
    for found in sightings:
        # A request that another rule or a check stopped says nothing new of an alerting rule.
        if found.rule.in_code == "keep" or (action == "refused" and not found.is_refused):
            continue
        lines = _lines_of_news(found, (found.rule.name, action), subject.conversation, alerts)
        for line, key in lines[:_MOST_VALUES_IN_A_STRING]:
            source, lead = sources.of(found.pointer, line), "one of " * (len(found.lines) > 1)
            alert = _in_code(found, action, line, sources, source, lead)
            alert = replace(alert, parts=[(key,)])
            # With no excerpts, a source names no file and no command.
            sourced = replace(alert, fields={**alert.fields, **alert.excerpts})
            yield alert if alerts.logs_excerpts else sourced
        known |= {} if lines else {found.rule: found}
    for found in known.values():
        repeat = _in_code(found, action, found.line, sources, None)
        yield replace(repeat, is_repeat=True)


def _lines_of_news(
    found: Sighting, what: Hashable, conversation: str, alerts: Alerts
) -> list[tuple[int, Hashable]]:
    """A value that would be restored is news once in a conversation, and other matches once."""
    text = what, bool(found.lines) and conversation, found.fingerprint, "text"
    if not alerts.is_news(text):
        return []
    if not found.lines:
        return [(found.line, text)]
    keys = [(what, conversation, value) for value in found.values]
    return [(line, key) for line, key in zip(found.lines, keys, strict=True) if alerts.is_news(key)]


def _in_code(
    found: Sighting, action: str, line: int, sources: Sources, source: str | None, lead: str = ""
) -> Alert:
    rule, pointer, values = found.rule.name, sources.safe_pointer(found.pointer), len(found.values)
    bare, sourced = (
        f"{action}: {lead}{sighting_line(rule, found.matches, values, line, pointer, named)}"
        for named in (None, source)
    )
    place = {"pointer": pointer, "line": line, "matches": found.matches, "values": values}
    excerpts = {"message": sourced, "source": source}
    return Alert("rule.in_code", bare, {"rule": rule, **place, "action": action}, excerpts)


def unscrubbed_alert(exchange: Exchange) -> Alert:
    path = exchange.label(exchange.path)
    message = _FOREIGN_BODY if exchange.endpoint else _UNKNOWN_PATH
    return Alert("rule.not_applied", message, {"path": path}, once_for=path)


def refusal_alert(refusal: Refusal) -> Alert:
    fields = {"reason": refusal.reason}
    if refusal.is_failure:
        return Alert("request.failed", refusal.message, fields, level="error")
    excerpts = {"message": refusal.message} if refusal.excerpt else {}
    return Alert("request.refused", refusal.message.replace(refusal.excerpt, ""), fields, excerpts)
