"""Find the stored lines that are nearly a quote, for when it was mistyped."""

from collections.abc import Sequence
from functools import partial

from rapidfuzz import fuzz, process

from ....integrity.evidence.passages import readings
from ....integrity.evidence.quotes import Quote
from ...ledger.reader import Reader
from ..tap_texts import stored_tap_texts
from .carriers import Carrier

_MOST_CONVERSATIONS = 20
_MOST_LINES = 5
_CLOSE = 75
_LONGEST_LINE = 1_000


def near_lines(reader: Reader, quote: Quote, carriers: Sequence[Carrier]) -> list[str]:
    """The closest comes first. A conversation's newest exchange holds its older ones' lines too."""
    newest = {carrier.conversation: carrier.exchange for carrier in carriers}
    lines: set[str] = set()
    for exchange in list(newest.values())[-_MOST_CONVERSATIONS:]:
        texts = stored_tap_texts(reader, reader.find(exchange))
        for passages in (*texts.requests.values(), texts.given or (), texts.delivered):
            for passage in passages:
                for text in readings(passage, in_reply=passage.by_model):
                    lines.update(map(str.strip, text.split("\n")))
    asked = [line.strip() for line in quote.bare.split("\n") if line.strip()]
    wanted = next((line for line in asked if line not in lines), asked[0])[:_LONGEST_LINE]
    longer = (line for line in lines if len(wanted) < len(line) <= _LONGEST_LINE)
    closest = partial(process.extract, wanted, limit=_MOST_LINES, score_cutoff=_CLOSE)
    found = closest(sorted(lines), scorer=fuzz.ratio)
    found = found or closest(sorted(longer), scorer=fuzz.partial_ratio)
    return [line for line, _, _ in found]
