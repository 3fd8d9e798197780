"""What `hopdiff blame` says about a pasted quote."""

import time
from collections.abc import Sequence

from ....integrity.errors import InputError
from ....integrity.evidence.quotes import Quote
from ....integrity.rules.rule import Rule
from ....proxy.diagnosis.blame_report import explanation, nearest, note, sentence, stops
from ....proxy.diagnosis.blame_search import blame
from ....proxy.ledger.reader import Reader
from .query import Query, Values

_BLAME_SECONDS = 15
_LONGEST_QUOTE = 10_000
_LONGEST_LINK_TEXT = 200


def blame_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    quote, give_up = Quote(query.get("quote", "")), time.monotonic() + _BLAME_SECONDS
    if len(quote.text) > _LONGEST_QUOTE:
        raise InputError(
            f"that quote has {len(quote.text):,} characters, and this page takes"
            f" {_LONGEST_QUOTE:,}; paste only the line or two that look wrong"
        )

    def keep_time(searched: int) -> None:
        if time.monotonic() > give_up:
            raise InputError(
                "this search is too long for a page; run `hopdiff blame` in a terminal"
            )

    found = blame(reader, quote.text, None, keep_time, rules)
    passed = stops(found)
    # A quote may be spaced otherwise than the stored line, so a link searches for that line.
    line = next((stop.line or "" for stop in passed if stop.has_quote), "").strip("…")
    return {
        "quote": quote.text,
        "blame": found,
        "sentence": sentence(found),
        "note": note(found),
        "stops": passed,
        "text": (found.quote.bare if found.quote.bare in line else line)[:_LONGEST_LINK_TEXT],
        "nearest": nearest(found),
        "others": [(other, explanation(other)) for other in found.others],
    }
