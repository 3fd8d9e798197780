"""Find where a request stops repeating the turn before, and at which tap that first shows.

Only what differs at the last tap can have reached the provider. An earlier tap is blamed only if
the same part of the request differs there too.
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import Literal, NamedTuple

from ...integrity.history import HistoryTurn
from ...integrity.history_entries import EntryKind, HistoryEntry, shared_start
from ...integrity.jsontext.node import pointer
from ...integrity.scrubbing.decisions import without_matches
from ..vocabulary import TapName
from .seen import Seen, TurnAtTap

Cause = Literal["client", "hopdiff", "gateway", "provider-switch", "upstream"]

_CULPRITS = {"client": "The client", "hopdiff": "A hopdiff rule or drill", "gateway": "The gateway"}


class PromptPart(IntEnum):
    """A change in one of these spoils those that follow it."""

    MODEL = auto()
    CACHE_OPTIONS = auto()
    TOOLS = auto()
    SYSTEM_TEXT = auto()
    BILLING_LINE = auto()
    SETTINGS = auto()
    HISTORY = auto()
    LAST_REPLY = auto()


class Divergence(NamedTuple):
    """The first place in one part at which two turns differ."""

    part: PromptPart

    pointer: str
    """It points into the earlier turn if the later has nothing there."""

    old: HistoryEntry | None = None
    new: HistoryEntry | None = None
    position: int = 0  # Among the part's entries.


class PrefixBreak(NamedTuple):
    cause: Cause
    description: str
    place: Divergence | None = None

    def fields(self, seen: Seen) -> dict[str, object]:
        is_seen = self.cause != "upstream"
        command = f"hopdiff show {seen.exchange.id[:8]}" if is_seen else seen.probe_command
        where = self.place.pointer if self.place else None
        return {"cause": self.cause, "pointer": where, "command": command}


def steps_by_tap(seen: Seen) -> dict[TapName, TurnAtTap]:
    return {tap: step for tap in seen.exchange.requests if (step := seen.step_at(tap))}


def divergences(seen: Seen, tap: TapName) -> Iterator[Divergence]:
    """Yield one for each part of the earlier request's text that is not repeated exactly."""
    step, endpoint = seen.step_at(tap), seen.exchange.endpoint_at(tap)
    if not (step and step.before and endpoint):
        return
    turns = step.before, step.turn
    is_kept = any(turn.request.is_kept_upstream for turn in turns)
    unseen = pointer(endpoint.dialect.history_path) if is_kept else None
    earlier, later = (_by_part(turn, unseen) for turn in turns)
    for part in sorted(earlier.keys() | later.keys()):
        old, new = earlier.get(part, []), later.get(part, [])
        at = shared_start([e.exact_key for e in old], [e.exact_key for e in new])
        if at < len(old) or (at < len(new) and part is not PromptPart.HISTORY):
            was, now = (entries[at] if at < len(entries) else None for entries in (old, new))
            yield Divergence(part, (now or old[at]).pointer, was, now, at)


def _by_part(turn: HistoryTurn, unseen: str | None) -> dict[PromptPart, list[HistoryEntry]]:
    """`unseen` is the place of a history that the upstream keeps, and that is not sent again."""
    parts = {} if unseen else {PromptPart.HISTORY: list(turn.sent[turn.opening :])}
    kinds = {EntryKind.TOOL: PromptPart.TOOLS, EntryKind.NOTE: PromptPart.BILLING_LINE}
    deferred = {pointer(tool.node.path) for tool in turn.request.head.tools if tool.is_deferred}
    for entry in turn.sent[: turn.opening]:
        if entry.pointer not in deferred and not (unseen and entry.pointer.startswith(unseen)):
            parts.setdefault(kinds.get(entry.kind, PromptPart.SYSTEM_TEXT), []).append(entry)
    return parts


def who_broke(
    seen: Seen, step: TurnAtTap, found: Mapping[TapName, Sequence[Divergence]]
) -> PrefixBreak:
    """`step` is the last tap's, and `found` has what differs at each tap."""
    last_tap = seen.exchange.last_tap
    if not found[last_tap]:
        return _beyond_the_taps(step)
    sent = min(found[last_tap], key=lambda place: place.part)
    places = ((tap, place) for tap in found for place in found[tap])
    tap, place = next((t, p) for t, p in places if _leads_to(seen, t, p, sent))
    cause: Cause = "hopdiff" if tap == "client" and _is_a_rules_doing(seen, place) else tap
    part = place.part.name.lower().replace("_", " ")
    said = f"{_CULPRITS[cause]} changed the {part} since the turn before, first at {place.pointer}."
    return PrefixBreak(cause, said, place)


def _leads_to(seen: Seen, tap: TapName, place: Divergence, sent: Divergence) -> bool:
    if place.part is PromptPart.BILLING_LINE and sent.part is PromptPart.SYSTEM_TEXT:
        # Other APIs have no place for that line, so a gateway may put it in the system text.
        return bool(place.new and sent.new and place.new.text.strip() in sent.new.text)
    exchange = seen.exchange
    is_translated = exchange.endpoint_at(tap) is not exchange.endpoint_at(exchange.last_tap)
    return place.part is sent.part and (is_translated or place.position <= sent.position)


def _is_a_rules_doing(seen: Seen, place: Divergence) -> bool:
    """The client's request is kept with its edits, so one turn has a match where the other has not.

    Where the value is no rule's match, it was the client that put another in its place.
    """
    if not (place.old and place.new):
        return False
    return any(
        masked.replacements
        and masked.text != bare.text
        and masked.fits(bare.text)
        and without_matches(bare.text, rules=seen.rules) != bare.text
        for masked, bare in [(place.old, place.new), (place.new, place.old)]
    )


def _beyond_the_taps(step: TurnAtTap) -> PrefixBreak:
    same = "The request repeats the turn before"
    earlier, later = (step.before or step.turn).reply, step.turn.reply
    asked = (step.before or step.turn).model, step.turn.model
    for old, new in [(earlier.provider, later.provider), (earlier.model, later.model), asked]:
        if old and new and old != new:
            return PrefixBreak("provider-switch", f"{same}, but {new} answered, and not {old}.")
    return PrefixBreak("upstream", f"{same}, so the cause lies beyond the last tap.")
