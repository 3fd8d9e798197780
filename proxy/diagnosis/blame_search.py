"""Go back to where a quote first appeared, in each conversation that has it."""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from typing import NamedTuple

from rapidfuzz import fuzz, process

from ...integrity.errors import InputError
from ...integrity.evidence.causes import (
    Cause,
    Origin,
    TapTexts,
    best_sighting,
    placeholder_in,
    trace,
)
from ...integrity.evidence.passages import Passage, readings
from ...integrity.evidence.quotes import Quote
from ...integrity.restoring.offline import with_stand_ins
from ...integrity.rules.rule import Rule
from ...integrity.spans.layers.fences import find_fences
from ..alerts import LogEvent
from ..ledger.alerts import newest_alerts
from ..ledger.needles import all_words_but_one, may_carry
from ..ledger.reader import Filters, Reader
from ..ledger.records import Record
from ..ledger.search import Hit, Progress, Search
from .stored import stored_tap_texts, stored_transcript

_WHOLE_LEDGER = Filters()
_MOST_OTHERS = 10
_MOST_CONVERSATIONS = 100
_MOST_EARLIER_EXCHANGES = 50
_LEAST_SHARED_PROSE = 20
"""To count as a summary, a text must repeat this many characters of a reply besides the quote."""

_MOST_NEAR_CONVERSATIONS = 20
_MOST_RECORDS = 1_000
_MOST_LINES = 5
_CLOSE = 75
_LONGEST_LINE = 1_000


class Searched(NamedTuple):
    exchanges: int = 0
    without_bodies: int = 0


class Appearance(NamedTuple):
    origin: Origin
    record: Record
    tap_texts: TapTexts


class Blame(NamedTuple):
    quote: Quote
    source: str | None
    """`quote` and `source` are as they were searched for, which may be with stand-ins."""

    carriers: Sequence[Hit]
    first: Appearance | None = None

    newest: Record | None = None
    """This is the last exchange that carries the quote, in any conversation."""

    is_history_hidden: bool = False
    """The model had read earlier turns, whose bodies the ledger does not have."""

    others: Sequence[Appearance] = ()
    """These are its other, independent origins. Those with another cause than `first` lead."""

    has_more: bool = False

    has_stand_ins: bool = False
    suspicion: LogEvent | None = None

    searched: Searched = Searched()
    nearest: Sequence[str] = ()
    """`searched` and `nearest` are filled in only if the quote was not found."""

    @property
    def origin(self) -> Origin:
        return self.first.origin if self.first else Origin(Cause.NOT_FOUND)


def blame(
    reader: Reader,
    quote: Quote,
    source: str | None,
    progress: Progress,
    rules: Sequence[Rule] = (),
    scope: Filters = _WHOLE_LEDGER,
) -> Blame:
    """`source` is the text of the user's file. With `rules`, a value is found by its stand-in.

    The `scope` picks the exchanges to explain. The explanation may lie before it.
    """
    if quote.is_blank:
        raise InputError("the quote is empty")
    found = _Search(reader, quote, source, progress, scope).run()
    if (spelled := with_stand_ins(quote.text, rules)) != quote.text:
        restoring = {rule.name for rule in rules if rule.stand_ins}
        source = source and with_stand_ins(source, rules)
        by_stand_in = _Search(reader, Quote(spelled), source, progress, scope, restoring).run()
        # The model may have been shown one spelling and written the other, which is no invention.
        found = min((by_stand_in._replace(has_stand_ins=True), found), key=_how_little_is_known)
    if found.first:
        return found._replace(suspicion=_suspicion_about(reader, found.first, found.quote))
    nearest = near_lines(reader, found.quote, scope, _is_named(scope))
    return found._replace(searched=searched_among(reader, scope), nearest=nearest)


def _how_little_is_known(found: Blame) -> tuple[bool, ...]:
    """A value that the model wrote itself is masked in later turns, and so only seems inherited."""
    cause, _, from_history, _ = found.origin
    return cause is Cause.NOT_FOUND, cause is Cause.UPSTREAM, from_history


def _suspicion_about(reader: Reader, first: Appearance, quote: Quote) -> LogEvent | None:
    """Return the newest `path.suspect` on the same path, of a word that the quote lacks."""
    if first.origin.cause is not Cause.UPSTREAM:
        return None
    route, model = first.record.route, first.record.model_asked
    for event in newest_alerts(reader, Filters(route=route), ["path.suspect"]):
        if event.get("lost") and event["model"] == model and event["lost"] not in quote.text:
            return event
    return None


