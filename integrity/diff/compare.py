"""Say what changed between two taps, and whether it matters.

The bytes are compared first, then the values, and only then is what differs looked for.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from ..dialects.endpoint import Endpoint, ForeignStream, read_payload
from ..dialects.registry import Api, Guess, choose_endpoints, guess
from ..dialects.shape import Noun
from ..dialects.streams import Assembly
from ..errors import InputError, TooDeep, Unreadable
from ..jsontext.node import pointer
from ..jsontext.values import as_object
from ..redaction import safe_label, without_secrets
from ..verdicts import Change, Comparison, Direction, Verdict, worst
from .across import differences_between
from .across.sides import Side
from .allowances import Allowances, AllowEntry
from .describe import describe
from .differences import Difference
from .replies import (
    ending_changes,
    passing_differences,
    stream_differences,
    superseded_differences,
    take_signatures_as_handed_on,
    usage_differences,
)

MOST_CHANGES = 20


class Examination(NamedTuple):
    """A verdict with every difference behind it, none of them described yet."""

    verdict: Verdict
    differences: Sequence[Difference] = ()

    about_the_whole: Sequence[Change] = ()
    """These changes have no place in the body, which is unreadable or cut, or lost a header."""

    reason: str | None = None
    direction: Direction = "request"

    models: tuple[str, str] | None = None
    """A translator has to map the model's name, so across APIs both names are only recorded."""

    @property
    def size(self) -> int:
        return len(self.differences) + len(self.about_the_whole)

    def also(self, *changes: Change) -> "Examination":
        verdict = worst([self.verdict, *(change.verdict for change in changes)])
        return self._replace(verdict=verdict, about_the_whole=[*self.about_the_whole, *changes])

    def with_differences(self, differences: Iterable[Difference]) -> "Examination":
        """Return what follows from those differences, in place of its own."""
        if not self.differences:
            return self
        found = list(differences)
        verdicts = [*(d.verdict for d in found), *(c.verdict for c in self.about_the_whole)]
        if self.reason:
            verdicts.append(Verdict.UNVERIFIED)
        return self._replace(verdict=worst(verdicts, Verdict.EQUIVALENT), differences=found)

    def comparison(self, keys: Sequence[str] = ()) -> Comparison:
        """Describe it for people. `keys` came with the request, and are shown nowhere."""
        if not (self.size or self.reason or self.models):
            return Comparison(self.verdict)
        changes, omitted = list[Change](), 0
        for difference in _by_importance(self.differences):
            described, more = (
                describe(difference, self.direction) if len(changes) < MOST_CHANGES else ([], 1)
            )
            changes += described
            omitted += more
        omitted += len(changes[MOST_CHANGES:])
        changes = [*changes[:MOST_CHANGES], *self.about_the_whole]
        changes.sort(key=lambda change: -change.verdict.severity)
        placed = tuple(replace(c, pointer=without_secrets(c.pointer, keys)) for c in changes)
        reason, models = self.reason and safe_label(self.reason, keys), self.models
        names = (safe_label(models[0], keys), safe_label(models[1], keys)) if models else UNSET
        return Comparison(self.verdict, placed, omitted, reason, names).without(keys)


_TOO_DEEP = Examination(Verdict.UNVERIFIED, reason="the body is nested too deeply to compare")


def compare(
    sent: bytes | str,
    received: bytes | str,
    *,
    api: Api | None = None,
    received_api: Api | None = None,
    direction: Direction | None = None,
    allow: Iterable[AllowEntry] = (),
) -> Comparison:
    """Compare a body before and after a hop. Each is JSON or an event stream.

    The APIs and the direction are inferred when not given. If the received body could be in
    two APIs, and the verdict depends on which it is, this raises `InputError`.

    `allow` holds the changes that count as `equivalent`: any at a pointer, such as
    "request:/model", or one text, such as `{"pointer": "request:/system", "text": "Hello."}`.
    """
    old, new = (body.encode() if isinstance(body, str) else body for body in (sent, received))
    before, after, allowances = guess(old), guess(new), Allowances(allow)
    direction = direction or before.direction or after.direction or "request"
    readings = [after.taken_for(received_api)] if received_api else _readings(after, before, api)
    before = before.taken_for(api) if api else before

    def examined(reading: Guess) -> Examination:
        endpoints, bodies = choose_endpoints(before, reading), (old, new)
        # A saved request may be as it was on the wire, or as the ledger has it.
        with suppress(Unreadable):
            if direction == "request":
                bodies = endpoints[0].unpacked(old), endpoints[1].unpacked(new)
        return examine(*bodies, endpoints, direction, allowances)

    likeliest, *others = map(examined, readings)
    # A new name for the model is `altered` within one API only, which is no reason to ask.
    if any(_class_of(other, after) != _class_of(likeliest, after) for other in others):
        names = " or ".join(after.apis)
        raise InputError(f"the received body could be {names}; say which with --received-api")
    return likeliest.comparison()


def _readings(received: Guess, sent: Guess, api: Api | None) -> list[Guess]:
    """Return the likeliest reading of the received body, and then any that cannot be ruled out."""
    for known in [api] if api else sent.apis[:1]:
        if known in received.not_ruled_out:
            return [received.taken_for(known)]
    each = [received.taken_for(name) for name in received.apis]
    # Marks that the sent body has too were only passed on, and so they tell nothing.
    has_the_same_marks = set(received.apis) == set(sent.apis)
    if received.is_mixed and not has_the_same_marks:
        return each
    likeliest = received.taken_for(api) if api and has_the_same_marks else received
    may_be_translated = len(each) > 1 and received.model != sent.model
    return [likeliest, *(each if may_be_translated else ())]


