"""Find the stored lines that are nearly a quote, for when it was mistyped."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from rapidfuzz import fuzz, process

from ....integrity.errors import InputError
from ....integrity.evidence.passages import readings
from ....integrity.evidence.quotes import Quote
from ...ledger.needles import all_words_but_one
from ...ledger.reader import Filters, Reader
from ...ledger.records import Record
from ...ledger.search import Search
from ..tap_texts import stored_tap_texts

_MOST_CONVERSATIONS = 20
_MOST_RECORDS = 1_000
_MOST_LINES = 5
_CLOSE = 75
_LONGEST_LINE = 1_000


def near_lines(reader: Reader, quote: Quote, scope: Filters, with_experiments: bool) -> list[str]:
    """The closest comes first. A conversation's newest exchange holds its older ones' lines too."""
    newest: dict[str, Record] = {}
    for record in islice(
        Search(reader, all_words_but_one(quote)).newest_first(scope), _MOST_RECORDS
    ):
        if record.is_from_a_client or with_experiments:
            newest.setdefault(record.conversation, record)
        if len(newest) == _MOST_CONVERSATIONS:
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
