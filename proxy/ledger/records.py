"""A record is what is kept of an exchange: a row of `exchanges`, with its JSON columns decoded.

Its tally is what `summary` counts of it, in a form that most records share. That is a column of its
own, so the database can count equal ones, and few records need be read.
"""

import hashlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import msgspec

from ...integrity.digests import Digests
from ...integrity.edits import Mark, Written
from ...integrity.errors import InputError
from ...integrity.verdicts import Change, Comparison, Direction, Verdict
from ..times import is_a_timestamp
from ..vocabulary import (
    MISQUOTES,
    HopName,
    Level,
    LogEvent,
    Standing,
    Subject,
    TapName,
    Tried,
    about,
)
from .bodies import Part, Parts
from .snapshots import Row

if TYPE_CHECKING:
    from ...integrity.dialects.endpoint import Endpoint


MOST_STRINGS_WITH_SECRETS = 30
NO_ANSWER = ("upstream-unreachable", "upstream-timeout")

TOO_MANY = "too-many"
"""This refusal alone comes after a request's matches were noted as sent on, and sends nothing."""


class Tally(msgspec.Struct, frozen=True, omit_defaults=True):
    experiment: bool = False
    no_client: bool = False  # A gateway's call that paired with no client's request.
    no_bodies: bool = False
    sent_on: dict[str, int] = {}
    echoed: int = 0
    habits: tuple[str, ...] = ()

    alerts: dict[str, int] = {}
    repeats: dict[str, int] = {}  # By event, the alerts that were logged, and the others.

    values: dict[str, Parts] = {}
    """As `SentValues` has them. Few records share these, so they come last, to be cut off."""

    @property
    def is_from_a_client(self) -> bool:
        """What pairs with no client's request may be an experiment's call, sent to the gateway."""
        return not (self.experiment or self.no_client)


class _StoredTally(Tally, frozen=True):
    """Version 2 counted three alerts, each in a field of its own."""

    damaged: int = 0
    invented: int = 0
    suspects: int = 0


def without_values(tally: str) -> tuple[str, str]:
    """Part a stored tally into two that are each a tally, the second with only its values."""
    rest, key, values = tally.partition(',"values":{')
    return (f"{rest}}}", f"{{{key[1:]}{values}") if key else (tally, "")


def read_tally(text: str) -> Tally:
    stored = msgspec.json.decode(text, type=_StoredTally)
    older = zip(MISQUOTES, (stored.damaged, stored.invented, stored.suspects), strict=True)
    return msgspec.structs.replace(stored, alerts=stored.alerts | {e: n for e, n in older if n})


class TapRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    tap: TapName
    direction: Direction
    digests: Digests = Digests()
    body: Parts | None = None
    assembled: Parts | None = None  # The reply that a stream's deltas add up to.
    as_before: bool = False  # Only in a stored row: all else is as in the entry before.

    @property
    def searched(self) -> Parts:
        return self.assembled or self.body or ()


class HopRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    hop: HopName
    direction: Direction
    verdict: Verdict
    changes: tuple[Change, ...] = ()
    omitted: int = 0
    reason: str | None = None
    models: tuple[str, str] | msgspec.UnsetType = msgspec.UNSET

    @property
    def comparison(self) -> Comparison:
        return Comparison(self.verdict, self.changes, self.omitted, self.reason, self.models)


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    """A rule matched this often in one string of a request, first at this line."""

    rule: str
    matches: int
    line: int
    pointer: str
    values: int | None = None  # How many of the matches differ. Older records do not say.
    chars: tuple[int, int] | None = None  # The first match, in the string as it is stored.


class SentValues(msgspec.Struct, frozen=True):
    """The different values of one rule's matches that a request sent on."""

    count: int
    digests: Parts  # They are keyed, and parted by spaces.


class Notes(msgspec.Struct, frozen=True, omit_defaults=True):
    refused: str | None = None
    cut: str | None = None
    client_left: bool = False
    attempts: int = 0
    withheld: dict[str, int] = {}  # Matches that were not replaced, whether sent on or refused.
    far_path: str | None = None  # What the gateway called.
    reply_id: str | None = None
    next_hop: str | None = None  # The base URL of the route's gateway, or else of its upstream.
    sent_on: tuple[Place, ...] = ()  # Each rule's newest places. Older records have none.
    restored: dict[str, int] = {}  # The stand-ins that were turned back, by rule.

    history_keys: tuple[str, ...] = ()
    """By these digests, a server that starts later knows a request that continues this one."""

    echoed: int = 0
    experiment: bool = False
    feature_headers: dict[str, str] = {}  # A replay needs them.
    incomplete: str | None = None  # Why the record has only its verdicts and digests.

    written: tuple[Written, ...] = ()
    """With these, a server that starts later gives the model back its reply as it wrote it."""

    pending: bool = False  # The server was still at work on the reply.
    fetched: bool = False  # Its reply is the answer to an earlier exchange with this `reply_id`.
    tried: tuple[Tried, ...] = ()  # Each of the `attempts`. Older records have only their number.
    values: dict[str, SentValues] = {}  # By rule. Older records count only matches.
    standing: Standing = Standing()

    secrets: dict[str, str] = {}
    """For the request's newest strings that have `[SECRET]`, by pointer, a letter for each one.

    "k" is a key that only the ledger hides, "r" a rule's replacement, and "w" the word itself.
    """

    key_in_reply: bool = False


