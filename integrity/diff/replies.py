"""Find what a hop did to a reply beside its content: to its stream, its ending and its usage."""

from collections import defaultdict
from collections.abc import Iterator

from ..dialects.shape import Noun, Role
from ..dialects.streams import Assembly, Delta, Deltas, Flaw
from ..dialects.transcript import Usage
from ..jsontext.node import Node, Path, pointer
from ..jsontext.values import as_object, parse_quickly
from ..verdicts import Change, Verdict
from .across.sides import Side
from .differences import Difference, Happening, changed, differences, one_sided

_CACHE_WRITES, _REASONING = "tokens written to the cache", "reasoning tokens"
_LABELS = frozenset(
    {"type", "object", "id", "item_id", "response_id", "responseId", "traceId", "event_id"}
    | {"created", "updated", "created_at", "createTime", "system_fingerprint", "obfuscation", "p"}
    | {"interaction_id"}
)
"""An event has its name, its time or its padding under these keys."""


def stream_differences(
    before: Assembly, after: Assembly, received: Side, is_translated: bool
) -> list[Difference]:
    """A flaw or a contradiction that was there before the hop is not the hop's doing."""
    is_like_for_like = bool(before.framing and after.framing) and not is_translated
    old, new = (list(_contradictions(side, received, is_like_for_like)) for side in (before, after))
    broken = [
        _about(flaw)._replace(after=flaw.what)
        for flaw in sorted(after.flaws - before.flaws, key=str)
        # A hop that turned a whole reply into a stream may have the flaws that servers often have.
        if before.framing or not flaw.is_common
    ]
    found = broken + [difference for difference in new if difference not in old]
    if found or not (is_like_for_like and after.ended):
        return found
    gone = [_about(f)._replace(before=f.what) for f in sorted(before.flaws - after.flaws, key=str)]
    gone += [difference for difference in old if difference not in new]
    return [d._replace(what=Happening.REPAIRED, verdict=Verdict.ALTERED) for d in gone]


def _about(flaw: Flaw) -> Difference:
    return Difference(flaw.path, Happening.BROKEN, flaw.verdict, Role.OPAQUE, "stream")


def _contradictions(stream: Assembly, side: Side, is_strict: bool) -> Iterator[Difference]:
    """Yield the places where a later snapshot in a stream disagrees with an earlier one.

    Unless `is_strict`, an added field or reworded thinking is only `altered`.
    """
    shape = side.endpoint.reply
    for path, (earlier, later) in stream.contradictions.items():
        whole = changed(path, Noun.SNAPSHOT, earlier, later)._replace(what=Happening.CONTRADICTED)
        if not (isinstance(earlier, dict) and isinstance(later, dict)):
            yield whole
            continue
        is_thinking = shape.at(path).of(later).noun == Noun.REASONING
        for found in differences(earlier, later, shape.at(path)):
            is_slight = not is_strict and (is_thinking or found.what is Happening.ADDED)
            yield whole._replace(
                path=(*path, *found.path),
                verdict=Verdict.ALTERED if is_slight else found.verdict,
                before=found.before,
                after=found.after,
            )


def take_signatures_as_handed_on(before: Assembly, after: Assembly) -> None:
    """A stream may encrypt one thing anew in each snapshot, and a hop may hand on either form."""
    strings = Node(after.value).strings() if before.superseded else ()
    arrived = "\0".join(string.text for string in strings)
    for path, earlier in before.superseded.items():
        holder, key = as_object(Node(before.value).at(*path[:-1]).value), str(path[-1])
        if isinstance(last := holder.get(key), str) and last not in arrived and earlier in arrived:
            holder[key], before.superseded[path] = earlier, last


def superseded_differences(before: Assembly, after: Assembly) -> Iterator[Difference]:
    for path, new in after.superseded.items():
        old, last = before.superseded.get(path), Node(before.value).at(*path).value
        if new not in (old, last):
            yield changed(path, Noun.SNAPSHOT, old or last, new)
    for path, old in before.superseded.items():
        if path not in after.superseded and not Node(before.value).at(*path).exists:
            yield one_sided(Happening.DROPPED, path, Noun.SNAPSHOT, old, Verdict.ALTERED)


