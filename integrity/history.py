"""Compare a request with the turn before it: what it kept, added, rewrote and dropped.

One conversation can hold several threads, such as an agent's own and its subagents', with retries
and side questions among them. So "the turn before" is found by what was said, and not by order.
A request that continues none has no revisions.

A revision is something that the client did to what had been said. Its reminders moving along, its
way of sending a reply back, and a rule's replacements are none. Claude Code does revise the model's
calls: it trims the lines of an edit, and takes a needless `cd` off a command.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import islice, takewhile
from operator import attrgetter
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

from .dialects.transcript import Speaker, ToolCall, ToolKind, Transcript
from .edits import Edit, apply_edits, index_after
from .history_entries import (
    EntryKind,
    HistoryEntry,
    HistoryReader,
    HistoryRequest,
    Replacement,
    entries_of,
    shared_start,
)
from .jsontext.node import pointer
from .margins import squeezed
from .spans.delimited import without_fences

_MOST_TURNS = 24
_MOST_PARTNERS_TRIED = 8
_MOST_LINES_SOUGHT = 500
"""Each search reads the whole text, so a sample stands for a longer reply."""

_BYTES_BESIDE_A_TEXT = 60

_SHORTEST_REMINDER = 8
_SHORTEST_TELLING_TEXT = 20
"""A shorter text, such as "Done.", turns up in any thread."""

_SWITCHED_OFF = re.compile(r"\A(\w+): false(?:\n|\Z)|\n(\w+): false$", re.MULTILINE)
_FIELD_NAME = re.compile(r"^(\w+):", re.MULTILINE)
_WITHHELD = "[Not shown here, since it may hold what a rule replaced.]"


@dataclass(frozen=True, eq=False)
class HistoryTurn:
    """A request and its reply."""

    exchange: str
    request: HistoryRequest
    reply: Transcript
    is_cut: bool = False

    model: str | None = None
    """The one that was asked for, which some APIs name only in the path."""

    @property
    def sent(self) -> Sequence[HistoryEntry]:
        return self.request.entries

    @cached_property
    def replied(self) -> list[HistoryEntry]:
        return [entry for entry in entries_of(self.reply) if entry.kind is not EntryKind.ERROR]

    @cached_property
    def answer(self) -> list[HistoryEntry]:
        """What every client sends back. Many leave out thinking, citations and hosted tools."""
        calls = (part for _, part in self.reply.parts() if isinstance(part, ToolCall))
        hosted = {pointer(call.node.path) for call in calls if call.kind is ToolKind.BUILT_IN}
        said = (e for e in self.replied if e.kind in (EntryKind.TEXT, EntryKind.TOOL_CALL))
        return [entry for entry in said if entry.pointer not in hosted]

    @cached_property
    def keys(self) -> list[int]:
        return list(map(attrgetter("key"), self.sent))

    @cached_property
    def exact_keys(self) -> list[int]:
        return list(map(attrgetter("exact_key"), self.sent))

    @cached_property
    def opening(self) -> int:
        """The number of entries that are tools and instructions, before anybody speaks."""
        return sum(1 for _ in takewhile(lambda e: e.speaker is Speaker.SYSTEM, self.sent))

    @cached_property
    def ending(self) -> int:
        """The place of the first entry after the model last spoke."""
        spoken = (at for at in reversed(range(len(self.sent))) if self.sent[at].is_models)
        return next(spoken, self.opening - 1) + 1

    @cached_property
    def instructions(self) -> set[int]:
        """A note, such as a billing line, differs from one request to the next."""
        return {e.key for e in self.sent[: self.opening] if e.kind is not EntryKind.NOTE}

    @cached_property
    def own_bytes(self) -> int:
        """Estimate what it holds beside the entries that it shares with other turns."""
        replied = sum(2 * len(entry.text) for entry in self.replied)
        return self.request.own_chars + _BYTES_BESIDE_A_TEXT * len(self.sent) + replied

    @property
    def has_history(self) -> bool:
        return self.ending > self.opening


class RevisionKind(StrEnum):
    REWRITTEN = "rewritten"
    DROPPED = "dropped"
    ADDED = "added"
    MOVED = "moved"


class Revision(NamedTuple):
    """`before` points into the earlier request or its reply, and `after` into the later request."""

    kind: RevisionKind
    before: HistoryEntry | None
    after: HistoryEntry | None

    @property
    def description(self) -> str:
        entry = self.after or self.before
        assert entry
        return f"{entry.label} {entry.name}".rstrip() + f" {self.kind}"


class HistoryChange(NamedTuple):
    added: Sequence[HistoryEntry]
    """What is new at the end. A retry adds nothing."""

    continues: str | None = None
    """The exchange that was the turn before."""

    kept: int = 0
    """How many entries of that turn came again."""

    revisions: Sequence[Revision] = ()

    first_difference: str | None = None
    """The pointer at which it stops repeating that turn's request exactly, as a cache needs.

    A reminder that moved is such a place, and no revision. Where the request just ends early, this
    points into the earlier one. It is None if all was repeated, or if the upstream has the history.
    """

    @property
    def summary(self) -> str:
        counts = Counter(revision.description for revision in self.revisions)
        return ", ".join(what if n == 1 else f"{what} ({n:,} times)" for what, n in counts.items())


class RecentTurns:
    """The turns of one conversation that a request may continue."""

    def __init__(self, shared: HistoryReader | None = None) -> None:
        self._turns: list[HistoryTurn] = []
        """The newest comes first."""

        self._continued = set[str]()
        self.reader = HistoryReader(shared)

    @property
    def size_bytes(self) -> int:
        """Estimate what it holds. The turns of one thread share most of their entries."""
        ends = [turn.request.chars for turn in self._turns if turn.exchange not in self._continued]
        return sum(ends) + sum(map(attrgetter("own_bytes"), self._turns))

    def add(self, turn: HistoryTurn) -> HistoryChange:
        """Compare it with the turn that it continues, and remember it."""
        change = self._change_in(turn) or HistoryChange(turn.sent)
        self._turns.insert(0, turn)
        self._continued |= {change.continues} if change.continues else set()
        if len(self._turns) > _MOST_TURNS:
            # However long a subagent works, the end of its parent's thread stays.
            passed = [one for one in self._turns if one.exchange in self._continued]
            self._turns.remove(oldest := (passed or self._turns)[-1])
            self._continued.discard(oldest.exchange)
        return change

    def find(self, exchange: str | None) -> HistoryTurn | None:
        return next((turn for turn in self._turns if turn.exchange == exchange), None)

    def _change_in(self, turn: HistoryTurn) -> HistoryChange | None:
        size = len(turn.keys)
        turns = [t for t in self._turns if len(t.keys) <= size or not _came_after(t, turn)]
        if not turns:
            return None
        if turn.request.is_kept_upstream:
            return next((compare(one, turn) for one in turns if continues(one, turn)), None)
        usual = compare(turns[0], turn) if turns[0].answer and continues(turns[0], turn) else None
        if usual and not usual.revisions:
            return usual
        among = set(turn.keys).intersection
        shared = [len(among([*t.keys[t.opening :], *(e.key for e in t.answer)])) for t in turns]
        nearest = [one for one, number in zip(turns, shared, strict=True) if number == max(shared)]
        if any(continues(one, turn) for one in nearest):
            # After a side question or a failed turn, a client goes on from the turn before that.
            changes = (compare(one, turn) for one in nearest)
            newest = next(changes)
            direct = (c for c in changes if not (c.revisions or any(e.is_models for e in c.added)))
            return next(direct, newest) if newest.revisions else newest
        replaced = self._replaced_by(turn, turns)
        return compare(replaced, turn) if replaced else None

    def _replaced_by(self, turn: HistoryTurn, turns: Sequence[HistoryTurn]) -> HistoryTurn | None:
        """Find the history in whose place a request has only a summary, or nothing.

        A subagent's first request looks the same, but then its parent is waiting for a tool.
        """
        alike = (one for one in turns if one.instructions == turn.instructions and one.has_history)
        ends = (one for one in turns if one.exchange not in self._continued)
        is_waiting = any(e.kind is EntryKind.TOOL_CALL for one in ends for e in one.answer)
        texts = (e.text for e in turn.sent[turn.opening :] if e.kind is EntryKind.TEXT)
        is_summed_up = any(retells(text, turns[0].reply.text) for text in texts)
        is_replaced = is_summed_up or (turn.instructions and not is_waiting)
        return next(alike, None) if is_replaced else None


def continues(earlier: HistoryTurn, later: HistoryTurn) -> bool:
    """Shared instructions show nothing, and nor does a block that an agent gives every thread."""
    if reply_id := later.request.head.previous_reply:
        return reply_id == earlier.reply.reply_id
    if stored := later.request.head.stored_conversation:
        return stored == earlier.request.head.stored_conversation
    has = set(later.keys).__contains__
    spoken = earlier.sent[earlier.opening :]
    first = list(takewhile(lambda entry: not entry.is_models, spoken))
    has_same_instructions = earlier.instructions == later.instructions
    for entry in (entry for entry in earlier.answer if has(entry.key)):
        is_telling = entry.kind is EntryKind.TOOL_CALL or len(entry.text) >= _SHORTEST_TELLING_TEXT
        if is_telling or has_same_instructions or any(has(one.key) for one in spoken):
            return True
    since = [*spoken[len(first) :], *earlier.answer]
    if earlier.has_history and 2 * sum(has(entry.key) for entry in since) > len(since):
        return True
    # A call that makes up a title has the same question under other instructions.
    goes_on = later.has_history and not earlier.has_history
    return bool(first) and (goes_on or has_same_instructions) and all(has(e.key) for e in first)


def retells(text: str, answer: str, apart_from: str = "") -> bool:
    """Say whether a text is mostly the prose of a reply, as a summary or a subagent's report is.

    Code is left out, because a file that a model wrote is the user's once it is on the disk.
    """
    lines = list(filter(None, map(str.strip, without_fences(answer).split("\n"))))
    step = 1 + len(lines) // _MOST_LINES_SOUGHT
    shared = [line for line in lines[::step] if line in text] * step
    if sum(len(line.replace(apart_from, "")) for line in shared) < _SHORTEST_TELLING_TEXT:
        return False
    return 2 * sum(map(len, shared)) >= min(sum(map(len, lines)), len(without_fences(text)))


def compare(earlier: HistoryTurn, later: HistoryTurn) -> HistoryChange:
    # What the upstream keeps is not sent again, so none of it can have been dropped.
    is_kept = earlier.request.is_kept_upstream or later.request.is_kept_upstream
    if is_kept or earlier.request.stored_context != later.request.stored_context:
        known = {*earlier.keys[: earlier.opening]}
        return HistoryChange([e for e in later.sent if e.key not in known], earlier.exchange)
    at, place = shared_start(earlier.exact_keys, later.exact_keys), None
    if at < len(earlier.sent):
        place = (later if at < len(later.sent) else earlier).sent[at].pointer
    # Most requests only add to the turn before. Thinking may come back in several fields.
    old_keys = earlier.keys + [entry.key for entry in earlier.replied]
    has_thought = any(entry.kind is EntryKind.THINKING for entry in earlier.replied)
    if later.keys[: (kept := len(old_keys))] == old_keys and not has_thought:
        return HistoryChange(later.sent[kept:], earlier.exchange, kept, [], place)
    alignment = _HistoryAlignment(earlier, later)
    revisions, added = alignment.revisions(), alignment.added()
    return HistoryChange(added, earlier.exchange, len(alignment.partners), revisions, place)


class _HistoryAlignment:
    """Give each entry of the earlier turn its partner in the later request, if it has one."""

    def __init__(self, earlier: HistoryTurn, later: HistoryTurn) -> None:
        self._earlier, self._later = earlier, later
        self._old, self._new = [*earlier.sent, *earlier.replied], later.sent
        self._old_keys = [*earlier.keys, *(entry.key for entry in earlier.replied)]
        self._start = start = shared_start(self._old_keys, later.keys)
        self._ending = max(later.ending, start)
        self._end = self._end_of_history()
        self.partners = dict(zip(range(start), range(start), strict=True))
        self._revised: dict[int, tuple[RevisionKind, int | None]] = {}

        # A gap lies between two stretches that are the same. The last has all that is new.
        old, new, gaps = start, start, list[tuple[range, range]]()
        same = LCSseq.editops(self._old_keys[start:], later.keys[start : self._end])
        for a, b, size in same.as_matching_blocks():
            a, b = a + start, b + start
            self.partners.update(zip(range(a, a + size), range(b, b + size), strict=True))
            gaps.append((range(old, a), range(new, b if size else len(self._new))))
            old, new = a + size, b + size
        self._gaps, self._free = gaps, {at for _, come in gaps for at in come}
        # Servers name the field for thinking differently, so some clients fill in several.
        thoughts = {e.text for e in earlier.replied if e.kind is EntryKind.THINKING}
        thinking = [at for at in self._free if self._new[at].kind is EntryKind.THINKING]
        self._free -= {at for at in thinking if at < self._end and self._new[at].text in thoughts}
        for gone, come in gaps:
            self._match_newest([at for at in gone if at >= earlier.ending], come)
        self._match_moved([at for gone, _ in gaps for at in gone if self._is_open(at)])
        for gone, come in gaps:
            self._match_in_order([at for at in gone if self._is_open(at)], come)

    def revisions(self) -> list[Revision]:
        found = []
        for gone, come in self._gaps:
            for at in filter(self._revised.__contains__, gone):
                how, to = self._revised[at]
                found.append(Revision(how, self._old[at], None if to is None else self._new[to]))
            if come is not self._gaps[-1][1]:
                put_in = (self._new[at] for at in come if at in self._free)
                found += (Revision(RevisionKind.ADDED, None, entry) for entry in put_in)
        return list(_without_values(found))

    def added(self) -> list[HistoryEntry]:
        return [self._new[at] for at in self._gaps[-1][1] if at in self._free]

    def _end_of_history(self) -> int:
        """What follows the reply is new, however much it looks like something that came before."""
        known, keys = set(self._earlier.keys), self._later.keys
        first_at = {keys[at]: at for at in reversed(range(self._start, len(keys)))}
        for entry in reversed(self._earlier.answer):
            if entry.key not in known and (at := first_at.get(entry.key)) is not None:
                return at + len(list(takewhile(lambda e: e.is_models, self._new[at:])))
        return self._ending

    def _match_newest(self, gone: Sequence[int], come: range) -> None:
        """The last question and its reply are resent for the first time, often in another form."""
        free = self._free_by_slot(come)
        self._match_joined(gone, free[Speaker.ASSISTANT, EntryKind.TEXT, ""])
        for at in filter(self._is_open, gone):
            places = free[self._old[at].slot]
            tried = islice(places, _MOST_PARTNERS_TRIED)
            for to in [to for to in tried if self._says_the_same(self._old[at], self._new[to])][:1]:
                places.remove(to)
                self._pair(at, to)

    def _match_moved(self, lost: Sequence[int]) -> None:
        free, later = defaultdict[Hashable, deque[int]](deque), self._later
        for at in sorted(self._free):
            free[self._new[at].key, self._new[at].call_id].append(at)
        # A question that is asked again is new, even as its first asking is dropped.
        newest = (at for at in self._free if at >= later.ending)
        asked = [at for at in newest if self._new[at].speaker is Speaker.USER]
        for at in lost:
            entry = self._old[at]
            if not (places := free.get((entry.key, entry.call_id))) or asked == [places[0]]:
                continue
            is_an_instruction = at < self._earlier.opening and places[0] < later.opening
            is_a_reminder = entry.is_context and entry.kind is EntryKind.TEXT
            if at >= self._earlier.ending or (is_a_reminder and not is_an_instruction):
                self._pair(at, places.popleft())
            elif places[0] < self._ending:
                self._pair(at, places.popleft(), RevisionKind.MOVED)

    def _match_in_order(self, gone: Sequence[int], come: range) -> None:
        free = self._free_by_slot(come)
        for at in gone:
            old, places = self._old[at], free[self._old[at].slot]
            is_due = at < len(self._earlier.sent) or (old.pointer, old.key) in self._owed
            if places and self._says_the_same(old, self._new[places[0]]):
                self._pair(at, places.popleft())
            # After the reply, only a result shows by its id that it is an old one.
            elif places and (places[0] < self._end or old.call_id):
                self._pair(at, places.popleft(), RevisionKind.REWRITTEN if is_due else None)
            elif is_due:
                self._revised[at] = RevisionKind.DROPPED, None

    def _free_by_slot(self, come: range) -> defaultdict[Hashable, deque[int]]:
        free = defaultdict[Hashable, deque[int]](deque)
        for at in filter(self._free.__contains__, come):
            free[self._new[at].slot].append(at)
        return free

    def _match_joined(self, gone: Sequence[int], texts: deque[int]) -> None:
        """A reply may come in several texts, as around citations, and go back as one."""
        replied = (at for at in gone if at >= len(self._earlier.sent))
        parts = [at for at in replied if self._old[at].kind is EntryKind.TEXT]
        if len(parts) > 1 and texts:
            joined = "".join(self._old[at].text for at in parts)
            if squeezed(joined) == squeezed(self._new[texts[0]].text):
                self.partners |= dict.fromkeys(parts, texts[0])
                self._free.remove(texts.popleft())

    def _says_the_same(self, before: HistoryEntry, after: HistoryEntry) -> bool:
        if before.kind is EntryKind.TOOL_CALL:
            after = _without_defaults(after, before)
        if before.key == after.key or (before.kind is after.kind and after.fits(before.text)):
            return True
        # A proxy that has forgotten a stand-in may fail to put it back.
        if before.is_models and before.fits(after.text):
            return True
        # A reminder was joined to the newest message, and is now joined to the next.
        old, new = before.text.strip(), after.text.strip()
        if len(old) < len(new) + _SHORTEST_REMINDER:
            return False
        forwards, backwards = self._newest_texts
        if old.startswith(new):
            return _has_one_starting(backwards, old.removeprefix(new).strip()[::-1])
        return old.endswith(new) and _has_one_starting(forwards, old.removesuffix(new).strip())

    @cached_property
    def _newest_texts(self) -> tuple[list[str], list[str]]:
        texts = [entry.text.strip() for entry in self._new[self._later.ending :]]
        return sorted(texts), sorted(text[::-1] for text in texts)

    @cached_property
    def _owed(self) -> set[tuple[str, int]]:
        """A client owes a reply nothing if it was cut, was one of several, or is asked for anew."""
        earlier, later = self._earlier, self._later
        is_whole = not (earlier.is_cut or earlier.reply.error.exists)
        is_asked_anew = later.keys[later.opening :] == earlier.keys[earlier.opening :]
        is_chosen = is_whole and len(earlier.reply.stop_reasons) < 2 and not is_asked_anew
        return {(entry.pointer, entry.key) for entry in earlier.answer if is_chosen}

    def _is_open(self, at: int) -> bool:
        return at not in self.partners and at not in self._revised

    def _pair(self, old: int, new: int, how: RevisionKind | None = None) -> None:
        self._free.remove(new)
        if how:
            self._revised[old] = how, new
        else:
            self.partners[old] = new


def _came_after(one: HistoryTurn, turn: HistoryTurn) -> bool:
    """Say whether a longer `one` goes on from `turn`, though a clock or a queue put it first."""
    if not turn.answer:
        return False
    shared = shared_start(one.keys, turn.keys)
    following = one.keys[shared : len(turn.keys) + len(turn.replied)]
    return shared >= max(len(turn.keys) - 1, 1) and turn.answer[-1].key in following


def _without_values(revisions: Sequence[Revision]) -> Iterator[Revision]:
    """Side by side, a value and its replacement would tell what the replacement stands for."""
    # The parts of a reply may be rewritten as one, so that the others count as dropped.
    is_reply_masked = False
    for kind, before, after in revisions:
        is_masked = bool(before and before.is_models and is_reply_masked)
        if before and after:
            hidden = Counter(after.text[start:end] for start, end in after.hidden())
            is_new = (not text or before.text.count(text) < n for text, n in hidden.items())
            is_masked = kind is RevisionKind.REWRITTEN and any(is_new)
            is_reply_masked = is_masked and before.is_models
        if before and is_masked:
            before = before._replace(text=_WITHHELD, replacements=())
        yield Revision(kind, before, after)


def _without_defaults(call: HistoryEntry, written: HistoryEntry) -> HistoryEntry:
    """A client that checks a call against its schema fills in the switches that were left off."""
    names, switches = set(_FIELD_NAME.findall(written.text)), _SWITCHED_OFF.finditer(call.text)
    cuts = [Edit("", *m.span(), "") for m in switches if (m[1] or m[2]) not in names]
    moved = index_after(cuts)
    places = [Replacement(rule, moved(start), moved(end)) for rule, start, end in call.replacements]
    return call._replace(text=apply_edits(call.text, cuts), replacements=places)


def _has_one_starting(ordered: Sequence[str], start: str) -> bool:
    at = bisect_left(ordered, start)
    return at < len(ordered) and ordered[at].startswith(start)
