"""Compare two conversations: each kind of entry by itself, and then how they fit together."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise

from ...dialects.dialect import Feature
from ...dialects.shape import Noun, Role
from ...dialects.transcript import Citation, Media, Speaker, Text, ToolCall, ToolResult
from ...jsontext.node import Node
from ...jsontext.values import parse_if_json
from ...verdicts import Verdict
from ..differences import Difference, Happening, not_compared, one_sided
from .calls import compare_calls, compare_results
from .habits import Aspect, is_habit, weigh
from .sides import Counterparts, Entry, Matching, Side
from .texts import compare_texts, compare_thinking

_NEEDS_A_PLACE = {"audio": Feature.AUDIO, "video": Feature.VIDEO, "application": Feature.FILES}


def conversation_differences(sent: Side, received: Side) -> list[Difference]:
    found = Matching()
    compare_texts(sent, received, found)
    compare_thinking(sent, received, found)
    became = compare_calls(sent, received, found)
    compare_results(sent, received, became, found)
    _compare_media(sent, received, found)
    _compare_citations(sent, received, found)
    found.moved += _out_of_order(found.pairs)
    found.moved += _with_another_call(found.pairs, became)
    found.differences += form_differences(sent, received, found.pairs)
    _note_gathered_media(found)
    _accept_labels(found)
    if sent.is_reply:
        _accept_a_call_as_the_answer(found)
    _account_for_stored_context(sent, received, found)
    _account_for_unread(sent.entries.unread, received.entries.unread, found)
    return found.settled()


def form_differences(
    sent: Side, received: Side, pairs: Sequence[Counterparts]
) -> Iterator[Difference]:
    """Report what a translator left in a form that the other API does not take.

    A kind of flaw that the payload already had is not the translator's, and each counts once.
    """
    old, new = (s.endpoint.dialect.flaws_in(Node(s.body), s.transcript) for s in (sent, received))
    known = {flaw.what for flaw in old}
    origins = [(pair.received.path, pair.sent.path) for pair in pairs]
    origins += zip(received.transcript.stop_reasons, sent.transcript.stop_reasons, strict=False)
    for path, what, verdict, _ in new:
        if what not in known:
            known.add(what)
            place = next((was for at, was in origins if at[: len(path)] == path[: len(at)]), path)
            yield Difference(place, Happening.BROKEN, verdict, Role.OPAQUE, "form", after=what)


def _compare_media(sent: Side, received: Side, found: Matching) -> None:
    def weigh_loss(entry: Entry) -> Verdict:
        place = _NEEDS_A_PLACE.get(_media(entry).media_type.partition("/")[0])
        return Verdict.ALTERED if place and not received.has_place_for(place) else Verdict.CORRUPTED

    a, b = sent.entries.media, received.entries.media
    for before, after in found.match(a, b, weigh_loss, key=lambda entry: _media(entry).digest):
        old, new = _media(before), _media(after)
        if old.digest != new.digest:
            # A gateway may fetch a URL or upload a file, and then only one side has the bytes.
            is_named_once = (old.content is None) != (new.content is None)
            # One provider's APIs share their files, and another provider has ids of its own.
            is_elsewhere = sent.endpoint.dialect.provider != received.endpoint.dialect.provider
            if is_named_once or (old.is_reference and new.is_reference and is_elsewhere):
                found.report(before, Happening.NOT_COMPARED, Verdict.UNVERIFIED)
            else:
                found.changed(before, Noun.BINARY, before.value, after.value)
        elif (verdict := weigh(Aspect.MEDIA_TYPE, old.media_type, new.media_type)).is_finding:
            found.changed(before, Noun.MEDIA_TYPE, old.media_type, new.media_type, verdict)
        if before.speaker is not after.speaker:
            found.changed(before, Noun.ROLE, before.speaker.value, after.speaker.value)


def _media(entry: Entry) -> Media:
    assert isinstance(entry.part, Media)
    return entry.part


def _compare_citations(sent: Side, received: Side, found: Matching) -> None:
    """Every API can cite a page in a reply. Only some say in the same way which words it backs."""
    given, arrived = (
        {entry: entry.part for entry in side.entries.citations if isinstance(entry.part, Citation)}
        for side in (sent, received)
    )
    for entry, citation in given.items():
        same = [other for other in arrived.values() if other.url == citation.url]
        if not citation.url and entry.key in (other.key for other in arrived):
            continue
        if not same:
            has_place = received.is_reply and received.has_place_for(Feature.CITATIONS)
            is_due = has_place and not received.holds(citation.url)
            found.report(entry, Happening.DROPPED, Verdict.CORRUPTED if is_due else Verdict.ALTERED)
        elif not citation.url:
            # Each API has its own way to point into a document, and those are not compared.
            found.report(entry, Happening.NOT_COMPARED, Verdict.UNVERIFIED)
        elif citation.title and citation.title not in (other.title for other in same):
            verdict = Verdict.CORRUPTED if same[0].title else Verdict.ALTERED
            found.changed(entry, Noun.CITATION, citation.title, same[0].title, verdict)
        elif citation.covers and all(other.covers not in (citation.covers, None) for other in same):
            found.changed(entry, Noun.CITATION, citation.covers, same[0].covers)
    for entry, citation in arrived.items():
        if not sent.holds(citation.url):
            found.report(entry, Happening.ADDED)


def _out_of_order(pairs: Sequence[Counterparts]) -> Iterator[Entry]:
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


def _with_another_call(
    pairs: Sequence[Counterparts], became: Mapping[Entry, Entry]
) -> Iterator[Entry]:
    """Yield each attachment or signature that now belongs to another call than it did."""
    for before, after in pairs:
        expected = became.get(before.call) if before.call else None
        is_misplaced = expected and after.call and after.call is not expected
        if is_misplaced and not isinstance(before.part, ToolResult):
            yield before


def _note_gathered_media(found: Matching) -> None:
    """Report two attachments that had text between them and are now side by side.

    That text often says which attachment is which, and no longer can.
    """
    said = (p for p in found.pairs if isinstance(p.sent.part, Media | Text) and not p.sent.call)
    in_order = sorted(said, key=lambda pair: pair.sent.position)
    media = [(at, pair) for at, pair in enumerate(in_order) if isinstance(pair.sent.part, Media)]
    for (at, first), (next_at, second) in pairwise(media):
        if at + 1 < next_at and first.received.position + 1 == second.received.position:
            found.report(second.sent, Happening.MOVED, Verdict.ALTERED)


def _accept_a_call_as_the_answer(found: Matching) -> None:
    """Where an output schema went in as a forced tool, that tool's arguments come back as text."""
    if len(found.lost) == len(found.gained) == 1:
        (call,), (text,) = found.lost, found.gained
        if isinstance(call.part, ToolCall) and call.value["arguments"] == parse_if_json(text.value):
            del found.lost[call], found.gained[text]
            found.changed(call, "tool call", "a call", "the answer's text", Verdict.ALTERED)


