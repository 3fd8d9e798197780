"""Ask an upstream what it made of a recorded request.

The best evidence that it offers is taken: the prompt that it rendered (`servers`, `rendered`), the
body that it sent on (`servers`), or else what each part of the request costs in tokens (`counts`).
"""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from ....integrity.verdicts import Change, Verdict
from ....proxy.config.settings import Limits
from ....proxy.server.upstream import Upstream
from ...client import OUTBOUND
from ..recorded import Recorded, Resender
from ..recorded_alerts import Recurrence, needs_a_whole_reply, recurrences
from .counts import by_counts
from .finding import Evidence, PartCost
from .servers import reported_view

MOST_CALLS = 20
"""Two to learn the limit, two for alerts, six to find the server's kind, and ten for counts."""


class OwnView(msgspec.Struct, frozen=True):
    exchange: str
    evidence: Evidence
    server: str | None
    verdict: Verdict
    reason: str | None
    changes: tuple[Change, ...]
    omitted: int
    model: str | None
    tokens: int | None
    window: int | None
    parts: tuple[PartCost, ...]
    alerts: list[Recurrence]
    calls: int

    @property
    def has_found_something(self) -> bool:
        verdicts = {self.verdict, *(change.verdict for change in self.changes)}
        is_changed = not verdicts.isdisjoint({Verdict.ALTERED, Verdict.CORRUPTED})
        return is_changed or any(alert.again for alert in self.alerts)


def announcement(recorded: Recorded) -> Iterator[str]:
    record, target = recorded.record, recorded.target
    size = (
        f" The server counted {record.prompt_tokens:,} tokens in it."
        if record.prompt_tokens
        else ""
    )
    yield (
        f"Sending the request of {record.id[:8]}, whole or in part, to {target.model} at"
        f" {target.base_url}: at most {MOST_CALLS} calls, for the least output allowed.{size}"
    )
    if needs_a_whole_reply(recorded):
        yield "One call asks for a whole reply, since the alert is about that."
    if recorded.left_out:
        yield f"Left out, so that nothing is run or stored: {', '.join(recorded.left_out)}."


async def ask_upstream(recorded: Recorded) -> OwnView:
    """Raises `CallFailed`."""
    upstream = Upstream(OUTBOUND, Limits())
    try:
        resender = Resender(recorded, upstream)
        first = await resender.ask_first()
        alerts = [one async for one in recurrences(resender, first)]
        found = await reported_view(resender, first) or await by_counts(resender, first)
    finally:
        await upstream.close()
    comparison = found.examination.comparison(recorded.keys)
    return OwnView(
        exchange=recorded.record.id,
        evidence=found.evidence,
        server=found.server,
        verdict=comparison.verdict,
        reason=comparison.reason,
        # A route's `allow` does not reach beyond the last tap.
        changes=tuple(replace(change, allow=msgspec.UNSET) for change in comparison.changes),
        omitted=comparison.omitted,
        model=recorded.target.conceal(first.transcript.model) or None,
        tokens=first.tokens or found.tokens,
        window=found.window,
        parts=found.parts,
        alerts=alerts,
        calls=resender.calls,
    )
