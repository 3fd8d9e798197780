"""Compare two payloads: field by field within one API, and by their transcripts across two.

What is carried faithfully is `equivalent`. Content that is lost or changed is `corrupted` if the
other API has a place for it, and otherwise `altered`, as a changed setting is. Content that hopdiff
cannot read on one side is `unverified`, because what was not compared cannot be `equivalent`.

This folder may use `alignment`, `differences` and the loose files of `dialects`, and knows no API
by name.
"""

from collections.abc import Iterable, Iterator
from itertools import dropwhile, zip_longest
from typing import Literal

from ...dialects.dialect import Feature, Wrapping
from ...dialects.endpoint import Endpoint
from ...dialects.shape import Noun, Role
from ...dialects.transcript import (
    Speaker,
    StopReason,
    Text,
    Thinking,
    ToolResult,
    content_strings,
    of_kind,
)
from ...jsontext.node import Node, Path
from ...jsontext.values import Json, as_object
from ...verdicts import Verdict
from ..differences import Difference, Happening, changed, differences, not_compared
from .conversation import conversation_differences, form_differences
from .habits import Aspect, is_habit
from .settings import setting_differences, skipped_differences
from .sides import Matching, Side
from .texts import compare_texts
from .tools import answer_format_differences, tool_differences


def differences_between(sent: Side, received: Side) -> list[Difference]:
    if sent.endpoint.dialect is received.endpoint.dialect:
        return _within_one_api(sent, received)
    if wrapping := _wrapping_between(sent, received):
        return _within_a_wrapping(sent, received, wrapping)
    if sent.is_conversation and received.is_conversation:
        return _across_two_apis(sent, received)
    found = Matching()
    if sent.is_conversation == received.is_conversation:
        compare_texts(sent, received, found)
    return [*found.settled(), not_compared((), "content")]


def _within_one_api(sent: Side, received: Side) -> list[Difference]:
    shape, are_whole = (
        sent.endpoint.shape(sent.direction),
        not (sent.is_stream or received.is_stream),
    )
    found = differences(sent.body, received.body, shape, are_reports_due=are_whole)
    if not any(d.verdict is Verdict.CORRUPTED for d in found):
        return found
    found = _accept_moved_thinking(sent, received, found)
    return found if sent.is_reply else _accept_demoted_system_text(sent, received, found)


def _accept_moved_thinking(sent: Side, received: Side, found: list[Difference]) -> list[Difference]:
    """Servers of one API keep thinking in different fields, and a gateway may pick its own."""

    def is_a_move(d: Difference) -> bool:
        if d.noun == Noun.SIGNATURE:
            return sent.is_reply and d.what is Happening.DROPPED and bool(sent.entries.signatures)
        return d.noun == Noun.REASONING and d.what in (Happening.DROPPED, Happening.ADDED)

    if not any(map(is_a_move, found)) or _by_turn(sent, "text") != _by_turn(received, "text"):
        return found
    # LiteLLM moves a reply's signatures to a field of its own.
    are_held = all(
        theirs.holds(entry.key)
        for ours, theirs in ((sent, received), (received, sent))
        for entry in ours.entries.signatures
    )
    if not (
        are_held
        if sent.is_reply
        else _by_turn(sent, "signature") == _by_turn(received, "signature")
    ):
        return found
    return [d._replace(verdict=Verdict.ALTERED) if is_a_move(d) else d for d in found]


def _by_turn(side: Side, field: Literal["text", "signature"]) -> list[str]:
    turns = (of_kind(Thinking, turn.parts) for turn in side.transcript.turns)
    return ["".join(getattr(thought, field) for thought in thoughts) for thoughts in turns]


def _accept_demoted_system_text(
    sent: Side, received: Side, found: list[Difference]
) -> list[Difference]:
    """A gateway may give a later system message to the user even if it keeps the API."""
    later = dropwhile(lambda turn: turn.speaker is Speaker.SYSTEM, sent.transcript.turns)
    turns = [turn for turn in later if turn.speaker is Speaker.SYSTEM]
    if not turns:
        return found
    said = [p.node.text for who, p in received.transcript.parts() if who is Speaker.USER]
    texts = [part.node.text for turn in turns for part in turn.parts if isinstance(part, Text)]
    demoted = [text for text in texts if any(text in users for users in said)]
    roles = {(*turn.path, "role") for turn in turns}

    def is_explained(d: Difference) -> bool:
        is_the_role = d.path in roles and is_habit(Aspect.SPEAKER, d.before, d.after)
        return is_the_role or bool(demoted and _differ_only_in(demoted, d.before, d.after))

    return [d._replace(verdict=Verdict.ALTERED) if is_explained(d) else d for d in found]


