"""Go back to where a quote first appeared, in each conversation that has it.

What a request itself shows comes first: one that holds an exchange's reply, names it or retells it
came after that exchange, whatever the clocks say. Time decides only the rest. Where time cannot
tell whether the client or the model had the quote first, the model's is explained, with a doubt.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, lru_cache, partial
from itertools import islice
from typing import NamedTuple

from rapidfuzz import fuzz, process

from ...integrity.dialects.transcript import Transcript
from ...integrity.errors import InputError
from ...integrity.evidence import causes
from ...integrity.evidence.causes import Cause, Provenance, TapTexts, best_sighting
from ...integrity.evidence.lost_lines import Unseen, how_unseen
from ...integrity.evidence.passages import Passage, passages, readings
from ...integrity.evidence.pasted import Added, is_in_its_code, meanings_of, quoted_in
from ...integrity.evidence.quotes import LONGEST_LINE, Quote
from ...integrity.history import HistoryTurn, continues, retells
from ...integrity.history_entries import HistoryRequest
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.dry_run import with_stand_ins
from ..ledger.needles import all_words_but_one, may_carry
from ..ledger.overviews import alerts_of, newest_alerts
from ..ledger.reader import Filters, Reader
from ..ledger.records import Record
from ..ledger.search import Hit, Progress, Search
from ..vocabulary import LogEvent
from .stored import stored_tap_texts, stored_transcript, stored_turn

_WHOLE_LEDGER = Filters()
_MOST_OTHERS = 10
_MOST_CONVERSATIONS = 100
_MOST_EARLIER_EXCHANGES, _MOST_LATER_EXCHANGES = 50, 10
_MOST_RIVALS = 4
_MOST_RECORDS = 1_000
_MOST_EXCHANGES_HELD = 64

_CLOCKS_MAY_DIFFER_BY = timedelta(minutes=15)

_MOST_NEAR_CONVERSATIONS, _MOST_NEAR_LINES = 20, 5
_CLOSE = 75


class Appearance(NamedTuple):
    origin: Provenance
    record: Record
    tap_texts: TapTexts

    also_sent_in: Record | None = None
    """The client sent the quote in that exchange, which may have been the earlier one."""

    unseen: Unseen | None = None
    """The model may not have seen the line that it misquoted, because of the `loss`."""

    @property
    def loss(self) -> LogEvent:
        """Its exchange's `context.lost`, which is empty if there was none."""
        return next(alerts_of([self.record], ["context.lost"]), {})

    @property
    def sent(self) -> Sequence[Passage]:
        """The request's texts at its first tap."""
        return next(iter(self.tap_texts.requests.values()), ())

    @property
    def is_clients(self) -> bool:
        return self.origin.cause in (Cause.GROUNDED, Cause.CLIENT)

    @property
    def is_replys(self) -> bool:
        """It came in this exchange's reply, or in one that its history holds."""
        return self.origin.cause in (Cause.UPSTREAM, Cause.RESPONSE_PATH)


class Blame(NamedTuple):
    quote: Quote
    source: str | None
    """`quote` and `source` are as they were searched for, which may be with stand-ins."""

    carriers: Sequence[Hit]
    first: Appearance | None = None
    newest: Record | None = None  # The last exchange that carries the quote, in any conversation.

    is_history_hidden: bool = False
    """The model had read earlier turns, whose bodies the ledger does not have."""

    others: Sequence[Appearance] = ()
    """Its other, independent origins. Those with another cause than `first` lead."""

    has_more: bool = False

    is_undressed: bool = False
    """The `quote` is what was pasted, less its quotation marks, escapes or the like."""

    without_marks: "Blame | None" = None
    """The model wrote such marks as code, and the text without them has another cause."""

    quoted: Sequence["Blame"] = ()
    """What was pasted is a sentence. The lines that it quotes have these other causes."""

    has_stand_ins: bool = False
    suspicion: LogEvent | None = None

    searched: int = 0
    without_bodies: int = 0
    nearest: Sequence[str] = ()  # These three are filled in only if the quote was not found.

    @property
    def origin(self) -> Provenance:
        return self.first.origin if self.first else Provenance(Cause.NOT_FOUND)


