"""Compare what was said and what was thought, and who said it.

A translator's joining and splitting of texts is undone first, so that they compare one to one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from ...dialects.dialect import Feature
from ...dialects.shape import PROSE, REASONING, Noun
from ...dialects.transcript import Aside, Speaker, Thinking
from ...verdicts import Verdict
from ..alignment import unmatched
from ..differences import Happening, differences, one_sided
from .habits import Aspect, weigh
from .sides import Counterparts, Entry, Matching, Side

_END_CHARS = 40
_URL_SAFE = str.maketrans("+/", "-_")
# A call's id may not hold `=`, so there the padding becomes `_`, and `__` sets a signature off.
_MORE_OF_A_SIGNATURE = re.compile(r"[=_]{0,2}+[\w-]")
_END_OF_A_SIGNATURE = re.compile(r"[\w-](?<!__)\Z")

SEPARATORS = ("", "\n", "\n\n", " ")
_LOOK_AHEAD = 50
"""A joined text is searched for at most this many texts in a row that are not in it."""


def compare_texts(sent: Side, received: Side, found: Matching) -> None:
    a, b = sent.entries.texts, received.entries.texts
    a, b = _system_first(a, b), _system_first(b, a)
    # A note that became no text must not be taken for the old form of another text.
    a, lost = _apart_from_lone_notes(a, b)
    b, gained = _apart_from_lone_notes(b, a)
    missing = {note for note in {entry.key for entry in lost} if not received.holds(note)}
    found.lost |= {entry: Verdict.ALTERED for entry in lost if entry.key in missing}
    found.gained |= dict.fromkeys(gained, Verdict.ALTERED)
    pairs = list(found.match(*_unjoined(a, b), weigh=_weigh_text))
    if received.is_reply:
        _check_joins(pairs, found)
    for before, after in pairs:
        found.differences += differences(before.value, after.value, PROSE, before.path)
        is_hoisted = (
            before.speaker is after.speaker is Speaker.SYSTEM and before.run and not after.run
        )
        if is_hoisted and received.has_place_for(Feature.LATE_SYSTEM):
            found.report(before, Happening.MOVED, Verdict.ALTERED)
        if before.speaker is not after.speaker:
            speakers = before.speaker.value, after.speaker.value
            found.changed(before, Noun.ROLE, *speakers, weigh(Aspect.SPEAKER, *speakers))


def _check_joins(pairs: Sequence[Counterparts], found: Matching) -> None:
    """A reply's parts may end anywhere, so a separator in mid-sentence changes what is read."""
    for (old, new), (next_old, next_new) in pairwise(pairs):
        is_a_join = new.part is next_new.part and old.position + 1 == next_old.position
        is_mid_sentence = new.key[-1].isalnum() and not next_new.key[0].isupper()
        if is_a_join and is_mid_sentence and new.key + next_new.key not in new.part.node.text:
            found.changed(next_old, "text", old.key + next_old.key, new.part.node.text)


def _weigh_text(entry: Entry) -> Verdict:
    """Some APIs refuse a blank text, and others a message with none."""
    is_slight = isinstance(entry.part, Aside) or entry.key.isspace()
    return Verdict.ALTERED if is_slight else Verdict.CORRUPTED


def _system_first(texts: Sequence[Entry], others: Sequence[Entry]) -> list[Entry]:
    """Some APIs have one place for system text. What became a user's text stays where it is."""
    in_system, elsewhere = (
        "\0".join(e.key for e in others if (e.speaker is Speaker.SYSTEM) is is_system)
        for is_system in (True, False)
    )

    def is_gathered(entry: Entry) -> bool:
        ends = entry.key[:_END_CHARS], entry.key[-_END_CHARS:]
        was_demoted = any(end in elsewhere and end not in in_system for end in ends)
        return entry.key in in_system or not was_demoted

    return sorted(texts, key=lambda e: not (e.speaker is Speaker.SYSTEM and is_gathered(e)))


def _apart_from_lone_notes(
    entries: list[Entry], others: list[Entry]
) -> tuple[list[Entry], list[Entry]]:
    """A speaker's name comes with every message, so each wording is looked for only once."""
    notes, texts = {e.key for e in entries if isinstance(e.part, Aside)}, [e.key for e in others]
    lone = {n for n in notes if not any(t.startswith(n) or f"\n{n}\n" in t for t in texts)}
    alone = dict.fromkeys(e for e in entries if isinstance(e.part, Aside) and e.key in lone)
    return [entry for entry in entries if entry not in alone], list(alone)


