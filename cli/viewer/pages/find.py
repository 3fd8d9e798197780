"""What the search box finds: the exchange or conversation of that id, or else a text."""

import re
from collections.abc import Sequence

from ....integrity.jsontext.values import well_formed
from ....integrity.rules.rule import Rule
from ....proxy.ledger.reader import Reader
from .exchanges import exchanges_page
from .query import Elsewhere, Query, Values

_MOST_IDS = 8


def find_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    text = well_formed(query.get("quote", "")).strip()
    found = _with_such_ids(reader, text) if text else []
    # A word, or a short number, may well be the start of an id by chance.
    if len(found) == 1 and re.fullmatch("[0-9a-f-]{8,}", text.lower()):
        raise Elsewhere(*found[0])
    listed = exchanges_page(reader, {"text": text}, rules)
    if len(found) == 1 and not listed["rows"]:
        raise Elsewhere(*found[0])
    more = len(found) > _MOST_IDS
    return listed | {"quote": text, "found": found[:_MOST_IDS], "has_more_ids": more}


def _with_such_ids(reader: Reader, prefix: str) -> list[tuple[str, str]]:
    """Return pages and ids. A conversation that nobody named has its first exchange's id."""
    ids = [record.id for record in reader.starting(prefix, _MOST_IDS + 1)]
    names = [one for one in reader.conversations_starting(prefix, _MOST_IDS + 1) if one not in ids]
    return [*(("exchange", one) for one in ids), *(("conversation", one) for one in names)]
