"""A prompt that was being cached is not any more, though the cache cannot have expired.

Models differ in what they cache, so that is learnt from each route's replies. A cache that nobody
asked for may miss for no reason. Once a route's has done so and recovered, only a run of misses or
a change in the request is an alert.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from math import inf
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
from msgspec.structs import replace

from ...integrity.dialects.transcript import Setting, Speaker
from ...integrity.history import HistoryTurn
from ...integrity.history_entries import EntryKind
from ...integrity.jsontext.node import ABSENT, Node, pointer
from ..alerts import Alert
from ..exchange import Capture
from ..vocabulary import TapName
from .prefix import Divergence, PrefixBreak, PromptPart, divergences, steps_by_tap, who_broke
from .seen import Seen, TurnAtTap

EVENT = "cache.lost"

_FEWEST_TOKENS = 500
"""Some servers count their own preamble as cached, and so little is not worth an alert."""

_MISSES_IN_A_RUN = 4
_FEWEST_CHARS_COMPACTED = 200
_USUAL_LIFETIME_SECONDS = 300
_SECONDS = {b"m": 60, b"h": 3_600}

# Inside a string the quote would be escaped, so a text that speaks of these does not match.
_OPTION = re.compile(
    rb"cache(_control|Point|(?<=prompt_cache)_(?:breakpoint|key|options|retention))"
    rb'"\s*:\s*(\{[^{}]*\}|"[^"]*")'
)
_LIFETIME = re.compile(rb'"(\d{1,4})([mh])"')
_PART_OF_THE_PROMPT = {
    Setting.THINKING: "off",
    Setting.EFFORT: None,
    Setting.VERBOSITY: None,
    Setting.TOOL_CHOICE: "auto",
    Setting.PARALLEL_TOOL_CALLS: True,
    Setting.OUTPUT_FORMAT: "text",
}
"""Each has the value that leaving it out stands for."""

_ADVICE = {
    "provider-switch": "Each has its own cache, so pin one in the router's settings.",
    "upstream": "The provider may have missed, or a router changed the request or the account.",
}


class Caching(msgspec.Struct, frozen=True):
    """What a route and model were seen to do."""

    smallest_tokens: int | None = None
    needs_no_mark: bool = False
    misses_at_random: bool = False
    skips_billing_line: bool = False


class _CacheOptions(NamedTuple):
    """What a request says about caching. A place is that of the message or value which says it."""

    marked_at: str = ""
    key_at: str = ""
    key_hash: int = 0
    lifetime_seconds: int = _USUAL_LIFETIME_SECONDS


class _CacheUse(NamedTuple):
    prompt: int
    read: int
    written: int
    options: Mapping[TapName, _CacheOptions]

    times: tuple[float, float | None]
    """By hopdiff's clock, and by the reply's own."""

    misses: int = 0  # In a row, up to this turn.
    is_unexplained_miss: bool = False

    @property
    def held(self) -> int:
        return min(self.read + self.written, self.prompt)


class _CacheUses(WeakKeyDictionary[HistoryTurn, _CacheUse]):
    """Each lasts for as long as its turn is remembered."""


def lost_cache(seen: Seen) -> Iterator[Alert]:
    seen.remember_turn()
    if not (seen.is_answered and (usage := seen.reply.usage).prompt_tokens):
        return
    caching = seen.known("caching", Caching)
    read, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    if not ((read or written or caching.smallest_tokens) and (step := seen.step)):
        return
    steps = steps_by_tap(seen)
    # Taps that saw the same request share a turn, and its body is searched once.
    requests = {at_tap.turn: seen.exchange.requests[tap] for tap, at_tap in steps.items()}
    stated = {turn: _options_in(request) for turn, request in requests.items()}
    options = {tap: stated[at_tap.turn] for tap, at_tap in steps.items()}
    times = seen.exchange.started, _created(seen)
    uses = seen.of_conversation(_CacheUses)
    before = uses.get(step.before) if step.before else None
    uses[step.turn] = use = _CacheUse(max(usage.prompt_tokens, read), read, written, options, times)
    _learn(seen, step, caching, before, use)
    if not (before and (expected := _expected(seen, caching, before, use))):
        return
    broken = _break_in(seen, step, caching, before, use, expected)
    if broken is None:
        return
    is_by_chance = broken.cause == "upstream" and not (before.written or written)
    is_warm = before.held >= _FEWEST_TOKENS
    misses = before.misses + 1
    uses[step.turn] = use._replace(misses=misses, is_unexplained_miss=is_by_chance and is_warm)
    is_doubtful = not broken.place and (not is_warm or (is_by_chance and caching.misses_at_random))
    if is_doubtful and misses < _MISSES_IN_A_RUN:
        return
    earlier = (
        f"the turn before had {expected:,} cached"
        if is_warm
        else f"this route has cached as few as {caching.smallest_tokens:,}"
    )
    advice = _ADVICE.get(broken.cause, "Keep that the same from turn to turn.")
    said = f"{read:,} of {use.prompt:,} tokens were read from the cache, though {earlier}."
    yield Alert(
        EVENT,
        f"{said} {broken.description} {advice}",
        broken.fields(seen) | {"tokens": expected - read},
        once_for=(seen.route, seen.model, broken.cause),
    )


def _learn(
    seen: Seen, step: TurnAtTap, caching: Caching, before: _CacheUse | None, use: _CacheUse
) -> None:
    if use.held < _FEWEST_TOKENS:
        return
    caching = replace(caching, smallest_tokens=min(use.held, caching.smallest_tokens or use.held))
    if not (use.options[seen.exchange.last_tap].marked_at or step.turn.request.stored_context):
        caching = replace(caching, needs_no_mark=True)
    if before and before.is_unexplained_miss and use.read:
        caching = replace(caching, misses_at_random=True)
    if before and use.read >= before.held > 0 and (place := step.change.first_difference):
        opening = step.turn.sent[: step.turn.opening]
        if any(entry.kind is EntryKind.NOTE and entry.pointer == place for entry in opening):
            caching = replace(caching, skips_billing_line=True)
    seen.note("caching", caching)


def _expected(seen: Seen, caching: Caching, before: _CacheUse, use: _CacheUse) -> int:
    """Return the tokens that should have been read, or 0 if nothing much is missing."""
    if min(before.prompt, use.prompt) < (caching.smallest_tokens or inf):
        return 0
    is_presumed = caching.needs_no_mark and max(before.held, use.held) < _FEWEST_TOKENS
    expected = before.prompt if is_presumed else before.held
    # A request may ask for a long life for only its start.
    stated = before.options[seen.exchange.last_tap].lifetime_seconds
    lifetime = _USUAL_LIFETIME_SECONDS if use.read >= _FEWEST_TOKENS else stated
    gaps = (now - then for then, now in zip(before.times, use.times, strict=True) if then and now)
    is_missing = expected >= _FEWEST_TOKENS and use.read < expected / 2
    return expected if is_missing and max(gaps) < lifetime else 0


def _break_in(
    seen: Seen, step: TurnAtTap, caching: Caching, before: _CacheUse, use: _CacheUse, expected: int
) -> PrefixBreak | None:
    """Return None if the miss is one that a healthy conversation has."""
    steps, found = steps_by_tap(seen), dict[TapName, list[Divergence]]()
    asked = steps.get("client", step)
    if not (step.before and asked.before) or _is_another_prompt(asked, before, use):
        return None
    for tap, at_tap in steps.items():
        places = [
            *_changed_options(before.options.get(tap), use.options[tap]),
            *_changed_settings(at_tap),
            *divergences(seen, tap),
        ]
        found[tap] = [place for place in places if _matters(place, at_tap, caching, before)]
    broken = who_broke(seen, step, found)
    if broken.cause == "client" and _is_compacted(asked):
        return None
    if not (broken.place or asked.change.added):  # It is a retry.
        return None
    # Providers strip old thinking and cache in blocks, so only an early change explains a part.
    reaches = (_share_before(place, step.before) for place in found[seen.exchange.last_tap])
    is_explained = min(reaches, default=1) * before.prompt < expected / 2
    is_total = use.read < _FEWEST_TOKENS <= before.held
    is_unchanged = not broken.place and use.read < _FEWEST_TOKENS
    return broken if is_explained or is_total or is_unchanged else None


def _is_another_prompt(step: TurnAtTap, before: _CacheUse, use: _CacheUse) -> bool:
    """The client chose another model, or let the server shorten the history."""
    turn, earlier = step.turn, step.before or step.turn
    entries = (*earlier.replied, *step.change.added, *turn.replied)
    return (
        earlier.model != turn.model
        or any(entry.kind is EntryKind.SUMMARY for entry in entries)
        or (turn.request.head.may_be_shortened and use.prompt < before.prompt)
    )


def _is_compacted(step: TurnAtTap) -> bool:
    """The client dropped what somebody said, or made it much shorter."""
    saved = 0
    for _, old, new in step.change.revisions:
        if old and old.speaker is not Speaker.SYSTEM and old.kind is not EntryKind.THINKING:
            saved += len(old.text) - len(new.text) if new else _FEWEST_CHARS_COMPACTED
    return saved >= _FEWEST_CHARS_COMPACTED


def _matters(place: Divergence, step: TurnAtTap, caching: Caching, before: _CacheUse) -> bool:
    earlier = step.before or step.turn
    is_at_the_end = place.part is PromptPart.HISTORY and place.old in earlier.sent[earlier.ending :]
    if is_at_the_end and not step.change.revisions:
        # A reminder that moves along does no harm after the end of what was cached.
        return _share_before(place, earlier) * before.prompt < (before.held or inf)
    return not (place.part is PromptPart.BILLING_LINE and caching.skips_billing_line)


def _share_before(place: Divergence, earlier: HistoryTurn) -> float:
    if place.part is not PromptPart.HISTORY:
        return 0
    same = takewhile(lambda entry: entry is not place.old, earlier.sent)
    return sum(len(e.text) for e in same) / max(sum(len(e.text) for e in earlier.sent), 1)


def _changed_settings(step: TurnAtTap) -> Iterator[Divergence]:
    old, new = (step.before or step.turn).request.head, step.turn.request.head
    stored = [node for node in old.stored_context if node not in new.stored_context]
    if stored and not step.turn.request.is_kept_upstream:
        yield Divergence(PromptPart.CACHE_OPTIONS, pointer(stored[0].path))
    for setting, default in _PART_OF_THE_PROMPT.items():
        was, now = (head.settings.get(setting, ABSENT) for head in (old, new))
        if (was.value if was.exists else default) != (now.value if now.exists else default):
            yield Divergence(PromptPart.SETTINGS, pointer(now.path or was.path))


def _changed_options(old: _CacheOptions | None, new: _CacheOptions) -> Iterator[Divergence]:
    if old and old.marked_at and not new.marked_at:
        yield Divergence(PromptPart.CACHE_OPTIONS, old.marked_at)
    if old and old.key_hash != new.key_hash:
        yield Divergence(PromptPart.CACHE_OPTIONS, new.key_at or old.key_at)


def _options_in(request: Capture) -> _CacheOptions:
    options = _CacheOptions()
    for found in _OPTION.finditer(request.body or b""):
        name, value = found.groups()
        if name == b"_key":
            options = options._replace(key_at=_place_of(request, found), key_hash=hash(value))
        elif stated := _LIFETIME.search(value):
            seconds = max(int(stated[1]) * _SECONDS[stated[2]], options.lifetime_seconds)
            options = options._replace(lifetime_seconds=seconds)
        if name in (b"_control", b"Point", b"_breakpoint") and not options.marked_at:
            options = options._replace(marked_at=_place_of(request, found))
    return options


def _place_of(request: Capture, option: re.Match[bytes]) -> str:
    at = option.start(2)
    run = next(run for run in request.outline if run.byte_ends and at < run.byte_ends[-1])
    return pointer(run.path_of(bisect_right(run.byte_ends, at))) or "/"


def _created(seen: Seen) -> float | None:
    assembly = seen.assembly
    reply = Node(assembly and assembly.value)
    inner = reply.field("response")
    time = (inner if inner.exists else reply).field("created", "created_at", "createTime")
    with suppress(ValueError, OverflowError):
        return (
            datetime.fromisoformat(time.text).timestamp() if time.text else float(str(time.value))
        )
    return None