def blame(
    reader: Reader,
    pasted: str,
    source: str | None,
    progress: Progress,
    rules: Sequence[Rule] = (),
    scope: Filters = _WHOLE_LEDGER,
) -> Blame:
    """`source` is the text of the user's file. With `rules`, a value is found by its stand-in.

    The `scope` picks the exchanges to explain. The explanation may lie before it.
    """
    if (whole := Quote(pasted)).is_blank:
        raise InputError("the quote is empty")
    restoring = {rule.name for rule in rules if rule.stand_ins}

    def search(quote: Quote) -> Blame:
        found = _Search(reader, quote, source, progress).run(scope)
        if (spelled := with_stand_ins(quote.text, rules)) == quote.text:
            return found
        quote, file = Quote(spelled, True, quote.is_cut), source and with_stand_ins(source, rules)
        by_stand_in = _Search(reader, quote, file, progress, restoring).run(scope)
        # The model may have been shown one spelling and written the other, which is no invention.
        return min((by_stand_in._replace(has_stand_ins=True), found), key=_how_little_is_known)

    found = _as_meant(whole.text, search)
    if (cause := found.origin.cause) in (Cause.UPSTREAM, Cause.NOT_FOUND):
        lines = (line for line in quoted_in(found.quote.bare) if line.bare != found.quote.bare)
        others = [one for one in map(search, lines) if one.first and one.origin.cause is not cause]
        found = found._replace(quoted=others)
    if found.first:
        return found._replace(suspicion=_suspicion_about(reader, found.first, found.quote))
    tallies = reader.tallies(scope)
    return found._replace(
        searched=sum(one.records for one in tallies),
        without_bodies=sum(one.records for one in tallies if one.tally.no_bodies),
        nearest=_near_lines(reader, found.quote, scope),
    )


def _as_meant(pasted: str, search: Callable[[Quote], Blame]) -> Blame:
    """Take off what copying added, unless those very characters are what somebody put there."""
    meanings = meanings_of(pasted)
    best, lacks, aside = search(next(meanings).parts[0]), Added.NOTHING, None
    while not _is_settled(best) and (meaning := next(meanings, None)):
        if Added.LABEL in (added := meaning.lacks & ~lacks) and best.first:
            continue
        found = _of_parts(list(map(search, meaning.parts)))
        if best.first and not (found.first and _explains(found, best, added)):
            continue
        if best.first and is_in_its_code(best.quote, added, _written_by_the_model(best.first)):
            aside = aside or (found if found.origin.cause is not Cause.UPSTREAM else None)
        else:
            best, lacks = found, meaning.lacks
    # Nobody needs telling that backticks or line numbers were left out.
    is_undressed = bool(lacks) and best.quote.bare != Quote(pasted).bare
    aside = aside if best.origin.cause is Cause.UPSTREAM else None
    return best._replace(is_undressed=is_undressed, without_marks=aside)


def _is_settled(found: Blame) -> bool:
    """A hop or a rule made it just so, or the client sent it as whole lines."""
    if not found.first or found.origin.cause in (Cause.UPSTREAM, Cause.CLIENT):
        return False
    if not found.first.is_clients:
        return True
    sent = best_sighting(found.quote, found.first.sent)
    return sent is not None and sent.place.match.is_whole


def _explains(other: Blame, best: Blame, added: Added) -> bool:
    """A client may have quoted an earlier reply, with marks that its own file lacks."""
    assert other.first and best.first
    if not best.first.is_clients:
        return True
    if other.first.is_clients:
        return (best.origin.cause, other.origin.cause) == (Cause.CLIENT, Cause.GROUNDED)
    is_plainer = Added.GAP not in added and other.quote.bare in best.quote.bare
    return is_plainer and other.first.record.time <= best.first.record.time


def _written_by_the_model(appearance: Appearance) -> list[Passage]:
    is_its_own = appearance.origin.cause is Cause.UPSTREAM
    return [*appearance.tap_texts.delivered, *appearance.sent] if is_its_own else []


def _of_parts(parts: Sequence[Blame]) -> Blame:
    """A line with gaps is as real as its least real part, and only if one text has them all."""

    def realness(part: Blame) -> tuple[object, ...]:
        is_clients = bool(part.first and part.first.is_clients)
        return (
            bool(part.first),
            not _how_little_is_known(part)[1],
            is_clients,
            -len(part.quote.text),
        )

    least = min(parts, key=realness)
    if not parts[1:] or not least.first or least.first.is_replys:
        return least
    sent = list(least.first.tap_texts.requests.values())[-1]
    is_whole = any(all(best_sighting(part.quote, [text]) for part in parts) for text in sent)
    return least if is_whole else Blame(least.quote, least.source, ())


