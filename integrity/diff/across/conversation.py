"""Compare two conversations: each kind of entry by itself, and then how they fit together."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise

from ...dialects.dialect import Place
from ...dialects.shape import Role
from ...dialects.transcript import Citation, Media, Speaker, Text, ToolCall, ToolResult
from ...jsontext.node import Node
from ...jsontext.pointers import Path
from ...jsontext.values import parse_if_json
from ...verdicts import Verdict
from ..differences import Difference
from . import labels
from .calls import compare_calls, compare_results
from .sides import Entries, Entry, Findings, Pair, Side, entries_of, is_built_in
from .texts import compare_texts, compare_thinking


def conversation_differences(sent: Side, received: Side) -> list[Difference]:
    a, b, found = entries_of(sent.transcript), entries_of(received.transcript), Findings()
    compare_texts(a, b, received, found)
    compare_thinking(a, b, received, found)
    became = compare_calls(a, b, received, found)
    compare_results(a, b, became, received, found)
    compare_media(a, b, received, found)
    compare_citations(a, b, (sent, received), found)
    found.moved += _out_of_order(found.pairs)
    found.moved += _with_another_call(found.pairs, became)
    found.differences += form_differences(sent, received, found.pairs)
    _note_gathered_media(found)
    _accept_labels(found)
    if sent.is_reply:
        _accept_a_call_as_the_answer(found)
    _account_for_stored_context(sent, received, found)
    _account_for_unread(a.unread, b.unread, found)
    return found.settled()


def text_differences(sent: Side, received: Side) -> list[Difference]:
    found = Findings()
    compare_texts(entries_of(sent.transcript), entries_of(received.transcript), received, found)
    return found.settled()


def _out_of_order(pairs: Sequence[Pair]) -> Iterator[Entry]:
    """Yield each entry that now stands in an earlier turn than one that it followed.

    APIs order the parts of one turn differently, and some take parallel calls one at a time. System
    text may be gathered at the front.
    """
    placed = sorted((pair for pair in pairs if pair.received.run), key=lambda pair: pair.sent.run)
    latest = latest_but_for_tools = 0
    for _, same_run in groupby(placed, key=lambda pair: pair.sent.run):
        run = [(pair, isinstance(pair.sent.part, ToolCall | ToolResult)) for pair in same_run]
        for pair, is_tool_traffic in run:
            is_traffic = is_tool_traffic or pair.sent.call is not None
            if pair.received.run < (latest_but_for_tools if is_traffic else latest):
                yield pair.sent
        latest = max(latest, *(pair.received.run for pair, _ in run))
        others = (pair.received.run for pair, is_tool_traffic in run if not is_tool_traffic)
        latest_but_for_tools = max([latest_but_for_tools, *others])


def _with_another_call(pairs: Sequence[Pair], became: Mapping[Entry, Entry]) -> Iterator[Entry]:
    """Yield each attachment or signature that now belongs to another call than it did."""
    for before, after in pairs:
        expected = became.get(before.call) if before.call else None
        is_misplaced = expected and after.call and after.call is not expected
        if is_misplaced and not isinstance(before.part, ToolResult):
            yield before


def _note_gathered_media(found: Findings) -> None:
    """Report two attachments that had text between them and are now side by side.

    That text often says which attachment is which, and no longer can.
    """
    said = (p for p in found.pairs if isinstance(p.sent.part, Media | Text) and not p.sent.call)
    in_order = sorted(said, key=lambda pair: pair.sent.position)
    media = [(at, pair) for at, pair in enumerate(in_order) if isinstance(pair.sent.part, Media)]
    for (at, first), (next_at, second) in pairwise(media):
        if at + 1 < next_at and first.received.position + 1 == second.received.position:
            found.report(second.sent, "moved", Verdict.ALTERED)


def _accept_a_call_as_the_answer(found: Findings) -> None:
    """Where an output schema went in as a forced tool, that tool's arguments come back as text."""
    if len(found.lost) == len(found.gained) == 1:
        (call,), (text,) = found.lost, found.gained
        if isinstance(call.part, ToolCall) and call.value["arguments"] == parse_if_json(text.value):
            del found.lost[call], found.gained[text]
            found.changed(call, "tool call", "a call", "the answer's text", Verdict.ALTERED)