def compare_thinking(sent: Side, received: Side, found: Matching) -> None:
    """Compare thinking and its signatures.

    Lost thinking is `corrupted` in a reply, because every API can carry it there. In a request it
    is `corrupted` only if it was signed by a vendor whose signatures the receiving API checks.
    """

    def weigh_loss(entry: Entry) -> Verdict:
        assert isinstance(entry.part, Thinking)
        is_checked = entry.part.signed_by in received.endpoint.dialect.signers
        is_needed = received.is_reply or (entry.part.signature and is_checked)
        return Verdict.CORRUPTED if is_needed else Verdict.ALTERED

    thoughts = _unjoined(sent.entries.thoughts, received.entries.thoughts)
    for before, after in found.match(*thoughts, weigh=weigh_loss):
        found.differences += differences(before.value, after.value, REASONING, before.path)

    # A signature may be wrapped, or tucked into a call's id, and in either alphabet of base64.
    everything = received.all_text.translate(_URL_SAFE)
    # A model needs its signature back only to go on after a call.
    is_an_answer = received.is_reply and not sent.entries.calls
    is_slight = is_an_answer or not received.has_place_for(Feature.SIGNATURES)
    arrived = defaultdict[str, list[Entry]](list)
    for entry in reversed(received.entries.signatures):
        arrived[_plain(entry)].append(entry)
    for entry in sent.entries.signatures:
        signature = _plain(entry)
        if arrived.get(signature):
            found.pairs.append(Counterparts(entry, arrived[signature].pop()))
            continue
        was_unwrapped = any(_stands_whole(inner, signature) for inner in arrived)
        if not (was_unwrapped or _stands_whole(signature, everything)):
            verdict = Verdict.ALTERED if is_slight else weigh_loss(entry)
            dropped = one_sided(Happening.DROPPED, entry.path, Noun.SIGNATURE, entry.key, verdict)
            found.differences.append(dropped)


def _stands_whole(signature: str, text: str) -> bool:
    """Without this, a signature that was cut short or added to would pass for a wrapped one."""
    start = text.find(signature)
    while start >= 0:
        goes_on = _MORE_OF_A_SIGNATURE.match(text, start + len(signature))
        if not (goes_on or _END_OF_A_SIGNATURE.search(text[max(start - 2, 0) : start])):
            return True
        start = text.find(signature, start + 1)
    return False


def _plain(signature: Entry) -> str:
    return signature.key.translate(_URL_SAFE).rstrip("=")


def _unjoined(sent: Sequence[Entry], received: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Cut each text where the other side has a boundary. A cut text gives several entries."""
    left, right = list(sent), list(received)
    for gap in reversed(list(unmatched([e.key for e in left], [e.key for e in right]))):
        i, j = slice(gap.sent.start, gap.sent.stop), slice(gap.received.start, gap.received.stop)
        a, b = left[i], right[j]
        if "".join(e.key for e in a) == "".join(e.key for e in b):
            left[i], right[j] = _cut_at_lengths(a, b), _cut_at_lengths(b, a)
        else:
            right[j] = b = _cut(b, by=a)
            left[i] = _cut(a, by=b)
    return left, right


def _cut_at_lengths(texts: list[Entry], others: list[Entry]) -> list[Entry]:
    """Streams are cut anywhere, so neither side's boundaries need be the other's."""
    pieces, lengths, room = [], (len(other.key) for other in others), 0
    for entry in texts:
        at = 0
        while at < len(entry.key):
            room = room or next(lengths)
            pieces.append(replace(entry, value=entry.key[at : at + room]))
            at, room = at + len(pieces[-1].key), room - len(pieces[-1].key)
    return pieces


def _cut(texts: list[Entry], by: list[Entry]) -> list[Entry]:
    pieces, start = list[Entry](), 0
    for entry in texts:
        found = list(_find_in(entry.key, by, start))
        # A text that merely grew is a changed text. A system text in a user's may have a label.
        is_a_join = len(found) > 1 or len(by) > len(texts)
        if found and (is_a_join or by[found[0][0]].speaker is Speaker.SYSTEM is not entry.speaker):
            spans = [(at, at + len(by[index].key)) for index, at in found]
            pieces += [replace(entry, value=text) for text in _split(entry.key, spans)]
            start = found[-1][0] + 1
        else:
            pieces.append(entry)
    return pieces


def _find_in(whole: str, candidates: list[Entry], start: int) -> Iterator[tuple[int, int]]:
    """Yield the index and the offset of each candidate that stands in `whole` by itself."""
    cursor = misses = 0
    for index in range(start, len(candidates)):
        text = candidates[index].key
        separators = SEPARATORS if cursor else ("",)
        places = [cursor + len(s) for s in separators if whole.startswith(s + text, cursor)]
        if not places and (at := whole.find("\n" + text, cursor)) >= 0:
            places = [at + 1]
        if not places and whole.endswith(text, cursor):
            places = [len(whole) - len(text)]
        if not places and candidates[index].speaker is Speaker.SYSTEM:
            places = [at] if (at := whole.find(text, cursor)) >= 0 else []
        if places:
            yield index, places[0]
            cursor, misses = places[0] + len(text), 0
        elif (misses := misses + 1) > _LOOK_AHEAD or cursor == len(whole):
            return


def _split(whole: str, spans: list[tuple[int, int]]) -> Iterator[str]:
    """Yield the spans and what lies between them, less the separator at each cut."""
    cursor = 0
    for start, end in [*spans, (len(whole), len(whole))]:
        between, is_inner = whole[cursor:start], 0 < cursor <= start < len(whole)
        if between and not (is_inner and between in SEPARATORS):
            yield _trimmed(between, at_start=cursor > 0, at_end=start < len(whole))
        if start < end:
            yield whole[start:end]
        cursor = end


def _trimmed(text: str, at_start: bool, at_end: bool) -> str:
    longest_first = sorted(SEPARATORS, key=len, reverse=True)
    head = next(s for s in longest_first if text.startswith(s)) if at_start else ""
    tail = next(s for s in longest_first if text.endswith(s)) if at_end else ""
    return text[len(head) : len(text) - len(tail)] or text