def _differ_only_in(demoted: list[str], before: Json, after: Json) -> bool:
    """Say whether two values differ in nothing but those texts and their labels."""
    old, new = (_lines(value, demoted) for value in (before, after))
    known = set(old)
    unlabelled = [s for s in new if s in known or not is_habit(Aspect.SYSTEM_TEXT, "", s)]
    return old == unlabelled and _lines(before, ()) != _lines(after, ())


def _lines(value: Json, without: Iterable[str]) -> list[str]:
    text = "\n".join(string.text for string in content_strings(Node(value)))
    for demoted in without:
        text = text.replace(demoted, "\n")
    return [line for line in text.split("\n") if line.strip()]


def _wrapping_between(sent: Side, received: Side) -> Wrapping | None:
    """An error has no wrapping, and is compared as in any translation."""
    forms = sent.endpoint.dialect, received.endpoint.dialect
    if all(side.is_conversation and not side.transcript.error.value for side in (sent, received)):
        for form, other in (forms, forms[::-1]):
            if form.wrapping and form.wrapping.usual is other:
                return form.wrapping
    return None


def _within_a_wrapping(sent: Side, received: Side, wrapping: Wrapping) -> list[Difference]:
    (before, old_place), (after, new_place) = (_inner(side, wrapping) for side in (sent, received))
    found = [
        one._replace(path=(*(new_place if one.what is Happening.ADDED else old_place), *one.path))
        for one in _within_one_api(before, after)
    ]
    return [*found, *form_differences(sent, received, ())]


def _inner(side: Side, wrapping: Wrapping) -> tuple[Side, Path]:
    wrapped_at = wrapping.reply_at if side.is_reply else wrapping.request_at
    place = wrapped_at if side.endpoint.dialect.wrapping else ()
    inner = Node(side.body).at(*place).value
    body = as_object(inner) if side.is_reply else wrapping.without_addresses(inner)
    return Side(body, Endpoint.main(wrapping.usual), side.direction, side.is_stream), place


def _across_two_apis(sent: Side, received: Side) -> list[Difference]:
    found = [
        *conversation_differences(sent, received),
        *tool_differences(sent, received),
        *answer_format_differences(sent, received),
        *_outcome_differences(sent, received),
        *setting_differences(sent, received),
        *skipped_differences(sent, received),
    ]
    if sent.is_reply or received.has_place_for(Feature.TURNS) or _has_lost_a_text(sent, received):
        return found
    # A translator writes roles, calls and tools into the one text, by a template of its own.
    kept = [difference for difference in found if difference.verdict is not Verdict.CORRUPTED]
    return kept if len(kept) == len(found) else [*kept, not_compared((), "content")]


def _has_lost_a_text(sent: Side, received: Side) -> bool:
    texts = (part for _, part in sent.transcript.parts() if isinstance(part, Text | ToolResult))
    return not all(received.holds(string.text) for part in texts for string in part.said())


def _outcome_differences(sent: Side, received: Side) -> Iterator[Difference]:
    """Compare what two replies say about themselves: their errors, or else why they ended."""
    before, after = sent.transcript.error, received.transcript.error
    if before.value and after.value:
        message = before.field("message").text or before.text
        if not received.holds(message):
            shown = after.field("message").text or after.value
            yield changed(before.path, Noun.ERROR, message, shown, Verdict.ALTERED, Role.SETTING)
    elif not before.value and not after.value:
        yield from _ending_differences(sent, received)


def _ending_differences(sent: Side, received: Side) -> Iterator[Difference]:
    has_calls = any(turn.calls for turn in received.transcript.turns)
    # Some servers say that they have finished after a call, and some that they have called without.
    right_word = StopReason.TOOL_CALLS if has_calls else StopReason.FINISHED
    endings = zip_longest(_endings(sent), _endings(received), fillvalue=((), None))
    for (path, before), (other_path, after) in endings:
        is_normal = before in (StopReason.FINISHED, StopReason.TOOL_CALLS, None)
        if before is not after and not (is_normal and after is right_word):
            old = Node(sent.body).at(*path).value if path else None
            new = Node(received.body).at(*other_path).value if other_path else None
            found = changed(path or other_path, Noun.ENDING, old, new)
            if before is StopReason.OTHER and after is not None:  # The other API has no such word.
                found = found._replace(verdict=Verdict.ALTERED, role=Role.SETTING)
            yield found


def _endings(side: Side) -> list[tuple[Path, StopReason | None]]:
    """One API says in its ending that the model refused, and another marks the text."""
    parts = side.transcript.parts()
    refusal = next((p.node.path for _, p in parts if isinstance(p, Text) and p.is_refusal), None)
    return [
        (refusal, StopReason.FILTERED) if refusal and why is StopReason.FINISHED else (path, why)
        for path, why in side.transcript.stop_reasons.items()
    ]