class _Search:
    def __init__(
        self,
        reader: Reader,
        quote: Quote,
        source: str | None,
        progress: Progress,
        restoring: Container[str] = (),
    ) -> None:
        """The `restoring` rules changed nothing that the client sees, so they are never a cause."""
        self._reader, self._quote, self._source, self._restoring = reader, quote, source, restoring
        in_file = source is not None and best_sighting(quote, [Passage("", source, False)])
        self._in_file = None if source is None else bool(in_file)
        self._carriers = cache(Search(reader, may_carry(quote), progress).oldest_first)
        self._appearance_in = lru_cache(_MOST_EXCHANGES_HELD)(self._read)
        self._turn = lru_cache(_MOST_EXCHANGES_HELD)(self._read_turn)
        self._by_reply_id = lru_cache(_MOST_EXCHANGES_HELD)(self._read_reply_ids)
        self._roots: dict[str, Appearance] = {}

    def run(self, scope: Filters) -> Blame:
        scan = self._carriers(scope)
        carriers = [one for one in scan if one.is_from_a_client or _is_named(scope)]
        conversations = defaultdict[str, list[Hit]](list)
        for carrier in carriers:
            conversations[carrier.conversation].append(carrier)
        appearances = filter(None, map(self._first_of, conversations.values()))
        origins: dict[str, Appearance] = {}
        for appearance in islice(appearances, _MOST_CONVERSATIONS):
            origin = self._followed_back(appearance)
            origins.setdefault(origin.record.id, origin)
        if not origins:
            return Blame(self._quote, self._source, scan)
        first = self._earliest(list(origins.values()))
        others = [other for other in origins.values() if other.record is not first.record]
        others.sort(key=lambda other: other.origin.cause is first.origin.cause)
        turns, is_whole = self._kept_turns(first.record)
        is_whole = is_whole and not first.record.notes.fetched  # Its own request was not found.
        return Blame(
            self._quote,
            self._source,
            scan,
            first,
            (self._first_of(reversed(carriers)) or first).record,
            not is_whole or any(turn.lacks_its_bodies for turn in turns),
            others[:_MOST_OTHERS],
            bool(others[_MOST_OTHERS:] or next(appearances, None)),
        )

    def _followed_back(self, appearance: Appearance) -> Appearance:
        """What comes later in a conversation only repeats the quote, so it decides nothing."""
        start, searched = appearance, set[str]()
        while (conversation := appearance.record.conversation) not in searched:
            searched.add(conversation)
            own = self._like(appearance, Filters(conversation=conversation))
            found = [self._root_of(self._first_of(own) or appearance)]
            if found[0].is_clients:  # A turn that comes later by the clock may show otherwise.
                replying = [carrier for carrier in own if carrier.is_in_reply][:_MOST_RIVALS]
                rivals = (self._appearance_in(one.exchange) for one in (*replying, *own[-1:]))
                found += (self._root_of(one) for one in rivals if one and one.is_replys)
            appearance = self._earliest(found)
        is_unlinked = self._root_of(start).is_clients and appearance.is_replys
        if is_unlinked and not self._came_before(appearance.record, start.record, has_ended=True):
            appearance = appearance._replace(also_sent_in=start.record)
        return self._with_lost_context(self._with_earlier_edits(appearance))

    def _earliest(self, found: Sequence[Appearance]) -> Appearance:
        """The client is said to have had the quote first only if nothing speaks against that."""
        first = min(found, key=lambda appearance: appearance.record.time)
        for other in found if first.is_clients else ():
            # A reply that only a history shows may be of any age.
            is_dated = not other.origin.from_history
            if other.is_replys and not (is_dated and self._came_before(first.record, other.record)):
                return other._replace(also_sent_in=first.record)
        return first

    def _came_before(self, one: Record, other: Record, has_ended: bool = False) -> bool:
        """Say whether `one` had surely begun, or even ended, when the `other` began."""
        has_one_clock = self._reader.have_one_writer([one, other])
        gap = datetime.fromisoformat(other.time) - datetime.fromisoformat(one.time)
        lasted = timedelta(milliseconds=one.total_ms or 0) if has_ended else timedelta()
        return gap > lasted + (timedelta() if has_one_clock else _CLOCKS_MAY_DIFFER_BY)

    def _root_of(self, appearance: Appearance) -> Appearance:
        """Follow it back for as long as a request shows where it took the quote from."""
        passed = {appearance.record.id}
        while appearance.record.id not in self._roots:
            if parent := self._parent_of(appearance, passed):
                passed.add((appearance := parent).record.id)
            else:
                self._roots[appearance.record.id] = appearance
        self._roots |= dict.fromkeys(passed, root := self._roots[appearance.record.id])
        return root

    def _parent_of(self, child: Appearance, passed: Container[str]) -> Appearance | None:
        if not (child.is_clients or child.is_replys or child.origin.from_history):
            return None
        if turns := self._kept_by_id(child.record):
            carrying = {carrier.exchange for carrier in self._like(child, _WHOLE_LEDGER)}
            kept = (turn.id for turn in turns if turn.id in carrying)
            parents = (self._appearance_in(one) for one in kept if one not in passed)
            if parent := next(filter(None, parents), None):
                return parent
        if not (child.is_clients or child.origin.from_history):
            return None
        earlier, later = self._replies_around(child)
        for carrier in (*earlier, *later):
            if carrier.exchange not in passed and self._was_taken_from(carrier.exchange, child):
                parent = self._appearance_in(carrier.exchange)
                if parent and (carrier in earlier or not self._only_repeats(parent, child)):
                    return parent
        return None

    def _only_repeats(self, later: Appearance, child: Appearance) -> bool:
        """A reply that came later by the clock, and has the quote in the same way, needs proof."""
        turn, held = self._turn(later.record.id), self._turn(child.record.id).keys
        is_held = any(entry.key in held and entry.key not in turn.keys for entry in turn.answer)
        return later.origin == child.origin and not is_held

    def _replies_around(self, child: Appearance) -> tuple[list[Hit], list[Hit]]:
        """Return the nearest carriers before it and after it whose replies may have the quote."""
        carriers = self._like(child, _WHOLE_LEDGER)
        at = next((n for n, one in enumerate(carriers) if one.exchange == child.record.id), 0)
        earlier = [carrier for carrier in carriers[:at] if carrier.is_in_reply]
        later = [carrier for carrier in carriers[at + 1 :] if carrier.is_in_reply]
        # In a busy ledger its own conversation's may not be the nearest.
        name = child.record.conversation
        earlier.sort(key=lambda carrier: carrier.conversation == name)
        later.sort(key=lambda carrier: carrier.conversation != name)
        return earlier[::-1][:_MOST_EARLIER_EXCHANGES], later[:_MOST_LATER_EXCHANGES]

    def _was_taken_from(self, exchange: str, child: Appearance) -> bool:
        """A client that resumes, forks or compacts a conversation may start a new one for that."""
        quote = self._quote
        with suppress(InputError):
            record = self._reader.find(exchange)
            reply = stored_transcript(self._reader, record, "client", "response")
            if child.origin.from_history:
                is_said = best_sighting(quote, passages(reply), in_reply=True)
                turn = self._turn
                return bool(is_said) and continues(turn(exchange), turn(child.record.id))
            if best_sighting(quote, [Passage("", reply.text, True)], in_reply=True):
                sent = child.tap_texts.requests.get("client", ())
                first = next((passage for passage in sent if best_sighting(quote, [passage])), None)
                return first is not None and retells(first.text, reply.text, quote.bare)
        return False

    def _kept_turns(self, record: Record) -> tuple[list[Record], bool]:
        """Return the turns that the upstream keeps for it, oldest first, and if that is all."""
        turns = self._kept_by_id(record)
        if not self._turn((oldest := (turns or [record])[0]).id).request.stored_context:
            return turns, True
        return self._reader.turns_before(oldest) + turns, False

    def _kept_by_id(self, record: Record) -> list[Record]:
        """Follow each request's id of the reply before it. The oldest comes first."""
        endpoint, turns = record.endpoint_at("client"), {record.id: record}
        if not (endpoint and endpoint.dialect.keeps_history):
            return []
        while reply_id := self._turn(record.id).request.head.previous_reply:
            own = self._by_reply_id(Filters(conversation=record.conversation))
            # A replica that did not see a turn begins another conversation.
            carrying = self._carriers(_WHOLE_LEDGER)[:_MOST_RECORDS]
            ids = () if reply_id in own else tuple(carrier.exchange for carrier in carrying)
            turn = own.get(reply_id) or self._by_reply_id(Filters(ids=ids)).get(reply_id)
            if turn is None or turn.id in turns:
                break
            turns[turn.id] = record = self._reader.with_its_request(turn)
        return list(turns.values())[:0:-1]

    def _read_reply_ids(self, among: Filters) -> dict[str | None, Record]:
        """Of two replies with one id, the older is taken, unless it was not finished."""
        records = [record for page in self._reader.oldest_first(among) for record in page]
        records.sort(key=lambda record: record.notes.pending)
        return {record.notes.reply_id: record for record in reversed(records)}

    def _with_earlier_edits(self, appearance: Appearance) -> Appearance:
        """Where the upstream keeps the history, a rule's edit is only in the turn that sent it."""
        if appearance.origin.cause is Cause.UPSTREAM:
            edited = [turn for turn in self._kept_turns(appearance.record)[0] if turn.edits]
            for record in edited[-_MOST_EARLIER_EXCHANGES:]:
                if origin := causes.placeholder_in(self._quote, self._tap_texts(record)):
                    return appearance._replace(origin=origin)
        return appearance

    def _with_lost_context(self, appearance: Appearance) -> Appearance:
        origin, record = appearance.origin, appearance.record
        if origin.cause is not Cause.UPSTREAM or origin.from_history or not appearance.loss:
            return appearance
        request = stored_transcript(self._reader, record, record.last_tap, "request")
        return appearance._replace(unseen=how_unseen(self._quote.bare, request, appearance.loss))

    def _like(self, appearance: Appearance, among: Filters) -> list[Hit]:
        """An experiment's calls and a client's never explain each other."""
        is_from_a_client = appearance.record.is_from_a_client
        return [one for one in self._carriers(among) if one.is_from_a_client == is_from_a_client]

    def _first_of(self, carriers: Iterable[Hit]) -> Appearance | None:
        return next(filter(None, (self._appearance_in(one.exchange) for one in carriers)), None)

    def _read(self, exchange: str) -> Appearance | None:
        try:
            record = self._reader.with_its_request(self._reader.find(exchange))
            tap_texts = self._tap_texts(record)
        except InputError as damage:
            self._reader.damage.add(str(damage).partition(";")[0])
            return None
        origin = causes.trace(self._quote, tap_texts, self._in_file)
        return None if origin.cause is Cause.NOT_FOUND else Appearance(origin, record, tap_texts)

    def _read_turn(self, exchange: str) -> HistoryTurn:
        with suppress(InputError):
            return stored_turn(self._reader, self._reader.find(exchange))
        return HistoryTurn(exchange, HistoryRequest((), Transcript()), Transcript())

    def _tap_texts(self, record: Record) -> TapTexts:
        tap_texts = stored_tap_texts(self._reader, record)
        marks = [mark for mark in tap_texts.marks if mark.rule not in self._restoring]
        return tap_texts._replace(marks=marks)