def _accept_labels(found: Findings) -> None:
    """A system text that became a user's may get a label, and so may a result's image."""
    labelled = {}
    for before, after in found.pairs:
        if before.speaker is Speaker.SYSTEM is not after.speaker:
            labelled[after.position] = labels.SYSTEM
        elif isinstance(before.part, Media) and before.call and not after.call:
            labelled[after.position] = labels.MEDIA
    for entry in [entry for entry in found.gained if isinstance(entry.part, Text)]:
        beside = (labelled.get(entry.position + step) for step in (-1, 0, 1))
        if any(naming and labels.is_label(entry.key, naming) for naming in beside):
            del found.gained[entry]
            found.differences.append(
                Difference(
                    entry.path, "added", Verdict.ALTERED, Role.PROSE, "label", None, entry.key
                )
            )


def _account_for_stored_context(sent: Side, received: Side, found: Findings) -> None:
    """A gateway may write out what a server kept, or move the start of a request into a cache."""
    spoken = [pair for pair in found.pairs if pair.sent.speaker is not Speaker.SYSTEM]
    for node in sent.transcript.stored_context:
        is_written_out = _take_opening(found.gained, [pair.received for pair in spoken])
        found.differences.append(_stored(node, is_written_out or received.holds(node.text)))
    for node in received.transcript.stored_context:
        _take_opening(found.lost, [pair.sent for pair in spoken])
        found.differences.append(_stored(node, is_carried=True))


def _take_opening(unpaired: dict[Entry, Verdict], paired: Sequence[Entry]) -> bool:
    first = min((entry.position for entry in paired), default=float("inf"))
    opening = [e for e in unpaired if e.position < first and unpaired[e] is Verdict.CORRUPTED]
    for entry in opening:
        del unpaired[entry]
    return bool(opening)


def _stored(node: Node, is_carried: bool) -> Difference:
    noun = "stored context"
    if is_carried:
        return Difference(node.path, "not compared", Verdict.UNVERIFIED, Role.OPAQUE, noun)
    return Difference(node.path, "dropped", Verdict.CORRUPTED, Role.OPAQUE, noun, node.value)


def _account_for_unread(sent: Sequence[Entry], received: Sequence[Entry], found: Findings) -> None:
    """Report the parts that hopdiff cannot interpret, unless both sides have them unchanged.

    An unpaired entry in the same turn of the other side may be the translation of such a part. It
    is then not reported as added or dropped, and the part is reported as not compared.
    """
    passed_on = Counter(e.key for e in sent) & Counter(e.key for e in received)
    runs = {(pair.sent.run, pair.received.run) for pair in found.pairs if pair.received.run}
    for entry in (entry for entry in sent if entry.key not in passed_on):
        counterparts = _near(entry.run, runs, [*found.gained, *received])
        for counterpart in counterparts:
            found.gained.pop(counterpart, None)
        if counterparts or not (is_built_in(entry) or isinstance(entry.part, ToolResult)):
            found.report(entry, "not compared", Verdict.UNVERIFIED)
        else:
            # Any API has a place for a result that the client gave, and none for a server's own.
            is_clients = entry.speaker is Speaker.USER
            found.report(entry, "dropped", Verdict.CORRUPTED if is_clients else Verdict.ALTERED)
    for entry in (entry for entry in received if entry.key not in passed_on):
        for original in _near(entry.run, {(b, a) for a, b in runs}, list(found.lost)):
            del found.lost[original]
        found.report(entry, "not compared", Verdict.UNVERIFIED)


def _near(run: int, runs: set[tuple[int, int]], candidates: Sequence[Entry]) -> list[Entry]:
    """Return the candidates that stand in the other side's counterpart of `run`.

    `runs` maps this side's runs to the other side's, from the entries that were paired. If nothing
    in `run` was paired, the counterpart is all that lies between those of its neighbours.
    """
    same = {theirs for ours, theirs in runs if ours == run}
    earliest = max((theirs for ours, theirs in runs if ours < run), default=0)
    latest = min((theirs for ours, theirs in runs if ours > run), default=float("inf"))
    return [e for e in candidates if (e.run in same if same else earliest <= e.run <= latest)]