def _is_named(scope: Filters) -> bool:
    """Say whether the scope names an exchange or a conversation.

    Only then are the calls of experiments explained.
    """
    return bool(scope.exchange or scope.conversation)


class _Search:
    def __init__(
        self,
        reader: Reader,
        quote: Quote,
        source: str | None,
        progress: Progress,
        scope: Filters,
        restoring: Container[str] = (),
    ) -> None:
        """The `restoring` rules changed nothing that the client sees, so they are never a cause."""
        self._reader, self._quote, self._source, self._scope = reader, quote, source, scope
        self._restoring = restoring
        self._carriers = Carriers(reader, quote, progress)
        in_file = source is not None and best_sighting(quote, [Passage("", source, False)])
        self._in_file = None if source is None else bool(in_file)

    def run(self) -> Blame:
        scan, is_named = self._carriers.among(self._scope), _is_named(self._scope)
        carriers = [carrier for carrier in scan if carrier.is_from_a_client or is_named]
        conversations: dict[str, list[Hit]] = {}
        for carrier in carriers:
            conversations.setdefault(carrier.conversation, []).append(carrier)
        appearances = filter(None, map(self._first_of, conversations.values()))
        origins: dict[str, Appearance] = {}
        for appearance in islice(appearances, _MOST_CONVERSATIONS):
            origin = self._followed_back(appearance)
            origins.setdefault(origin.record.id, origin)
        if not origins:
            return Blame(self._quote, self._source, scan)
        first, *others = origins.values()
        others.sort(key=lambda other: other.origin.cause is first.origin.cause)
        return Blame(
            self._quote,
            self._source,
            scan,
            first,
            (self._first_of(reversed(carriers)) or first).record,
            first.origin.cause is Cause.UPSTREAM and self._is_history_hidden(first.record),
            others[:_MOST_OTHERS],
            bool(others[_MOST_OTHERS:] or next(appearances, None)),
        )

    def _followed_back(self, appearance: Appearance) -> Appearance:
        while True:
            appearance = self._first_in_its_conversation(appearance)
            if (parent := self._parent_of(appearance)) is None:
                return self._with_earlier_edits(appearance)
            appearance = parent

    def _first_in_its_conversation(self, appearance: Appearance) -> Appearance:
        scope = Filters(conversation=appearance.record.conversation)
        return self._first_of(self._before(appearance.record, scope)) or appearance

    def _parent_of(self, child: Appearance) -> Appearance | None:
        """Find the exchange, in another conversation, whose reply the quote was taken from."""
        cause, from_history = child.origin.cause, child.origin.from_history
        if not (from_history or cause in (Cause.GROUNDED, Cause.CLIENT)):
            return None
        said = [c for c in self._before(child.record, _WHOLE_LEDGER) if c.is_in_reply]
        parents = (self._first_of([carrier]) for carrier in said[::-1][:_MOST_EARLIER_EXCHANGES])
        return next((p for p in parents if p and self._was_taken_from(child, p)), None)

    def _was_taken_from(self, child: Appearance, parent: Appearance) -> bool:
        if child.origin.from_history:
            return continues(child.tap_texts, parent.tap_texts, self._quote)
        if reply_id := parent.record.notes.reply_id:
            request = stored_transcript(self._reader, child.record, "client", "request")
            if request.previous_reply == reply_id:
                return True
        answer = stored_transcript(self._reader, parent.record, "client", "response").text
        return repeats(child.tap_texts.requests.get("client", ()), answer, self._quote)

    def _with_earlier_edits(self, appearance: Appearance) -> Appearance:
        """Where the upstream keeps the history, a rule's edit is only in the turn that sent it."""
        if appearance.origin.cause is Cause.UPSTREAM and self._has_kept_history(appearance.record):
            edited = [turn for turn in self._reader.turns_before(appearance.record) if turn.edits]
            for record in edited[-_MOST_EARLIER_EXCHANGES:]:
                if origin := placeholder_in(self._quote, self._tap_texts(record)):
                    return appearance._replace(origin=origin)
        return appearance

    def _is_history_hidden(self, record: Record) -> bool:
        if not self._has_kept_history(record):
            return False
        earlier = self._reader.turns_before(record)
        opens_in_the_middle = not earlier or self._has_kept_history(earlier[0])
        return opens_in_the_middle or any(turn.lacks_its_bodies for turn in earlier)

    def _has_kept_history(self, record: Record) -> bool:
        return bool(stored_transcript(self._reader, record, "client", "request").stored_context)

    def _before(self, record: Record, among: Filters) -> list[Hit]:
        carriers, is_from_a_client = self._carriers.among(among), record.is_from_a_client
        earlier = takewhile(lambda carrier: carrier.exchange != record.id, carriers)
        return [c for c in earlier if c.is_from_a_client == is_from_a_client]

    def _first_of(self, carriers: Iterable[Hit]) -> Appearance | None:
        for carrier in carriers:
            try:
                record = self._reader.find(carrier.exchange)
                tap_texts = self._tap_texts(record)
            except InputError as damage:
                self._reader.damage.add(str(damage).partition(";")[0])
                continue
            origin = trace(self._quote, tap_texts, self._in_file)
            if origin.cause is not Cause.NOT_FOUND:
                return Appearance(origin, record, tap_texts)
        return None

    def _tap_texts(self, record: Record) -> TapTexts:
        tap_texts = stored_tap_texts(self._reader, record)
        marks = [mark for mark in tap_texts.marks if mark.rule not in self._restoring]
        return tap_texts._replace(marks=marks)


