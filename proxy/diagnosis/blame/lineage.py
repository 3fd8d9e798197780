"""Say whether a request has a quote because an earlier exchange's reply had it.

Within a conversation that goes without saying. But a client that resumes, forks or compacts a
conversation may start a new one, whose history or whose summary is the old one's words.
"""

from collections.abc import Sequence

from ....integrity.evidence.causes import TapTexts, best_sighting
from ....integrity.evidence.passages import Passage
from ....integrity.evidence.quotes import Quote
from ....integrity.spans.layers.fences import find_fences

_LEAST_SHARED_PROSE = 20
"""To count as a summary, a text must repeat this many characters of a reply besides the quote."""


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
