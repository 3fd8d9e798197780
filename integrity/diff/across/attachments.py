"""Compare images, sounds and files by their bytes, and citations by what they point to."""

from ...dialects.dialect import Place
from ...dialects.transcript import Citation, Media
from ...verdicts import Verdict
from .entries import Entries, Entry
from .matching import Findings
from .side import Side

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