_NEEDS_A_PLACE = {"audio": Place.AUDIO, "video": Place.VIDEO, "application": Place.FILES}


def compare_media(sent: Entries, received: Entries, other: Side, found: Findings) -> None:
    def weigh(entry: Entry) -> Verdict:
        place = _NEEDS_A_PLACE.get(_media(entry).media_type.partition("/")[0])
        return Verdict.ALTERED if place and not other.has_place_for(place) else Verdict.CORRUPTED

    for before, after in found.match(sent.media, received.media, weigh, lambda e: _media(e).digest):
        old, new = _media(before), _media(after)
        if old.digest != new.digest:
            # A gateway may fetch a URL or upload a file, and then only one side has the bytes.
            is_named_once = (old.content is None) != (new.content is None)
            if is_named_once or (old.is_reference and new.is_reference):
                found.report(before, "not compared", Verdict.UNVERIFIED)
            else:
                found.changed(before, "binary data", before.value, after.value)
        elif _are_different_types(old.media_type, new.media_type):
            found.changed(before, "media type", old.media_type, new.media_type)
        if before.speaker is not after.speaker:
            found.changed(before, "role", before.speaker.value, after.speaker.value)


def _media(entry: Entry) -> Media:
    assert isinstance(entry.part, Media)
    return entry.part


def _are_different_types(*media_types: str) -> bool:
    known = {name.replace("/jpg", "/jpeg") for name in media_types if name and "*" not in name}
    return len(known) > 1


def compare_citations(
    sent: Entries, received: Entries, sides: tuple[Side, Side], found: Findings
) -> None:
    """Every API can cite a page in a reply. Only some say in the same way which words it backs."""
    for entry, citation in zip(sent.citations, _citations(sent), strict=True):
        if not citation.url:
            if entry.key in (other.key for other in received.citations):
                continue
            # Each API has its own way to point into a document, and those are not compared.
            if any(not other.url for other in _citations(received)):
                found.report(entry, "not compared", Verdict.UNVERIFIED)
            else:
                found.report(entry, "dropped", Verdict.ALTERED)
        elif not (same := [c for c in _citations(received) if c.url == citation.url]):
            has_place = sides[1].is_reply and sides[1].has_place_for(Place.CITATIONS)
            is_needed = has_place and not sides[1].holds(citation.url)
            found.report(entry, "dropped", Verdict.CORRUPTED if is_needed else Verdict.ALTERED)
        elif citation.title and citation.title not in (other.title for other in same):
            verdict = Verdict.CORRUPTED if same[0].title else Verdict.ALTERED
            found.changed(entry, "citation", citation.title, same[0].title, verdict)
        elif citation.covers and {other.covers for other in same}.isdisjoint(
            {citation.covers, None}
        ):
            found.changed(entry, "citation", citation.covers, same[0].covers)
    for entry, citation in zip(received.citations, _citations(received), strict=True):
        if not sides[0].holds(citation.url):
            found.report(entry, "added")


def _citations(entries: Entries) -> list[Citation]:
    return [entry.part for entry in entries.citations if isinstance(entry.part, Citation)]


def form_differences(sent: Side, received: Side, pairs: Sequence[Pair]) -> Iterator[Difference]:
    """A kind of flaw that the payload already had is not the translator's, and each counts once."""
    known = {flaw.what for flaw in sent.flaws}
    origins = [(pair.received.path, pair.sent.path) for pair in pairs]
    origins += zip(received.transcript.stop_reasons, sent.transcript.stop_reasons, strict=False)
    for path, what, verdict, _ in received.flaws:
        if what not in known:
            known.add(what)
            place = next((old for new, old in origins if _overlap(new, path)), path)
            yield Difference(place, "broken", verdict, Role.OPAQUE, "form", after=what)


def _overlap(a: Path, b: Path) -> bool:
    return a[: len(b)] == b[: len(a)]
