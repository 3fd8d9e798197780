"""Who put that line there? Find a quote in the ledger, and go back to where it first appeared."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from ...integrity.dialects.dialect import Direction
from ...integrity.errors import InputError, Unreadable
from ...integrity.evidence.causes import Cause, Origin, TapTexts, best_sighting, trace
from ...integrity.evidence.passages import Passage
from ...integrity.evidence.quotes import Quote
from ...integrity.restoring.offline import with_stand_ins
from ...integrity.rules.rule import Rule
from ..exchange import TapName
from ..ledger.reader import Filters, Reader
from ..ledger.records import Record
from ..ledger.search import Progress, Search
from .tap_texts import read_tap_texts


class Blame(NamedTuple):
    quote: Quote
    source: str | None
    """Both are spelled as they were searched for, which may be with stand-ins."""

    origin: Origin
    record: Record | None = None
    tap_texts: TapTexts | None = None

    newest: Record | None = None
    """This is the last exchange that carries the quote, if that is a later one."""

    searched: int = 0


class _Links(NamedTuple):
    """A request names history that the server keeps by these ids."""

    previous_response: str | None = None
    conversation: str | None = None


def blame(
    reader: Reader, quote: Quote, source: str | None, progress: Progress, rules: Sequence[Rule] = ()
) -> Blame:
    """`source` is the text of the user's file. With `rules`, a value is found by its stand-in."""
    if quote.is_blank:
        raise InputError("the quote is empty")
    as_given = _search(reader, quote, source, progress, ())
    if (spelled := with_stand_ins(quote.text, rules)) == quote.text:
        return as_given
    restoring = {rule.name for rule in rules if rule.stand_ins}
    source = source and with_stand_ins(source, rules)
    by_stand_in = _search(reader, Quote(spelled), source, progress, restoring)
    # The model may have been shown one spelling and written the other, which is no invention.
    return min(
        (by_stand_in, as_given),
        key=lambda found: [found.origin.cause is c for c in (Cause.NOT_FOUND, Cause.UPSTREAM)],
    )


def _search(
    reader: Reader, quote: Quote, source: str | None, progress: Progress, restoring: Container[str]
) -> Blame:
    """The `restoring` rules changed nothing that the client can see, so they are never a cause."""
    in_file = None if source is None else bool(best_sighting(quote, [Passage("", source, False)]))
    found: Blame | None = None
    continued: str | None = None
    conversation: str | None = None
    searched = 0
    for searched, (record, may_carry) in enumerate(_records(reader, quote, progress), start=1):
        is_parent = continued is not None and record.notes.reply_id == continued
        if is_parent:
            continued = _links(reader, record).previous_response
        elif conversation and may_carry:
            is_parent = _links(reader, record).conversation == conversation
        if may_carry and (found is None or is_parent or found.origin.from_history):
            tap_texts = stored_tap_texts(reader, record)
            marks = [mark for mark in tap_texts.marks if mark.rule not in restoring]
            origin = trace(quote, tap_texts._replace(marks=marks), in_file)
            if origin.cause is not Cause.NOT_FOUND and (
                found is None or is_parent or _led_to(tap_texts, found, quote)
            ):
                newest = found and (found.newest or found.record)
                found = Blame(quote, source, origin, record, tap_texts, newest, searched)
                # The server keeps that history, so the quote's source may lie in any turn of it.
                goes_on = origin.cause in (Cause.UPSTREAM, Cause.GROUNDED, Cause.CLIENT)
                continued, conversation = _links(reader, record) if goes_on else _Links()
        if found and not (found.origin.from_history or continued or conversation):
            break
    return found or Blame(quote, source, Origin(Cause.NOT_FOUND), searched=searched)


def stored_tap_texts(reader: Reader, record: Record) -> TapTexts:
    def body_at(tap: TapName, direction: Direction) -> bytes | None:
        stored = record.at(tap, direction)
        parts = stored and (stored.assembled or stored.body)
        return reader.body(parts) if parts else None

    return read_tap_texts(body_at, record.path, record.notes.far_path, record.edits)


def _records(reader: Reader, quote: Quote, progress: Progress) -> Iterator[tuple[Record, bool]]:
    """Yield the records newest first, each with whether it may hold the quote's words."""
    words = [word.encode() for word in re.findall(r"[A-Za-z0-9_]+", quote.bare)]
    search = Search(reader, lambda content: all(word in content for word in words))
    for records, _ in reader.pages(Filters(), size=100):
        yield from zip(records, search.among(records), strict=True)
        progress(len(records))


def _led_to(earlier: TapTexts, later: Blame, quote: Quote) -> bool:
    """Say whether `earlier` is the turn of this conversation whose reply brought the quote in."""
    assert later.tap_texts
    if not best_sighting(quote, earlier.delivered, in_reply=True):
        return False
    history = {passage.text for passage in later.tap_texts.requests.get("client", ())}
    asked = [p.text for p in earlier.requests.get("client", ()) if not p.by_model]
    said = [p.text for p in earlier.delivered if best_sighting(quote, [p], in_reply=True)]
    # A client may rewrite an old question, or respell an old answer, but seldom both.
    return any(text in history for text in asked[-1:] + said)


def _links(reader: Reader, record: Record) -> _Links:
    endpoint, sent = record.endpoint_at("client"), record.at("client", "request")
    if not (endpoint and endpoint.dialect.keeps_history and sent and sent.body):
        return _Links()
    try:
        request = endpoint.read(reader.body(sent.body), "request")
    except (Unreadable, RecursionError):
        return _Links()
    return _Links(request.previous_reply or None, request.stored_conversation or None)
