"""Run `blame` on a quote that was pasted."""

import time
from collections.abc import Mapping, Sequence

from ...integrity.errors import InputError
from ...integrity.evidence.quotes import Quote
from ...integrity.rules.rule import Rule
from ...proxy.diagnosis.blame.report import explanation, nearest, note, sentence, stops
from ...proxy.diagnosis.blame.search import blame
from ...proxy.ledger.reader import Reader

_SECONDS = 15


def values(reader: Reader, query: Mapping[str, str], rules: Sequence[Rule]) -> dict[str, object]:
    quote, give_up = Quote(query.get("quote", "")), time.monotonic() + _SECONDS

    def keep_time(searched: int) -> None:
        if time.monotonic() > give_up:
            raise InputError(
                "this search is too long for a page; run `hopdiff blame` in a terminal"
            )

    found = blame(reader, quote, None, keep_time, rules)
    return {
        "quote": quote.text,
        "blame": found,
        "sentence": sentence(found),
        "note": note(found),
        "stops": stops(found),
        "nearest": nearest(found),
        "others": [(other, explanation(other)) for other in found.others],
    }
