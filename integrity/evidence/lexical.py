"""Read a text as sentences, and a sentence as the words, numbers and negations in it."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from itertools import groupby, pairwise

from ..rules.words import UNSPACED

_STOP_WORDS = frozenset(
    """a about after also am an and any are as at be because been before being both but by can could
    did do does each for from had has have he her here his how i if in into is it its may might more
    most must of on or our s she should so some such than that the their them then there these they
    this those to too up very was we were what when where which while who whom why will with would
    you your
    am auf das dem den der des ein eine einer im ist mit sind und von zu
    au aux dans de du en est et l la le les pour que qui sont sur un une
    con del el es las los para por se su una y da dos em o os um uma di e il per è
    в и к на по с что это""".split()
)
_NEGATIONS = frozenset(
    """not no never none neither nor cannot without nobody nothing nicht kein keine keinen nie ohne
    pas jamais aucun aucune sans nunca ningún ninguna não non niet geen не нет никогда""".split()
)
_UNSPACED_NEGATION = re.compile("不|没|沒|未|ない|なかった|ません|않|없|ไม่")
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})++(?!\d)(?:\.\d+)?|\d+(?:[.,]\d+)?")
_CONTRACTION = re.compile(r"\b(?:can|won|(\w+?)n)['’]t\b")
_BREAK = re.compile(
    r"(?<=[.!?؟।])(?<!\b[A-Z]\.)(?<!\b(?:Dr|Mr|Ms|St|vs|No|al)\.)(?<!\b(?:Mrs|Fig|Inc|e\.g|i\.e)\.)"
    r"(?<!^\d\.)[\"'”’)]*+\s+(?![a-z])|(?<=[。！？])\s*|(?<=\ue000[.!?])\s+|\n\s*\n"
    r"|\n(?=[ \t]*(?:[-*•#|>]|\d+[.)] ))|(?<=\ue000)[ \t]*\n(?![a-z])",
    re.MULTILINE,
)
_LIST_MARK = re.compile(r"^\s*(?:[-*•>]|\d+[.)])\s+")
_HEADING = re.compile(r"^#+ .*$", re.MULTILINE)


def sentences(text: str) -> Iterator[str]:
    for piece in _BREAK.split(_HEADING.sub(r"\g<0>\n", text)):
        if sentence := _LIST_MARK.sub("", piece).strip():
            yield sentence


class Wording:
    def __init__(self, text: str) -> None:
        text = _CONTRACTION.sub(r"\1 not", unicodedata.normalize("NFKC", text).casefold())
        self.numbers = {_value(found) for found in _NUMBER.findall(text)}
        tokens = [t for t in _tokens(_NUMBER.sub(" ", text)) if t not in _STOP_WORDS]
        self.words = (set(tokens) - _NEGATIONS) | self.numbers
        self.negated = {after for word, after in pairwise([*tokens, ""]) if word in _NEGATIONS}
        """This holds the word that follows each negation."""
        self.negated -= {"only"}
        if _UNSPACED_NEGATION.search(text):
            self.negated.add("")


def _value(number: str) -> str:
    is_grouped = re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d+)?", number)
    exact = f"{Decimal(number.replace(',', '' if is_grouped else '.')):f}"
    return exact.rstrip("0").rstrip(".") if "." in exact else exact


def _tokens(text: str) -> Iterator[str]:
    """A script without spaces gives each pair of neighbouring characters."""
    for kind, characters in groupby(text, key=_kind):
        run = "".join(characters)
        if kind == "unspaced" and len(run) > 1:
            yield from map("".join, pairwise(run))
        elif kind:
            yield run


def _kind(char: str) -> str | None:
    if unicodedata.category(char)[0] not in "LM":
        return None
    return "unspaced" if UNSPACED.match(char) else "spaced"
