"""Find every difference between a payload and its translation."""

from collections.abc import Iterable, Iterator
from itertools import dropwhile, zip_longest

from ...dialects.dialect import Dialect, Place, Wrapping
from ...dialects.endpoint import Endpoint
from ...dialects.shape import Role
from ...dialects.transcript import Speaker, StopReason, Text, ToolCall, ToolResult, content_strings
from ...jsontext.node import Node
from ...jsontext.pointers import Path
from ...jsontext.values import Json, as_object
from ...verdicts import Verdict
from ..differences import Difference, differences
from . import labels
from .conversation import conversation_differences, form_differences, text_differences
from .settings import setting_differences, skipped_differences
from .sides import Side
from .tools import answer_format_differences, tool_differences

_NOT_COMPARED = Difference((), "not compared", Verdict.UNVERIFIED, Role.OPAQUE, "content")


def translation_differences(sent: Side, received: Side) -> list[Difference]:
    if not (sent.is_conversation and received.is_conversation):
        are_alike = sent.is_conversation == received.is_conversation
        return [*(text_differences(sent, received) if are_alike else ()), _NOT_COMPARED]
    found = [
        *conversation_differences(sent, received),
        *tool_differences(sent, received),
        *answer_format_differences(sent, received),
        *outcome_differences(sent, received),
        *setting_differences(sent, received),
        *skipped_differences(sent, received),
    ]
    if sent.is_reply or received.has_place_for(Place.TURNS) or _has_lost_a_text(sent, received):
        return found
    # A translator writes roles, calls and tools into the one text, by a template of its own.
    kept = [difference for difference in found if difference.verdict is not Verdict.CORRUPTED]
    return kept if len(kept) == len(found) else [*kept, _NOT_COMPARED]


def _has_lost_a_text(sent: Side, received: Side) -> bool:
    texts = (part for _, part in sent.transcript.parts() if isinstance(part, Text | ToolResult))
    return not all(received.holds(string.text) for part in texts for string in part.said())


def within_one_api(sent: Side, received: Side) -> list[Difference]:
    found = differences(sent.body, received.body, sent.endpoint.shape(sent.direction))
    return with_demotions_accepted(found, sent, received)


def wrapping_between(sent: Side, received: Side) -> Wrapping | None:
    """An error has no wrapping, and is compared as in any translation."""
    forms = sent.endpoint.dialect, received.endpoint.dialect
    wrappings = (one.wrapping for one, other in (forms, forms[::-1]) if _wraps(one, other))
    wrapping = next(wrappings, None)
    is_plain = wrapping and all(
        s.is_conversation and not s.transcript.error.value for s in (sent, received)
    )
    return wrapping if is_plain else None


def unwrapped_differences(sent: Side, received: Side, wrapping: Wrapping) -> list[Difference]:
    (before, old_place), (after, new_place) = (_inner(side, wrapping) for side in (sent, received))
    found = [
        one._replace(path=(*(new_place if one.what == "added" else old_place), *one.path))
        for one in within_one_api(before, after)
    ]
    return [*found, *form_differences(sent, received, ())]


def _wraps(form: Dialect, usual: Dialect) -> bool:
    return form.wrapping is not None and form.wrapping.usual is usual


def _inner(side: Side, wrapping: Wrapping) -> tuple[Side, Path]:
    place = wrapping.place(side.direction) if side.endpoint.dialect.wrapping else ()
    inner = Node(side.body).at(*place).value
    body = as_object(inner) if side.is_reply else wrapping.without_addresses(inner)
    return Side(body, Endpoint.main(wrapping.usual), side.direction), place


_ROLE_CHANGES = [("system", "user"), ("developer", "user")]


def with_demotions_accepted(
    found: list[Difference], sent: Side, received: Side
) -> list[Difference]:
    if sent.is_reply or not any(d.verdict is Verdict.CORRUPTED for d in found):
        return found
    later = dropwhile(lambda turn: turn.speaker is Speaker.SYSTEM, sent.transcript.turns)
    turns = [turn for turn in later if turn.speaker is Speaker.SYSTEM]
    if not turns:
        return found
    said = [p.node.text for who, p in received.transcript.parts() if who is Speaker.USER]
    texts = [part.node.text for turn in turns for part in turn.parts if isinstance(part, Text)]
    demoted = [text for text in texts if any(text in users for users in said)]
    roles = {(*turn.path, "role") for turn in turns}

    def is_explained(d: Difference) -> bool:
        is_the_role = d.path in roles and (d.before, d.after) in _ROLE_CHANGES
        return is_the_role or bool(demoted and _is_only(demoted, d.before, d.after))

    return [d._replace(verdict=Verdict.ALTERED) if is_explained(d) else d for d in found]


def _is_only(demoted: list[str], before: Json, after: Json) -> bool:
    """Say whether two values differ in nothing but those texts and their labels."""
    old, new = (_lines(value, demoted) for value in (before, after))
    known = set(old)
    unlabelled = [line for line in new if line in known or not labels.is_label(line, labels.SYSTEM)]
    return old == unlabelled and _lines(before, ()) != _lines(after, ())


def _lines(value: Json, without: Iterable[str]) -> list[str]:
    text = "\n".join(string.text for string in content_strings(Node(value)))
    for demoted in without:
        text = text.replace(demoted, "\n")
    return [line for line in text.split("\n") if line.strip()]


def outcome_differences(sent: Side, received: Side) -> Iterator[Difference]:
    before, after = sent.transcript, received.transcript
    if before.error.value and after.error.value:
        message = before.error.field("message").text or before.error.text
        if not received.holds(message):
            shown = after.error.field("message").text or after.error.value
            yield _changed(before.error.path, Verdict.ALTERED, "error", message, shown)
    elif not before.error.value and not after.error.value:
        yield from _ending_differences(sent, received)


def _ending_differences(sent: Side, received: Side) -> Iterator[Difference]:
    has_calls = any(isinstance(part, ToolCall) for _, part in received.transcript.parts())
    # Some servers say that they have finished after a call, and some that they have called without.
    right_word = StopReason.TOOL_CALLS if has_calls else StopReason.FINISHED
    endings = zip_longest(_endings(sent), _endings(received), fillvalue=((), None))
    for (path, before), (other_path, after) in endings:
        is_normal = before in (StopReason.FINISHED, StopReason.TOOL_CALLS, None)
        if before is not after and not (is_normal and after is right_word):
            old, new = _word_at(sent, path), _word_at(received, other_path)
            has_no_word = before is StopReason.OTHER and after is not None
            verdict = Verdict.ALTERED if has_no_word else Verdict.CORRUPTED
            yield _changed(path or other_path, verdict, "ending", old, new)


def _endings(side: Side) -> list[tuple[Path, StopReason | None]]:
    """One API says in its ending that the model refused, and another marks the text."""
    parts = side.transcript.parts()
    refusal = next((p.node.path for _, p in parts if isinstance(p, Text) and p.is_refusal), None)
    return [
        (refusal, StopReason.FILTERED) if refusal and why is StopReason.FINISHED else (path, why)
        for path, why in side.transcript.stop_reasons.items()
    ]


def _word_at(side: Side, path: Path) -> Json:
    return Node(side.body).at(*path).value if path else None


def _changed(path: Path, verdict: Verdict, noun: str, before: Json, after: Json) -> Difference:
    role = Role.SETTING if verdict is Verdict.ALTERED else Role.OPAQUE
    return Difference(path, "changed", verdict, role, noun, before, after)
