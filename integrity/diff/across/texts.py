"""Compare what was said and what was thought, and who said it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from ...dialects.dialect import Place
from ...dialects.shape import PROSE, REASONING
from ...dialects.transcript import Aside, Speaker, Thinking
from ...verdicts import Verdict
from ..differences import Difference, differences
from .entries import Entries, Entry
from .joins import unjoined
from .matching import Findings, Pair
from .side import Side

_END_CHARS = 40
_URL_SAFE = str.maketrans("+/", "-_")
# A call's id may not hold `=`, so there the padding becomes `_`, and `__` sets a signature off.
_MORE_OF_A_SIGNATURE = re.compile(r"[=_]{0,2}+[\w-]")
_END_OF_A_SIGNATURE = re.compile(r"[\w-](?<!__)\Z")


def compare_texts(sent: Entries, received: Entries, other: Side, found: Findings) -> None:
    a, b = _system_first(sent.texts, received.texts), _system_first(received.texts, sent.texts)
    # A note that became no text must not be taken for the old form of another text.
    a, b = _without_lost_notes(a, b, other, found), [e for e in b if not _is_new_note(e, a, found)]
    pairs = list(found.match(*unjoined(a, b), weigh=_weigh_text))
    if other.is_reply:
        _check_joins(pairs, found)
    for before, after in pairs:
        found.differences += differences(before.value, after.value, PROSE, before.path)
        if before.speaker is not after.speaker:
            was_demoted = (before.speaker, after.speaker) == (Speaker.SYSTEM, Speaker.USER)
            verdict = Verdict.ALTERED if was_demoted else Verdict.CORRUPTED
            found.changed(before, "role", before.speaker.value, after.speaker.value, verdict)


def _check_joins(pairs: Sequence[Pair], found: Findings) -> None:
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


def _without_lost_notes(
    texts: list[Entry], others: list[Entry], other: Side, found: Findings
) -> list[Entry]:
    kept = []
    for entry in texts:
        if not isinstance(entry.part, Aside) or _stands_in(entry, others):
            kept.append(entry)
        elif not other.holds(entry.key):
            found.lost[entry] = Verdict.ALTERED
    return kept


def _is_new_note(entry: Entry, others: list[Entry], found: Findings) -> bool:
    if is_new := isinstance(entry.part, Aside) and not _stands_in(entry, others):
        found.gained[entry] = Verdict.ALTERED
    return is_new


def _stands_in(note: Entry, texts: list[Entry]) -> bool:
    return any(text.key.startswith(note.key) or f"\n{note.key}\n" in text.key for text in texts)


def compare_thinking(sent: Entries, received: Entries, other: Side, found: Findings) -> None:
    """Compare thinking and its signatures.

    Lost thinking is `corrupted` in a reply, because every API can carry it there. In a request it
    is `corrupted` only if it was signed by a vendor whose signatures the receiving API checks.
    """

    def weigh(entry: Entry) -> Verdict:
        assert isinstance(entry.part, Thinking)
        is_checked = entry.part.signed_by in other.endpoint.dialect.signers
        is_needed = other.is_reply or (entry.part.signature and is_checked)
        return Verdict.CORRUPTED if is_needed else Verdict.ALTERED

    for before, after in found.match(*unjoined(sent.thoughts, received.thoughts), weigh=weigh):
        found.differences += differences(before.value, after.value, REASONING, before.path)

    # A signature may be wrapped, or tucked into a call's id, and in either alphabet of base64.
    everything = other.all_text.translate(_URL_SAFE)
    # A model needs its signature back only to go on after a call.
    is_slight = (other.is_reply and not sent.calls) or not other.has_place_for(Place.SIGNATURES)
    arrived = defaultdict[str, list[Entry]](list)
    for entry in reversed(received.signatures):
        arrived[_plain(entry)].append(entry)
    for entry in sent.signatures:
        signature = _plain(entry)
        if arrived.get(signature):
            found.pairs.append(Pair(entry, arrived[signature].pop()))
        was_unwrapped = any(_stands_whole(inner, signature) for inner in arrived)
        if not (was_unwrapped or _stands_whole(signature, everything)):
            verdict = Verdict.ALTERED if is_slight else weigh(entry)
            found.differences.append(
                Difference(entry.path, "dropped", verdict, entry.role, "signature", entry.key)
            )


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