def _is_named(scope: Filters) -> bool:
    """The calls of experiments are explained only if the scope names them."""
    return bool(scope.exchange or scope.conversation)


def _how_little_is_known(found: Blame) -> tuple[bool, ...]:
    """A value that the model wrote itself is masked in later turns, and so only seems inherited."""
    cause = found.origin.cause
    return cause is Cause.NOT_FOUND, cause is Cause.UPSTREAM, found.origin.from_history


def _suspicion_about(reader: Reader, first: Appearance, quote: Quote) -> LogEvent | None:
    """Return the newest `path.suspect` on the same path, of a word that the quote lacks."""
    if first.origin.cause is not Cause.UPSTREAM:
        return None
    route, model = first.record.route, first.record.model_asked
    for event in newest_alerts(reader, Filters(route=route), ["path.suspect"]):
        if event.get("lost") and event["model"] == model and event["lost"] not in quote.text:
            return event
    return None


def _near_lines(reader: Reader, quote: Quote, scope: Filters) -> list[str]:
    """Find the stored lines that are nearly the quote, for when it was mistyped, closest first."""
    newest: dict[str, Record] = {}  # A conversation's newest exchange holds its older lines too.
    records = Search(reader, all_words_but_one(quote)).newest_first(scope)
    for record in islice(records, _MOST_RECORDS):
        if record.is_from_a_client or _is_named(scope):
            newest.setdefault(record.conversation, record)
        if len(newest) == _MOST_NEAR_CONVERSATIONS:
            break
    lines = {line for record in newest.values() for line in _lines_of(reader, record)}
    asked = [line.strip() for line in quote.bare.split("\n") if line.strip()]
    wanted = next((line for line in asked if line not in lines), asked[0])[:LONGEST_LINE]
    longer = (line for line in lines if len(wanted) < len(line) <= LONGEST_LINE)
    closest = partial(process.extract, wanted, limit=_MOST_NEAR_LINES, score_cutoff=_CLOSE)
    found = closest(sorted(lines), scorer=fuzz.ratio)
    found = found or closest(sorted(longer), scorer=fuzz.partial_ratio)
    return [line for line, _, _ in found]


def _lines_of(reader: Reader, record: Record) -> Iterator[str]:
    with suppress(InputError):
        texts = stored_tap_texts(reader, record)
        for said in (*texts.requests.values(), texts.given or (), texts.delivered):
            for passage in said:
                for text in readings(passage, in_reply=passage.by_model):
                    yield from map(str.strip, text.split("\n"))
