"""One exchange, and its stored bodies."""

from collections.abc import Sequence

from ....integrity.dialects.transcript import Speaker
from ....integrity.history_entries import EntryKind
from ....integrity.rules.rule import Rule
from ....integrity.verdicts import Direction
from ....proxy.diagnosis.stored import stored_entries
from ....proxy.ledger.reader import Reader
from ...views.records import sent_on_count, sent_on_lines
from ..blocks import blocks_of, snippet_of
from .query import Query, Values, places_asked_for


def exchange_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    record, places = reader.find(query.get("id", "")), places_asked_for(query, rules)
    request = blocks_of(stored_entries(reader, record, "request"), record, "request", places)
    reply = blocks_of(stored_entries(reader, record, "response"), record, "response", places)
    tools = [block for block in request if block.entry.kind is EntryKind.TOOL]
    sent = request[len(tools) :]
    answers = [at for at, block in enumerate(sent) if block.entry.speaker is Speaker.ASSISTANT]
    newest = answers[-1] + 1 if answers else 0
    hits = [block for block in request + reply if block.first_hit]
    return {
        "record": record,
        "sent_on_count": sent_on_count(record),
        "sent_on": sent_on_lines(record, reader.sources_of(record)),
        "hops": {(hop.hop, hop.direction): hop for hop in record.hops},
        "tools": tools,
        "history": sent[:newest],
        "newest": sent[newest:] + reply,
        "last_hit": hits[-1] if hits else None,
        # A hit may be in a setting, or only in what a gateway made of the body.
        "hit_elsewhere": snippet_of(reader, record, places) if places and not hits else None,
    }


def body_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    record, tap = reader.find(query.get("id", "")), query.get("tap", "client")
    direction: Direction = "response" if query.get("direction") == "response" else "request"
    body = reader.body_at(record, tap, direction).decode(errors="backslashreplace")
    return {"record": record, "tap": tap, "direction": direction, "body": body}
