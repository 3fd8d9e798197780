"""Measure how alike two requests are, for telling which one a gateway has passed on.

Requests of one conversation share nearly all their text, so what both hold exactly is set aside,
and only the rest is weighed, word by word.
"""

import re
from collections import Counter
from functools import cached_property
from itertools import pairwise

from ..dialects.endpoint import Endpoint
from ..errors import Unreadable

_TOKEN = re.compile(r"[A-Za-z0-9_]+|\S")
_LEAST_OVERLAP = 0.6


class Texts:
    """The texts of one request are read when they are first needed."""

    def __init__(self, body: bytes, endpoint: Endpoint) -> None:
        self._body, self._endpoint = body, endpoint

    @cached_property
    def in_order(self) -> list[str]:
        """The newest text comes last."""
        try:
            parts = self._endpoint.read(self._body, "request").parts()
            return [string.text for _, part in parts for string in part.said() if string.text]
        except (Unreadable, RecursionError):
            return [re.sub(r"\\[nrt]", " ", self._body.decode(errors="replace"))]

    @cached_property
    def counted(self) -> Counter[str]:
        return Counter(self.in_order)


class Similarity:
    """This measures candidates against one received request. Each text is tokenised once."""

    def __init__(self, received: Texts) -> None:
        self._received = received
        self._tokens: dict[str, list[str]] = {}
        self._bags: dict[str, Counter[object]] = {}

    def is_exact(self, sent: Texts) -> bool:
        return bool(sent.in_order) and sent.counted == self._received.counted

    def distance(self, sent: Texts) -> int:
        """Count how many tokens and pairs of tokens only one side has."""
        lost, gained = map(self._bag, self._unshared(sent))
        return (lost - gained).total() + (gained - lost).total()

    def is_plausible(self, sent: Texts) -> bool:
        """The newest turn of one must be found in the other, and so must most of the shorter."""
        received = self._received
        if not sent.in_order or not received.in_order:
            return False
        lost, gained = map(self._words, self._unshared(sent))
        newest_survives = any(
            one.in_order[-1] in other.counted or _mostly_in(self._words(one.in_order[-1:]), rest)
            for one, other, rest in [(sent, received, gained), (received, sent, lost)]
        )
        before, after = self._words(sent.in_order), self._words(received.in_order)
        return newest_survives and (_mostly_in(before, after) or _mostly_in(after, before))

    def _unshared(self, sent: Texts) -> list[list[str]]:
        a, b = sent.counted, self._received.counted
        return [list((a - b).elements()), list((b - a).elements())]

    def _tokens_of(self, text: str) -> list[str]:
        if text not in self._tokens:
            self._tokens[text] = _TOKEN.findall(text)
        return self._tokens[text]

    def _bag(self, texts: list[str]) -> Counter[object]:
        bag = Counter[object]()
        for text in texts:
            if text not in self._bags:
                tokens = self._tokens_of(text)
                self._bags[text] = Counter([*tokens, *pairwise(tokens)])
            bag.update(self._bags[text])
        return bag

    def _words(self, texts: list[str]) -> Counter[str]:
        return Counter(t.lower() for text in texts for t in self._tokens_of(text) if t[0].isalnum())


def _mostly_in(part: Counter[str], whole: Counter[str]) -> bool:
    return bool(part) and (part & whole).total() >= _LEAST_OVERLAP * part.total()
