"""Say where on its way through one exchange a quote came into being."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from ..edits import Edit, Mark, apply_edits
from .passages import Occurrence, Passage, sightings
from .quotes import Liberty, Quote

_PLAIN_WORDS = re.compile(r"[a-z\s]*|.")
"""A replacement such as "someone" or "-" proves nothing, because a model writes those anyway."""

_CLOSEST = 4


class Cause(StrEnum):
    RULE = "rule"
    GROUNDED = "grounded"
    CLIENT = "client"
    REQUEST_PATH = "request-path"
    RESPONSE_PATH = "response-path"
    UPSTREAM = "upstream"
    NOT_FOUND = "not-found"


class TapTexts(NamedTuple):
    """One exchange's texts at each tap."""

    requests: Mapping[str, Sequence[Passage]]
    """The taps are in the order passed. Even the first has hopdiff's edits in it."""

    marks: Sequence[Mark]

    given: Sequence[Passage] | None
    """The upstream's reply, if a gateway stood between it and the one delivered."""

    delivered: Sequence[Passage]


class Provenance(NamedTuple):
    cause: Cause

    where: str | None = None
    """The name of the rule, or the hop."""

    from_history: bool = False
    """It came in an earlier reply, so that exchange holds the answer."""

    placeholder: str | None = None
    """The model wrote the quote around this, which a rule had put into its request."""


def best_sighting(
    quote: Quote, texts: Iterable[Passage], in_reply: bool = False
) -> Occurrence | None:
    best = None
    for sighting in (one for text in texts for one in sightings(quote, text, in_reply)):
        best = max(best or sighting, sighting, key=_closeness)
        if _closeness(best) == _CLOSEST:
            break
    return best


def trace(quote: Quote, tap_texts: TapTexts, in_file: bool | None = None) -> Provenance:
    """`in_file` is whether the user's file has the quote, or None if no file was given."""
    taps = list(tap_texts.requests)
    sent = tap_texts.requests[taps[0]] if taps else ()
    if rule := _overlapped_rule(quote, sent, tap_texts.marks):
        return Provenance(Cause.RULE, rule)

    # What follows a model's first mention, such as a user's "you said...", only repeats it.
    first = next((p for p in sent if any(sightings(quote, p, in_reply=p.by_model))), None)
    from_history = first is not None and first.by_model
    fits = [_fit(quote, tap_texts.requests[tap]) for tap in taps] or [0]
    fits_before = 0 if from_history else fits[0]
    if hop := _hop_that_made(fits, taps):
        return Provenance(Cause.REQUEST_PATH, hop, from_history)
    # A hop changes the model's earlier replies too, and the model then reads them as its own.
    said = [_fit(quote, tap_texts.requests[tap], by_model=True) for tap in taps] or [0]
    given = tap_texts.delivered if tap_texts.given is None else tap_texts.given
    replied, delivered = (_score(quote, r, in_reply=True) for r in (given, tap_texts.delivered))
    if delivered > max(replied, fits[0], *said):
        return Provenance(Cause.RESPONSE_PATH, "gateway")
    if fits_before:
        return Provenance(Cause.CLIENT if in_file is False else Cause.GROUNDED)
    if hop := _hop_that_made(said, taps):
        return Provenance(Cause.REQUEST_PATH, hop)
    if from_history:
        return Provenance(Cause.UPSTREAM, from_history=True)
    if replied:
        return placeholder_in(quote, tap_texts) or Provenance(Cause.UPSTREAM)
    return Provenance(Cause.NOT_FOUND)


def placeholder_in(quote: Quote, tap_texts: TapTexts) -> Provenance | None:
    """Name the rule whose replacement is in the quote, unless the request has it elsewhere too."""
    sent = next(iter(tap_texts.requests.values()), ())
    by_pointer = {passage.pointer: passage.text for passage in sent}
    replacements = Counter(
        (mark.rule, by_pointer.get(mark.pointer, "")[start:end])
        for mark in tap_texts.marks
        for start, end in mark.places
    )
    for (rule, text), count in replacements.items():
        if _PLAIN_WORDS.fullmatch(text) or text not in quote.text:
            continue
        if sum(passage.text.count(text) for passage in sent if not passage.by_model) <= count:
            return Provenance(Cause.RULE, rule, placeholder=text)
    return None


def _hop_that_made(fits: Sequence[int], taps: Sequence[str]) -> str | None:
    """Return the first tap at which the quote fits better than it did in the client's request.

    Fits are compared, and not only presence, because a line that a hop cut short is already in the
    client's request, as part of a longer line.
    """
    if fits[-1] <= fits[0]:
        return None
    return next(tap for tap, fit in zip(taps, fits, strict=True) if fit > fits[0])


def _fit(quote: Quote, texts: Iterable[Passage], by_model: bool = False) -> int:
    written = (text for text in texts if text.by_model == by_model)
    return _score(quote, written, in_reply=by_model)


def _score(quote: Quote, texts: Iterable[Passage], in_reply: bool) -> int:
    best = best_sighting(quote, texts, in_reply)
    return 0 if best is None else _closeness(best)


def _closeness(sighting: Occurrence) -> int:
    """Whole lines fit better than a part, and the same quotation marks better than others."""
    liberties = sighting.place.liberties
    is_whole = not liberties & (Liberty.PART | Liberty.SPACING)
    return 1 + is_whole + 2 * (Liberty.QUOTATION_MARKS not in liberties)


def _overlapped_rule(quote: Quote, sent: Sequence[Passage], marks: Sequence[Mark]) -> str | None:
    """If blotting out a rule's replacements spoils an occurrence, the two overlap."""
    by_pointer = {passage.pointer: passage for passage in sent}
    for mark in marks:
        if (passage := by_pointer.get(mark.pointer)) and (before := _tally(quote, passage)):
            blots = [Edit(mark.rule, start, end, "\ue000") for start, end in mark.places]
            if _tally(quote, passage._replace(text=apply_edits(passage.text, blots))) < before:
                return mark.rule
    return None


def _tally(quote: Quote, passage: Passage) -> int:
    return sum(map(_closeness, sightings(quote, passage)))