class Carriers:
    def __init__(self, reader: Reader, quote: Quote, progress: Progress) -> None:
        self._search = Search(reader, may_carry(quote), progress)
        self._found: dict[Filters, list[Hit]] = {}

    def among(self, filters: Filters) -> list[Hit]:
        """The oldest comes first."""
        if filters not in self._found:
            self._found[filters] = self._search.oldest_first(filters)
        return self._found[filters]


def searched_among(reader: Reader, filters: Filters) -> Searched:
    tallies = list(reader.tallies(filters))
    without_bodies = sum(one.records for one in tallies if one.tally.no_bodies)
    return Searched(sum(one.records for one in tallies), without_bodies)


def continues(later: TapTexts, earlier: TapTexts, quote: Quote) -> bool:
    """Say whether `later` has the turn in which `earlier`'s reply said the quote.

    Either that turn's question or its answer is enough, because a client may rewrite one of them,
    but seldom both.
    """
    said = [p.text for p in earlier.delivered if best_sighting(quote, [p], in_reply=True)]
    history = {passage.text for passage in later.requests.get("client", ())}
    asked = [p.text for p in earlier.requests.get("client", ()) if not p.by_model]
    return bool(said) and any(text in history for text in asked[-1:] + said)


def repeats(later: Sequence[Passage], answer: str, quote: Quote) -> bool:
    """Say whether the text that brought the quote in is mostly the prose of that `answer`.

    Code is left out, because a file that a model wrote is the user's once it is on the disk.
    """
    first = next((passage for passage in later if best_sighting(quote, [passage])), None)
    if not (first and best_sighting(quote, [Passage("", answer, True)], in_reply=True)):
        return False
    lines = list(filter(None, map(str.strip, _without_fences(answer).split("\n"))))
    shared = [line for line in lines if line in first.text]
    shorter = min(sum(map(len, lines)), len(_without_fences(first.text)))
    beside_the_quote = sum(len(line.replace(quote.bare, "")) for line in shared)
    return beside_the_quote >= _LEAST_SHARED_PROSE and sum(map(len, shared)) >= shorter / 2


def _without_fences(text: str) -> str:
    edges = [0, *(edge for fence in find_fences(text) for edge in fence), len(text)]
    return "\n".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def near_lines(reader: Reader, quote: Quote, scope: Filters, with_experiments: bool) -> list[str]:
    """The closest comes first. A conversation's newest exchange holds its older ones' lines too."""
    newest: dict[str, Record] = {}
    for record in islice(
        Search(reader, all_words_but_one(quote)).newest_first(scope), _MOST_RECORDS
    ):
        if record.is_from_a_client or with_experiments:
            newest.setdefault(record.conversation, record)
        if len(newest) == _MOST_NEAR_CONVERSATIONS:
            break
    lines = {line for record in newest.values() for line in _lines_of(reader, record)}
    asked = [line.strip() for line in quote.bare.split("\n") if line.strip()]
    wanted = next((line for line in asked if line not in lines), asked[0])[:_LONGEST_LINE]
    longer = (line for line in lines if len(wanted) < len(line) <= _LONGEST_LINE)
    closest = partial(process.extract, wanted, limit=_MOST_LINES, score_cutoff=_CLOSE)
    found = closest(sorted(lines), scorer=fuzz.ratio)
    found = found or closest(sorted(longer), scorer=fuzz.partial_ratio)
    return [line for line, _, _ in found]


def _lines_of(reader: Reader, record: Record) -> Iterator[str]:
    with suppress(InputError):
        texts = stored_tap_texts(reader, record)
        for passages in (*texts.requests.values(), texts.given or (), texts.delivered):
            for passage in passages:
                for text in readings(passage, in_reply=passage.by_model):
                    yield from map(str.strip, text.split("\n"))