class Record(msgspec.Struct, frozen=True):
    id: str = msgspec.field(name="exchange")
    time: str
    verdict: Verdict
    route: str | None
    method: str
    path: str
    api: str | None
    model_asked: str | None
    model_answered: str | None
    provider: str | None  # Who ran the model, if a router said so.
    status: int | None
    provider_request_id: str | None
    added_ms: float | None
    first_byte_ms: float | None
    total_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    prompt_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    paired_by: str | None
    last_tap: TapName
    taps: list[TapRecord]
    hops: list[HopRecord]
    edits: list[Mark | Part]  # Many are kept as a manifest. `Reader.edits` gives them whole.
    notes: Notes

    conversation: str
    """A record of format 1 is a conversation of its own, under its exchange's id."""

    alerts: list[LogEvent]  # Only their own fields; `events` gives them as the log has them.
    learnt: dict[str, Any]

    @property
    def parts_beside_bodies(self) -> Parts:
        edits = [part for part in self.edits if isinstance(part, str)]
        return (*edits, *[part for one in self.notes.values.values() for part in one.digests])

    @property
    def uses(self) -> tuple[frozenset[str], ...]:
        """Return the parts that a pack's `Use` lists for it."""
        searched: dict[str, set[str]] = {"request": set(), "response": set()}
        for tap in self.taps:
            searched[tap.direction].update(tap.searched)
        return tuple(map(frozenset, (*searched.values(), self.parts_beside_bodies)))

    @property
    def subject(self) -> Subject:
        is_experiment = self.notes.experiment
        return Subject(self.id, self.conversation, self.route, self.model_asked, is_experiment)

    @property
    def events(self) -> list[LogEvent]:
        return [about(self.subject, alert) for alert in self.alerts]

    def at(self, tap: str, direction: Direction) -> TapRecord | None:
        return next((t for t in self.taps if (t.tap, t.direction) == (tap, direction)), None)

    def endpoint_at(self, tap: str) -> "Endpoint | None":
        # The dialects are slow to import, and a list of records needs none.
        from ...integrity.dialects.registry import endpoint_of_history, find_endpoint

        path = self.notes.far_path if tap == "gateway" else None
        path = path or self.path
        return (find_endpoint(path) or endpoint_of_history(path)) if self.api else None

    @property
    def is_from_a_client(self) -> bool:
        return self.tally.is_from_a_client

    @property
    def tally(self) -> Tally:
        notes, logged, repeats = self.notes, dict[str, int](), dict[str, int]()
        for alert in self.alerts:
            counts = repeats if "repeat" in alert else logged
            counts[alert["event"]] = counts.get(alert["event"], 0) + 1
        return Tally(
            notes.experiment,
            bool(self.taps) and self.taps[0].tap == "gateway",
            self.lacks_its_bodies,
            self.sent_on,
            notes.echoed,
            tuple(self.habits),
            logged,
            repeats,
            {rule: values.digests for rule, values in notes.values.items()},
        )

    @property
    def habits(self) -> dict[str, tuple[HopRecord, Change]]:
        return {
            _habit(hop.hop, hop.direction, c.kind, c.verdict, c.before, c.after): (hop, c)
            for hop in self.hops
            for c in hop.changes
        }

    @property
    def way_to_call(self) -> tuple[str | None, str | None]:
        """Return the API and the base URL with which to call what this exchange was sent on to."""
        endpoint, next_hop = self.endpoint_at("client"), self.notes.next_hop
        if not (endpoint and next_hop):
            return self.api, None
        return endpoint.dialect.way_to_call(next_hop, self.path)

    @property
    def lacks_its_bodies(self) -> bool:
        """A model answered, and nothing was kept of what it was asked, or of a fetched answer."""
        side = "response" if self.notes.fetched else "request"
        is_kept = any(tap.searched for tap in self.taps if tap.direction == side)
        return bool(self.api) and not self.notes.refused and not is_kept

    @property
    def has_gateway(self) -> bool:
        """A request that never left hopdiff does not show whether its route has one."""
        return any(hop.hop == "gateway" for hop in self.hops)

    @property
    def has_reply(self) -> bool:
        return any(tap.direction == "response" for tap in self.taps)

    @property
    def stopped_at(self) -> HopName | None:
        """If hopdiff surely kept the request from the upstream, name the last hop that had it."""
        notes = self.notes
        if notes.tried:
            return "gateway" if all(one.refused for one in notes.tried) else None
        if not notes.refused or notes.refused in NO_ANSWER or self.has_reply:
            return None
        if self.last_tap == "gateway":
            return "gateway"
        # A bug may have come after the request had gone.
        has_left = notes.refused == "internal-error" and self.last_tap != "client"
        return None if has_left else "hopdiff"

    @property
    def sent_on(self) -> dict[str, int]:
        """Count, by rule, the matches that left hopdiff. `Filters` has the same test in SQL."""
        notes = self.notes
        has_left = not notes.refused or (notes.sent_on and notes.refused != TOO_MANY)
        return notes.withheld if has_left else {}

    @property
    def values_sent_on(self) -> dict[str, int]:
        return {rule: one.count for rule, one in self.notes.values.items() if rule in self.sent_on}

    @property
    def places_sent_on(self) -> tuple[Place, ...]:
        return self.notes.sent_on if self.sent_on else ()

    @property
    def changes(self) -> list[Change]:
        changes = (change for hop in self.hops for change in hop.changes)
        return sorted(changes, key=lambda change: -change.verdict.severity)