def _class_of(found: Examination, received: Guess) -> Verdict | bool:
    return found.verdict if received.is_mixed else found.verdict is Verdict.CORRUPTED


def examine(
    sent: bytes,
    received: bytes,
    endpoints: tuple[Endpoint, Endpoint],
    direction: Direction,
    allowances: Allowances,
    has_asked_for_usage: bool | None = None,
) -> Examination:
    """Compare two bodies.

    `has_asked_for_usage` says whether the client asked for token usage in its stream, and is None
    if that is unknown.
    """
    # The same bytes mean nothing to another API, unless they are an error, which has its status.
    is_one_api = endpoints[0].dialect is endpoints[1].dialect
    if sent == received and (is_one_api or _is_an_error(sent, endpoints[0])):
        return Examination(Verdict.IDENTICAL)
    found = _examine(sent, received, endpoints, direction, allowances, has_asked_for_usage)
    if sent != received:
        return found
    if found.verdict is Verdict.CORRUPTED:
        return found.also(Change("", "not translated", Verdict.CORRUPTED))
    return Examination(Verdict.IDENTICAL)


def _is_an_error(body: bytes, endpoint: Endpoint) -> bool:
    try:
        return bool(endpoint.read(body, "response").error.value)
    except Unreadable:
        return False


def _examine(
    sent: bytes,
    received: bytes,
    endpoints: tuple[Endpoint, Endpoint],
    direction: Direction,
    allowances: Allowances,
    has_asked_for_usage: bool | None,
) -> Examination:
    try:
        before = read_payload(sent, endpoints[0].dialect)
    except TooDeep:
        return _TOO_DEEP
    except Unreadable as error:
        if isinstance(error, ForeignStream) and error.has_the_events_of(received):
            return Examination(Verdict.EQUIVALENT)
        return Examination(Verdict.UNVERIFIED, reason=f"the body as sent is {error}")
    try:
        after = read_payload(received, endpoints[1].dialect)
        if after.framing not in (None, before.framing, *endpoints[1].dialect.framings):
            raise Unreadable("a stream in a framing that this API's clients do not read")
    except TooDeep:
        return _TOO_DEEP
    except Unreadable as error:
        broken = Change("", "made unreadable", Verdict.CORRUPTED, after=str(error))
        return Examination(Verdict.CORRUPTED, about_the_whole=[broken])
    take_signatures_as_handed_on(before, after)
    sides = (
        Side(before.value, endpoints[0], direction, bool(before.framing)),
        Side(after.value, endpoints[1], direction, bool(after.framing)),
    )
    is_translated = endpoints[0].dialect is not endpoints[1].dialect
    found = differences_between(*sides)
    found += stream_differences(before, after, sides[1], is_translated)
    is_intact = all(difference.verdict is not Verdict.CORRUPTED for difference in found)
    if is_intact and before.events and after.events and not is_translated:
        replaced = list(superseded_differences(before, after))
        found += replaced or passing_differences(before, after, endpoints[1].dialect.deltas)
    if direction == "response" and after.ended:
        is_due = _is_usage_due(before, after, endpoints, has_asked_for_usage)
        found += list(usage_differences(*sides, is_due, found))
    found = allowances.not_covered(direction, found)
    whole = ending_changes(before, after, sides, is_translated)
    verdicts = [*(d.verdict for d in found), *(change.verdict for change in whole)]
    verdict, reason = worst(verdicts, Verdict.EQUIVALENT), None
    if verdict is Verdict.UNVERIFIED:
        reason = _why_not_compared(next(d for d in found if d.verdict is verdict))
    if verdict is not Verdict.CORRUPTED and before.unreadable_events != after.unreadable_events:
        verdict = Verdict.UNVERIFIED
        reason = "the stream as sent has events that are not JSON, and those were changed"
    if verdict is not Verdict.CORRUPTED and before.unknown_events != after.unknown_events:
        verdict = Verdict.UNVERIFIED
        reason = "events that hopdiff does not know were changed, dropped or added"
    models = (sides[0].transcript.model, sides[1].transcript.model) if is_translated else None
    return Examination(verdict, found, whole, reason, direction, models)


def _is_usage_due(
    before: Assembly, after: Assembly, endpoints: tuple[Endpoint, Endpoint], has_asked: bool | None
) -> bool:
    """Say whether the received reply should have its token usage.

    In some APIs a stream has it only on request. A gateway may request it for its own accounts, and
    rightly leave it out for a client that did not ask.
    """
    dialect = endpoints[1].dialect
    if not (after.framing and dialect.usage_switch):
        return True
    is_like_for_like = bool(before.framing) and endpoints[0].dialect is dialect
    return is_like_for_like if has_asked is None else has_asked


def _why_not_compared(unread: Difference) -> str:
    if not unread.path:
        return "of a translation that is not a conversation, only the texts are compared"
    kind = as_object(unread.before).get("type")
    name = f"{unread.noun} of the type {kind}" if isinstance(kind, str) else unread.noun
    return f"hopdiff cannot compare the {name} at {pointer(unread.path)}"


def _by_importance(found: Sequence[Difference]) -> list[Difference]:
    """Sort the differences worst first, because only the first few are shown.

    Within a verdict, a changed ending comes last, since the lost content says more. Repeats of one
    `altered` topic come after the first of every other, so that they do not crowd those out.
    """
    seen = Counter[tuple[str, str]]()

    def importance(difference: Difference) -> tuple[int, bool, int]:
        if difference.verdict is Verdict.ALTERED:
            seen[difference.topic] += 1
        return -difference.verdict.severity, difference.noun == Noun.ENDING, seen[difference.topic]

    return sorted(found, key=importance)
