"""Show one exchange: its way, its changes, and all that was said in it."""

from collections.abc import Mapping, Sequence

from ....integrity.dialects.transcript import Speaker
from ....integrity.rules.rule import Rule
from ....proxy.diagnosis.said import read_stored, tools_of
from ....proxy.diagnosis.sent_on import sources_of
from ....proxy.ledger.reader import Reader
from ...views.records import sent_on_lines
from ..blocks import reply_blocks, request_blocks
from ..hits import places_asked_for, snippet_of


def values(reader: Reader, query: Mapping[str, str], rules: Sequence[Rule]) -> dict[str, object]:
    record, places = reader.find(query.get("id", "")), places_asked_for(query, rules)
    request = read_stored(reader, record, "request")
    tools = request_blocks(tools_of(request.transcript), record, places)
    sent = request_blocks(request.said, record, places)
    reply = reply_blocks(read_stored(reader, record, "response").said, record, places)
    answers = [at for at, one in enumerate(request.said) if one.speaker is Speaker.ASSISTANT]
    newest = answers[-1] + 1 if answers else 0
    hits = [block for block in (*tools, *sent, *reply) if block.first_hit]
    return {
        "record": record,
        "sent_on": sent_on_lines(record, sources_of(reader, record)),
        "hops": {(hop.hop, hop.direction): hop for hop in record.hops},
        "tools": tools,
        "history": sent[:newest],
        "newest": sent[newest:] + reply,
        "last_hit": hits[-1] if hits else None,
        # A hit may be in a setting, or only in what a gateway made of the body.
        "hit_elsewhere": snippet_of(reader, record, places) if places and not hits else None,
    }
