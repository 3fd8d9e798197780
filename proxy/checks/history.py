"""A provider says that a history is not the one that it saw, or signed, before."""

import re
from collections.abc import Iterator

from ...integrity.history_entries import EntryKind
from ...integrity.jsontext.node import Node
from ...integrity.jsontext.values import spell
from ..alerts import Alert
from .prefix import Divergence, PrefixBreak, PromptPart, divergences, steps_by_tap, who_broke
from .seen import Seen, TurnAtTap

EVENT = "history.changed"

_MOST_ERROR_BYTES = 4_000
_NOT_WORDS = re.compile(r"invalid.(?:request|argument|json|value|param)|\\n|[^a-z0-9]")
"""An error's type nearly always says "invalid", and so does one about a field that is unknown."""


def _near(subject: str, fault: str) -> re.Pattern[str]:
    gap = r"\w*(?: \w+){0,6} "
    return re.compile(rf"\b(?:(?:{subject}){gap}(?:{fault})|(?:{fault}){gap}(?:{subject}))")


_REFUSALS = {
    "refused the signature of earlier thinking": _near(
        r"(?:thinking|thought|reasoning)(?: block)?(?: s)? ?signature"
        r"|signature(?: \w+){1,2} thinking",
        "invalid|not valid|missing|corrupt|required|mismatch|verif",
    ),
    "says that earlier thinking, or what stood before it, was changed": _near(
        "thinking blocks?", "be modified|bound to|binding mismatch"
    ),
    "could not verify the encrypted part of an earlier reply": _near(
        "encrypted content|redacted thinking block", "invalid|not be (?:verified|decrypted)"
    ),
    "misses a part of an earlier reply": _near(
        "reasoning|redacted thinking", "without its required|be passed back|but found"
    ),
}
_TRANSFORMATIONS = {
    "thinking_dropped": "dropped earlier thinking, which is bound to another history or model",
    "thinking_mismatch_allowed": "says that earlier thinking is bound to another history",
}
_CACHE_MISS_REASONS = {
    "system_changed": "says that the system text has changed",
    "tools_changed": "says that the tools have changed",
    "messages_changed": "says that earlier messages have changed",
    "input_changed": "says that the earlier input has changed",
}


class _Breaks(dict[str, PrefixBreak]):
    """The conversation's newest, by exchange. A provider repeats it while the damage is resent."""


def changed_history(seen: Seen) -> Iterator[Alert]:
    seen.remember_turn()
    if not (complaint := _complaint(seen)):
        return
    if not ("client" in (steps := steps_by_tap(seen)) and (step := seen.step)):
        return
    broken = None
    if step.before:
        found = {
            tap: [
                *(p for p in divergences(seen, tap) if p.part is not PromptPart.BILLING_LINE),
                *_changed_model_or_reply(at_tap),
            ]
            for tap, at_tap in steps.items()
        }
        broken, complaints = who_broke(seen, step, found), seen.of_conversation(_Breaks)
        if broken.cause == "upstream":
            broken = complaints.get(step.before.exchange, broken)
        complaints.clear()
        complaints[seen.exchange.id] = broken
    # Another replica saw a newer reply, and the client may have changed that one.
    has_gap = any(entry.is_models for entry in step.change.added)
    if broken and (broken.place or not has_gap):
        said, fields = broken.description, broken.fields(seen)
    else:
        said = "hopdiff has not seen the turn before, so it cannot say who changed it."
        command = seen.probe_command
        fields = {"cause": None, "pointer": None, "command": command}
    advice = "Send each turn back as it was, to the same model and account."
    yield Alert(
        EVENT, f"the provider {complaint}. {said} {advice}", fields, once_for=seen.conversation
    )


def _complaint(seen: Seen) -> str | None:
    if not (reply := seen.exchange.replies.get(seen.exchange.last_tap)):
        return None
    if reply.transcript.error.exists or seen.exchange.has_failed:
        error, body = reply.transcript.error, reply.capture.body or b""
        text = spell(error.value) if error.exists else body.decode(errors="replace")
        words = " ".join(_NOT_WORDS.sub(" ", text[:_MOST_ERROR_BYTES].lower()).split())
        return next((said for said, form in _REFUSALS.items() if form.search(words)), None)
    answer = Node(reply.assembly and reply.assembly.value)
    for entry in answer.field("input_transformations").items():
        if said := _TRANSFORMATIONS.get(entry.field("type").text):
            return said
    anthropics = answer.at("diagnostics", "cache_miss_reason", "type").text
    return _CACHE_MISS_REASONS.get(
        anthropics or answer.at("prompt_cache_diagnostics", "reason").text
    )


def _changed_model_or_reply(step: TurnAtTap) -> Iterator[Divergence]:
    """A cache does not hold the last reply yet, but a signature covers it."""
    turn, before, change = step
    if before and before.model != turn.model:
        yield Divergence(PromptPart.MODEL, "/model")
    if not before or turn.request.is_kept_upstream:
        return
    resent = [entry for entry in turn.sent[before.ending :] if entry.is_models]
    known = {entry.exact_key for entry in resent}
    thoughts = (entry for entry in before.replied if entry.kind is EntryKind.THINKING)
    if resent and (lost := next((e for e in thoughts if e.exact_key not in known), None)):
        spoken = {entry.exact_key for entry in before.replied}
        altered = (e for e in resent if e.kind is EntryKind.THINKING and e.exact_key not in spoken)
        new = next(altered, resent[0])
        yield Divergence(PromptPart.LAST_REPLY, new.pointer, lost, new)
    for _, old, now in change.revisions:
        if old in before.replied:
            place = now or next(iter(resent), old)
            yield Divergence(PromptPart.LAST_REPLY, place.pointer, old, now)
    # That a rule masked what the model wrote is no revision, but the provider sees a change.
    for masked in (entry for entry in resent if entry.replacements):
        for old in before.answer:
            if old.text != masked.text and masked.fits(old.text):
                yield Divergence(PromptPart.LAST_REPLY, masked.pointer, old, masked)
