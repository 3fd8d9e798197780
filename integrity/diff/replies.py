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

_LABELS = frozenset(
    {"type", "object", "id", "item_id", "response_id", "responseId", "traceId", "event_id"}
    | {"created", "updated", "created_at", "createTime", "system_fingerprint", "obfuscation", "p"}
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


def passing_differences(before: Assembly, after: Assembly, deltas: Deltas) -> Iterator[Difference]:
    """Find a changed string that the assembled reply lacks, because a later event replaces it.

    A client that reads the events one by one sees it all the same.
    """
    sent, kept = _strings_by_place(before), ""
    for place, strings in _strings_by_place(after, deltas).items():
        if place not in sent or not (new := strings.keys() - sent[place].keys()):
            continue
        # A hop may cut thinking into other pieces, so this looks inside the reply's strings.
        kept = kept or "\0".join(string.text for string in Node(after.value).strings())
        for text in [text for text in strings if text in new and text not in kept][:1]:
            was = next((old for old in sent[place] if old not in strings), None)
            was = next(iter(sent[place])) if was is None else was
            noun = "value in a passing event"
            yield changed(strings[text], noun, was, text, Verdict.ALTERED, Role.SETTING)


def _strings_by_place(stream: Assembly, but: Deltas | None = None) -> dict[Path, dict[str, Path]]:
    """A place is an event's type and the keys below it. Each string comes with its own path."""
    found = defaultdict[Path, dict[str, Path]](dict)
    for name, data in stream.events:
        event = {"type": name} | as_object(parse_quickly(data))
        pieces = {s.path for s in but.steps_in(event) if isinstance(s, Delta)} if but else ()
        for string in Node(event).strings():
            if string.path[-1] not in _LABELS and string.path not in pieces:
                keys = (step for step in string.path if isinstance(step, str))
                found[(str(event["type"]), *keys)].setdefault(string.text, string.path)
    return found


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
    path = sent.transcript.usage.path
    is_known = path and any(d.path[: len(path)] == path for d in known)
    if is_known or received.transcript.error.value:
        return
    before, after = _counts(sent.transcript.usage), _counts(received.transcript.usage)
    if before and not after and is_due:
        yield one_sided(Happening.DROPPED, path, "usage", before, Verdict.ALTERED, Role.SETTING)
    for noun, count in before.items():
        if after and count != after.get(noun, 0):
            yield changed(path, noun, count, after.get(noun), Verdict.ALTERED, Role.SETTING)


def _counts(usage: Usage) -> dict[str, int]:
    named = {
        "input tokens": usage.input_tokens,
        "output tokens": usage.output_tokens,
        "cached tokens": usage.cached_tokens,
    }
    return {noun: count for noun, count in named.items() if count is not None}