def passing_differences(before: Assembly, after: Assembly, deltas: Deltas) -> Iterator[Difference]:
    """Find a changed word or flag that the assembled reply lacks, since a later event replaces it.

    A client that reads the events one by one sees it all the same.
    """
    sent, received = (_values_by_place(stream, deltas) for stream in (before, after))
    kept = {(node.path[-1:], node.value) for node in _words_and_flags(Node(after.value))}
    for place in (place for place in received if place in sent):
        old, new = ([node.value for node in side[place]] for side in (sent, received))
        # A hop may cut thinking into other pieces.
        if old == new or sorted("".join(map(str, old))) == sorted("".join(map(str, new))):
            continue
        known, still_there = set(old), set(new)
        unknown = (node for node in received[place] if node.value not in known)
        if found := next((n for n in unknown if (n.path[-1:], n.value) not in kept), None):
            was = next((value for value in old if value not in still_there), old[0])
            noun = "value in a passing event"
            yield changed(found.path, noun, was, found.value, Verdict.ALTERED, Role.SETTING)


def _values_by_place(stream: Assembly, deltas: Deltas) -> dict[Path, list[Node]]:
    """A place is an event's type and the keys below it. Deltas are always assembled."""
    found = defaultdict[Path, list[Node]](list)
    for name, data in stream.events:
        event = {"type": name} | as_object(parse_quickly(data))
        assembled = {step.path for step in deltas.steps_in(event) if isinstance(step, Delta)}
        for node in _words_and_flags(Node(event)):
            if node.path[-1] not in _LABELS and node.path not in assembled:
                keys = (step for step in node.path if isinstance(step, str))
                found[(str(event["type"]), *keys)].append(node)
    return found


def _words_and_flags(node: Node) -> Iterator[Node]:
    """Numbers are left out, because events are numbered and timed anew by many gateways."""
    if isinstance(node.value, str | bool):
        yield node
    for child in node.children():
        yield from _words_and_flags(child)


def ending_changes(
    before: Assembly, after: Assembly, sides: tuple[Side, Side], is_translated: bool
) -> list[Change]:
    """Return the changes in how a reply ended, such as a cut or a hidden error.

    Within one API they get no pointer, because the fields that differ are listed as well.
    """
    failed_before, failed_after = (s.is_reply and bool(s.transcript.error.value) for s in sides)
    output = pointer(before.content_path or after.content_path)
    kinds = {
        ("stream cut", output): before.ended and not after.ended,
        ("cut stream ended cleanly", output): not before.ended and after.ended and not failed_after,
        ("error hidden", "/error"): failed_before and not failed_after,
        ("ended with an error", "/error"): before.ended and failed_after and not failed_before,
        ("events made unreadable", output): (
            len(after.unreadable_events) > len(before.unreadable_events)
        ),
    }
    return [
        Change(place if is_translated else "", kind, Verdict.CORRUPTED)
        for (kind, place), has_happened in kinds.items()
        if has_happened
    ]


def usage_differences(
    sent: Side, received: Side, is_due: bool, known: list[Difference]
) -> Iterator[Difference]:
    """Unless usage `is_due`, the received reply may leave it out altogether.

    Within one API a count that was changed is already `known`, at its own field.
    """
    before, after = sent.transcript.usage, received.transcript.usage
    path, old, new = before.path, _counts(before), _counts(after)
    is_known = path and any(d.path[: len(path)] == path for d in known)
    if is_known or received.transcript.error.value:
        return
    if old and not new and is_due:
        yield one_sided(Happening.DROPPED, path, "usage", old, Verdict.ALTERED, Role.SETTING)
    # Where a server made several passes, a translator may give their sum or the prompt's size.
    if after.input_tokens == before.prompt_tokens:
        old.pop("input tokens", None)
    for noun, count in old.items() if new else ():
        # Not every API has a place for each detail.
        if count != (new.get(noun) or (count if noun in (_CACHE_WRITES, _REASONING) else 0)):
            yield changed(path, noun, count, new.get(noun), Verdict.ALTERED, Role.SETTING)


def _counts(usage: Usage) -> dict[str, int]:
    named = {
        "input tokens": usage.input_tokens,
        "output tokens": usage.output_tokens,
        "cached tokens": usage.cached_tokens,
        _CACHE_WRITES: usage.cache_write_tokens,
        _REASONING: usage.reasoning_tokens,
    }
    return {noun: count for noun, count in named.items() if count is not None}