_JSON_COLUMNS = {
    "taps": list[TapRecord],
    "hops": list[HopRecord],
    "edits": list[Mark | Part],
    "notes": Notes,
    "alerts": list[LogEvent],
    "learnt": dict[str, Any],
}
_NULL_IF_EMPTY = {"alerts": "[]", "learnt": "{}"}
_DECODERS: dict[str, Callable[[str], Any]] = {
    name: msgspec.json.Decoder(kind).decode for name, kind in _JSON_COLUMNS.items()
}


def to_row(record: Record) -> Row:
    row = msgspec.structs.asdict(record)
    row["taps"] = record.taps[:1] + [
        TapRecord(tap.tap, tap.direction, as_before=True)
        if (tap.digests, tap.body, tap.assembled) == (before.digests, before.body, before.assembled)
        else tap
        for before, tap in pairwise(record.taps)
    ]
    for name in _JSON_COLUMNS:
        row[name] = msgspec.json.encode(row[name]).decode()
    row["tally"] = msgspec.json.encode(record.tally).decode()
    empty = [name for name, text in _NULL_IF_EMPTY.items() if row[name] == text]
    return row | dict.fromkeys([*empty, "quotes"])


def from_row(row: Mapping[Any, Any]) -> Record:
    """Raises `InputError` for a row that is damaged. SQLite lets any column hold anything."""
    fields = {name: row[name] for name in Record.__struct_fields__}
    fields["exchange"] = fields.pop("id")
    fields["conversation"] = row["conversation"] or row["id"]
    fields |= {name: empty for name, empty in _NULL_IF_EMPTY.items() if fields[name] is None}
    try:
        fields |= {name: decode(fields[name]) for name, decode in _DECODERS.items()}
        fields["taps"] = list(accumulate(fields["taps"], _filled_in))
        record = msgspec.convert(fields, Record)
        msgspec.convert(record.alerts, list[_AnyAlert])
        record = _with_quotes_of_version_2(record, row["quotes"]) if row["quotes"] else record
    except (ValueError, TypeError, LookupError, RecursionError):
        record = None
    if not (record and is_a_timestamp(record.time)):
        raise InputError(f"exchange {str(row['id'])[:40]} is damaged")
    return record


class _AnyAlert(msgspec.Struct):
    """Whatever shows an alert relies on these fields, so a row without them is damaged."""

    event: str
    level: Level
    message: str
    time: str
    changes: list[Change] = []
    omitted: int = 0
    examples: list[dict[str, str]] = []
    quote: str | None = None
    sent: str | None = None
    nearest: str | None = None

    def __post_init__(self) -> None:
        if not is_a_timestamp(self.time):
            raise ValueError


def _with_quotes_of_version_2(record: Record, column: str) -> Record:
    """That version kept what the quote watch found, and no other alert."""
    from ..checks import quotes  # The checks are slow to import.

    stored = msgspec.json.decode(column, type=dict[str, Any])
    way: dict[str, Any] = {"model": record.model_asked, "way_to_call": record.way_to_call}
    found = [
        *(quotes.damaged_alert(**one) for one in stored.get("damaged", ())),
        *(quotes.invented_alert(**one) for one in stored.get("invented", ())),
        *(quotes.suspect_alert(**one, **way) for one in stored.get("suspects", ())),
    ]
    alerts = [alert.own_fields(True) | {"time": record.time} for alert in found]
    learnt = {quotes.LESSON: stored["evidence"]} if "evidence" in stored else {}
    return msgspec.structs.replace(record, alerts=alerts, learnt=learnt)


def _filled_in(before: TapRecord, tap: TapRecord) -> TapRecord:
    if not tap.as_before:
        return tap
    return msgspec.structs.replace(before, tap=tap.tap, direction=tap.direction)


@lru_cache(maxsize=1024)
def _habit(
    hop: str, direction: str, kind: str, verdict: str, before: str | None, after: str | None
) -> str:
    """One habit of a hop's changes many lines, so a change is known by its words alone."""
    from ...integrity.diff.alignment import word_diff  # Its library is slow to import.

    sides = word_diff(before or "", after or "")
    # A word that goes may leave two spaces behind, which is still the same habit.
    words = [sorted({run.strip() for run, differs in side if differs} - {""}) for side in sides]
    habit = ascii([hop, direction, kind, str(verdict), words])
    return hashlib.sha256(habit.encode()).hexdigest()[:12]