def _accept_labels(found: Matching) -> None:
    """A system text that became a user's may get a label, and so may a result's image."""
    labelled = {}
    for before, after in found.pairs:
        if before.speaker is Speaker.SYSTEM is not after.speaker:
            labelled[after.position] = Aspect.SYSTEM_TEXT
        elif isinstance(before.part, Media) and before.call and not after.call:
            labelled[after.position] = Aspect.TEXT_BESIDE_MEDIA
    for entry in [entry for entry in found.gained if isinstance(entry.part, Text)]:
        beside = (labelled.get(entry.position + step) for step in (-1, 0, 1))
        if aspect := next((a for a in beside if a and is_habit(a, "", entry.key)), None):
            del found.gained[entry]
            found.labelled(entry, entry.key, weigh(aspect, "", entry.key))


def _account_for_stored_context(sent: Side, received: Side, found: Matching) -> None:
    """A gateway may write out what a server kept, or move the start of a request into a cache."""
    spoken = [pair for pair in found.pairs if pair.sent.speaker is not Speaker.SYSTEM]
    noun = "stored context"
    for node in sent.transcript.stored_context:
        is_written_out = _take_opening(found.gained, [pair.received for pair in spoken])
        dropped = one_sided(Happening.DROPPED, node.path, noun, node.value, Verdict.CORRUPTED)
        is_carried = is_written_out or received.holds(node.text)
        found.differences.append(not_compared(node.path, noun) if is_carried else dropped)
    for node in received.transcript.stored_context:
        _take_opening(found.lost, [pair.sent for pair in spoken])
        found.differences.append(not_compared(node.path, noun))


def _take_opening(unpaired: dict[Entry, Verdict], paired: Sequence[Entry]) -> bool:
    first = min((entry.position for entry in paired), default=float("inf"))
    opening = [e for e in unpaired if e.position < first and unpaired[e] is Verdict.CORRUPTED]
    for entry in opening:
        del unpaired[entry]
    return bool(opening)


def _account_for_unread(sent: Sequence[Entry], received: Sequence[Entry], found: Matching) -> None:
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
        if counterparts or not (entry.is_built_in or isinstance(entry.part, ToolResult)):
            found.report(entry, Happening.NOT_COMPARED, Verdict.UNVERIFIED)
        else:
            # Any API has a place for a result that the client gave, and none for a server's own.
            verdict = Verdict.CORRUPTED if entry.speaker is Speaker.USER else Verdict.ALTERED
            found.report(entry, Happening.DROPPED, verdict)
    for entry in (entry for entry in received if entry.key not in passed_on):
        for original in _near(entry.run, {(b, a) for a, b in runs}, list(found.lost)):
            del found.lost[original]
        found.report(entry, Happening.NOT_COMPARED, Verdict.UNVERIFIED)


def _near(run: int, runs: set[tuple[int, int]], candidates: Sequence[Entry]) -> list[Entry]:
    """Return the candidates that stand in the other side's counterpart of `run`.

    `runs` maps this side's runs to the other side's, from the entries that were paired. If nothing
    in `run` was paired, the counterpart is all that lies between those of its neighbours.
    """
    same = {theirs for ours, theirs in runs if ours == run}
    earliest = max((theirs for ours, theirs in runs if ours < run), default=0)
    latest = min((theirs for ours, theirs in runs if ours > run), default=float("inf"))
    return [e for e in candidates if (e.run in same if same else earliest <= e.run <= latest)]
