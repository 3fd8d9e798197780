"""Describe what a flow finds by itself: verdicts, matches in code, refusals and cuts.

These should not wait for a long reply to end, and must never be skipped, so they are no checks.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Literal

import msgspec

from ...integrity.dialects.dialect import Direction
from ...integrity.diff.differences import Difference
from ...integrity.diff.examination import Examination
from ...integrity.digests import Digests
from ...integrity.jsontext.values import spell
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.sightings import Sighting
from ...integrity.scrubbing.sources import Sources
from ...integrity.verdicts import Comparison, Verdict, worst
from ..alerts import Alert, Alerts, Level, Subject
from ..exchange import HopName, TapName
from ..http.refusals import Refusal
from ..wording import sighting_line

EVENTS = """integrity.altered integrity.unverified integrity.corrupted rule.in_code rule.not_applied
    request.refused request.failed stream.cut""".split()

InCodeAction = Literal["sent on", "refused", "omitted"]

_LEVELS: dict[Verdict, Level] = {
    Verdict.ALTERED: "warning",
    Verdict.UNVERIFIED: "warning",
    Verdict.CORRUPTED: "error",
}
_MOST_VALUES_IN_A_STRING = 10
_UNKNOWN_PATH = "hopdiff knows of no prose on this path, so it is relayed unscrubbed"
_FOREIGN_BODY = "the body does not have this API's shape, so it is watched and not scrubbed"


def verdict_alert(
    hop: HopName, direction: Direction, found: Comparison, digests: Mapping[TapName, Digests]
) -> Alert:
    """A verdict that is no finding has the level `info`, and is only logged."""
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


def news_in(
    found: Examination, subject: Subject, request: Digests | None, is_news: Callable[..., bool]
) -> Examination | None:
    """Return those of a gateway's changes that no alert has named, or None if there are none.

    A conversation is resent on every turn, and its damage with it, so damage is news once for each
    conversation, and not in a request that is only sent again. A change that is less than damage
    is a gateway's habit, and is news once for a route.
    """
    if not found.size:
        return found
    where = subject.route, found.direction

    def is_new(difference: Difference) -> bool:
        if difference.verdict is not Verdict.CORRUPTED:
            return is_news(*where, difference.topic)
        if found.direction == "response":  # A reply is never resent.
            return True
        damage = difference.path, difference.what, spell([difference.before, difference.after])
        return is_news(*where, subject.conversation, damage) & is_news(*where, request, damage)

    differences = list(filter(is_new, found.differences))
    whole = [
        change
        for change in found.about_the_whole
        if change.verdict is not Verdict.ALTERED or is_news(*where, change.kind)
    ]
    verdicts = [*(one.verdict for one in differences), *(change.verdict for change in whole)]
    if found.reason and all(one.verdict is not Verdict.UNVERIFIED for one in found.differences):
        verdicts.append(Verdict.UNVERIFIED)
    if not verdicts:
        return None
    reason = found.reason if Verdict.UNVERIFIED in verdicts else None
    return found._replace(
        verdict=worst(verdicts), differences=differences, about_the_whole=whole, reason=reason
    )


def in_code_alerts(
    sightings: Sequence[Sighting],
    action: InCodeAction,
    sources: Sources,
    conversation: str,
    alerts: Alerts,
) -> Iterator[Alert]:
    """Of all that an earlier turn has reported, a rule's newest match stands as its one repeat."""
    known: dict[Rule, Sighting] = {}
    for found in sightings:
        # A request that another rule or a check stopped says nothing new of an alerting rule.
        if found.rule.in_code == "keep" or (action == "refused" and not found.is_refused):
            continue
        lines = _lines_of_news(found, (found.rule.name, action), conversation, alerts)
        for line in lines[:_MOST_VALUES_IN_A_STRING]:
            alert = _in_code(found, action, line, sources, sources.of(found.pointer, line))
            # With no excerpts, a source names no file and no command.
            yield alert if alerts.logs_excerpts else _with_its_source(alert)
        known |= {} if lines else {found.rule: found}
    for found in known.values():
        repeat = _in_code(found, action, found.line, sources, None)
        yield msgspec.structs.replace(repeat, is_repeat=True)


def _lines_of_news(found: Sighting, what: Hashable, conversation: str, alerts: Alerts) -> list[int]:
    """A value that would be restored is news once in a conversation, and other matches once."""
    if not alerts.is_news(what, bool(found.values) and conversation, found.fingerprint, "text"):
        return []
    new = [line for value, line in found.values if alerts.is_news(what, conversation, value)]
    return new if found.values else [found.line]


def _in_code(
    found: Sighting, action: str, line: int, sources: Sources, source: str | None
) -> Alert:
    rule, pointer = found.rule.name, sources.safe_pointer(found.pointer)
    bare, sourced = (
        f"{action}: {sighting_line(rule, found.matches, line, pointer, named)}"
        for named in (None, source)
    )
    place = {"pointer": pointer, "line": line, "matches": found.matches}
    excerpts = {"message": sourced, "source": source}
    return Alert("rule.in_code", bare, {"rule": rule, **place, "action": action}, excerpts)


def _with_its_source(alert: Alert) -> Alert:
    return msgspec.structs.replace(alert, fields={**alert.fields, **alert.excerpts})


def unscrubbed_alert(safe_path: str, is_path_known: bool) -> Alert:
    message = _FOREIGN_BODY if is_path_known else _UNKNOWN_PATH
    return Alert("rule.not_applied", message, {"path": safe_path}, once_for=safe_path)


def refusal_alert(refusal: Refusal) -> Alert:
    fields = {"reason": refusal.reason}
    if refusal.is_failure:
        return Alert("request.failed", refusal.message, fields, level="error")
    return Alert("request.refused", refusal.message, fields)
