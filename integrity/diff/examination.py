"""Compare digests, then values, and only then look for what differs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..dialects.assembly import Assembly
from ..dialects.dialect import Direction
from ..dialects.endpoint import Endpoint
from ..dialects.payloads import read_payload
from ..dialects.shape import Role
from ..errors import Unreadable
from ..jsontext.values import as_object
from ..verdicts import Change, Comparison, Verdict, worst
from .across_apis import translation_differences
from .allowances import Allowances
from .describe import describe
from .differences import Difference, differences

MOST_CHANGES = 20


class Examination(NamedTuple):
    """This is a verdict with every difference behind it, none of them described yet."""

    verdict: Verdict
    differences: Sequence[Difference] = ()

    about_the_whole: Sequence[Change] = ()
    """These changes have no place in the body, which is unreadable or cut, or lost a header."""

    reason: str | None = None

    @property
    def size(self) -> int:
        return len(self.differences) + len(self.about_the_whole)

    def also(self, *changes: Change) -> "Examination":
        verdict = worst([self.verdict, *(change.verdict for change in changes)])
        return self._replace(verdict=verdict, about_the_whole=[*self.about_the_whole, *changes])

    def comparison(self) -> Comparison:
        changes, omitted = list[Change](), 0
        for difference in sorted(self.differences, key=_importance):
            described, more = describe(difference) if len(changes) < MOST_CHANGES else ([], 1)
            changes += described
            omitted += more
        omitted += len(changes[MOST_CHANGES:])
        changes = [*changes[:MOST_CHANGES], *self.about_the_whole]
        changes.sort(key=lambda change: -change.verdict.severity)
        return Comparison(self.verdict, tuple(changes), omitted, self.reason)


def _importance(difference: Difference) -> tuple[int, bool]:
    """How a reply ended says less than what it lost."""
    return -difference.verdict.severity, difference.noun == "ending"


def examine(
    sent: bytes,
    received: bytes,
    endpoints: tuple[Endpoint, Endpoint],
    direction: Direction,
    allowances: Allowances,
) -> Examination:
    if sent == received:
        return Examination(Verdict.IDENTICAL)
    try:
        before = read_payload(sent, endpoints[0].dialect)
    except Unreadable as error:
        return Examination(Verdict.UNVERIFIED, reason=f"the body as sent is {error}")
    try:
        after = read_payload(received, endpoints[1].dialect)
        if after.framing not in (None, before.framing, *endpoints[1].dialect.framings):
            raise Unreadable("a stream in a framing that this API's clients do not read")
    except Unreadable as error:
        broken = Change("", "made unreadable", Verdict.CORRUPTED, after=str(error))
        return Examination(Verdict.CORRUPTED, about_the_whole=[broken])
    try:
        found, whole = _content(before, after, endpoints, direction)
    except RecursionError:
        return Examination(Verdict.UNVERIFIED, reason="the body is nested too deeply to compare")
    found += _contradictions(before, after)
    found = [difference for difference in found if not allowances.cover(direction, difference.path)]
    verdicts = [*(d.verdict for d in found), *(change.verdict for change in whole)]
    verdict = worst(verdicts, Verdict.EQUIVALENT)
    if verdict is not Verdict.CORRUPTED and before.unreadable_events != after.unreadable_events:
        reason = "the stream as sent has events that are not JSON, and those were changed"
        return Examination(Verdict.UNVERIFIED, found, whole, reason)
    return Examination(verdict, found, whole)


def _content(
    before: Assembly, after: Assembly, endpoints: tuple[Endpoint, Endpoint], direction: Direction
) -> tuple[list[Difference], list[Change]]:
    """Return the differences that have a place in the body, and the changes to how it ended."""
    if endpoints[0].dialect is endpoints[1].dialect:
        found = differences(before.value, after.value, endpoints[0].shape(direction))
        return found, _endings(before, after, token_cap_differs=False)
    sent = endpoints[0].transcript(before.value, direction)
    received = endpoints[1].transcript(after.value, direction)
    token_cap_differs = sent.hit_token_cap != received.hit_token_cap
    return translation_differences(sent, received), _endings(before, after, token_cap_differs)


def _contradictions(before: Assembly, after: Assembly) -> Iterator[Difference]:
    """A contradiction that was there before the hop is not the hop's doing."""
    for path, deltas, snapshot in after.contradictions:
        if (path, deltas, snapshot) not in before.contradictions:
            yield Difference(
                path, "contradicted", Verdict.CORRUPTED, Role.OPAQUE, "snapshot", deltas, snapshot
            )


def _endings(before: Assembly, after: Assembly, token_cap_differs: bool) -> list[Change]:
    failed_before, failed_after = (
        bool(as_object(side.value).get("error")) for side in (before, after)
    )
    kinds = {
        "stream cut": before.ended and not after.ended,
        "cut stream ended cleanly": not before.ended and after.ended and not failed_after,
        "error hidden": failed_before and not failed_after,
        "ended with an error": before.ended and failed_after and not failed_before,
        "ending changed": token_cap_differs,
        "events made unreadable": len(after.unreadable_events) > len(before.unreadable_events),
    }
    return [Change("", kind, Verdict.CORRUPTED) for kind, happened in kinds.items() if happened]
