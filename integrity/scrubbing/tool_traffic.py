"""Apply rules on tool calls and results, which are often JSON or a numbered file in a string.

Only the string values of such JSON are edited, so it stays valid and keeps its keys.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import TypeVar

from ..edits import Edit
from ..errors import Unreadable
from ..jsontext.parser import Located, parse_located, strings_in
from ..jsontext.splice import respell, respell_ranges
from ..rules.rule import Rule
from ..rules.stand_ins import StandIn
from .listings import Listing, find_listings, is_source
from .text import Decisions, SentOn, decide, uncovered, unseen_by, watch

_REASON = "tool traffic"
_Found = TypeVar("_Found", Edit, SentOn)


def decide_in_tool_traffic(
    text: str, editing: Sequence[Rule], watching: Sequence[Rule]
) -> Decisions:
    if not editing and all(rule.in_code == "keep" for rule in watching):
        # Matches that are only counted are not worth a closer reading.
        return watch(text, watching, _REASON)
    strings = _strings_if_json(text)
    if strings is None:
        return _with_listings(text, editing, watching)

    edits, sent_on, stand_ins = list[Edit](), list[SentOn](), list[StandIn]()
    for string in strings:
        inner = decide_in_tool_traffic(string, editing, watching)
        edits += respell(text, string.offset, inner.edits)
        stand_ins += inner.stand_ins
        ranges = [(match.char_start, match.char_end) for match in inner.sent_on]
        for match, place in zip(
            inner.sent_on, respell_ranges(text, string.offset, ranges), strict=True
        ):
            sent_on.append(SentOn(match.rule, *place, match.reason))
    # A key or a number is never edited, but it is still watched.
    everywhere = watch(text, [*editing, *watching], _REASON).sent_on
    sent_on += unseen_by(Decisions(edits, sent_on), everywhere)
    return Decisions(edits, sent_on, stand_ins=stand_ins)


def _strings_if_json(text: str) -> list[Located] | None:
    if not text.lstrip().startswith(("{", "[", '"')):
        return None
    try:
        return list(strings_in(parse_located(text)))
    except Unreadable:
        return None


def _with_listings(text: str, editing: Sequence[Rule], watching: Sequence[Rule]) -> Decisions:
    """A numbered file is judged by what is under its numbers."""
    around = _in_plain_text(text, editing, watching)
    listings = [found for found in find_listings(text) if not _is_crossed(found, around.edits)]
    edits, sent_on = _outside(listings, around.edits), _outside(listings, around.sent_on)
    stand_ins = list(around.stand_ins)
    for listing in listings:
        inner = _in_plain_text(listing.unnumbered.text, editing, watching)
        if inner.edits and is_source(listing.unnumbered.text):
            inner = watch(listing.unnumbered.text, [*editing, *watching], "listing")
        edits += [_renumbered(edit, listing) for edit in inner.edits]
        sent_on += [_renumbered(match, listing) for match in inner.sent_on]
        stand_ins += inner.stand_ins
    return Decisions(sorted(edits, key=_start), sorted(sent_on, key=_start), stand_ins=stand_ins)


def _in_plain_text(text: str, editing: Sequence[Rule], watching: Sequence[Rule]) -> Decisions:
    decided = decide(text, editing, in_a_tool_result=True)
    watched = uncovered(watch(text, watching, _REASON).sent_on, decided.edits)
    return decided._replace(sent_on=[*decided.sent_on, *watched])


def _is_crossed(listing: Listing, edits: Sequence[Edit]) -> bool:
    """An edit that reaches over a listing's edge would overlap the listing's own edits."""
    for edge in (listing.char_start, listing.char_end):
        at = bisect_right(edits, edge - 1, key=_start) - 1
        if at >= 0 and edge < edits[at].char_end:
            return True
    return False


def _outside(listings: Sequence[Listing], found: Sequence[_Found]) -> list[_Found]:
    def is_inside(one: _Found) -> bool:
        at = bisect_right(listings, one.char_start, key=_start) - 1
        return at >= 0 and one.char_end <= listings[at].char_end

    return [one for one in found if not is_inside(one)]


def _renumbered(found: _Found, listing: Listing) -> _Found:
    start, end = listing.unnumbered.in_original(found.char_start, found.char_end)
    return found._replace(char_start=listing.char_start + start, char_end=listing.char_start + end)


def _start(found: Edit | SentOn | Listing) -> int:
    return found.char_start
