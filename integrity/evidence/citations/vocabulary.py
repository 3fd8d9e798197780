"""These are the few words whose meaning the check knows. Most of them are English."""

import re
from functools import lru_cache

STOP_WORDS = frozenset(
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
NEGATIONS = frozenset(
    """not no never none neither nor cannot without nobody nothing nicht kein keine keinen nie ohne
    pas jamais aucun aucune sans nunca ningún ninguna não non niet geen не нет никогда""".split()
)
CONJUNCTIONS = frozenset("and but while whereas although though und aber et mais pero и но".split())
OPENERS = frozenset("in on at by for during since after before as from with based".split())
PRONOUNS = frozenset("it its they their he his she her this these".split())
REPORTING_VERB = (
    r"(?:say|state|note|report|mention|show|indicate|add|confirm|explain|describe)s?(?=[ ,])"
)
ROLES = frozenset({"from", "to"})

_ENDING = re.compile(r"(?<=[a-z]{3})(?:ie[sd]|ing|ee?[sd]?|(?<!s)s|(?<![aeou])y)$")


@lru_cache(maxsize=4096)
def stem(word: str) -> str:
    """This is crude, but it makes "carries", "carried" and "carry" the same."""
    return _ENDING.sub("", word)


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


FALLING = _stems(
    """fall fell fallen drop dropped decline decrease shrink shrank shrunk reduce reduction lose
    lost loss down cut lower lowered"""
)
RISING = _stems("rise rose risen grow grew grown increase gain climb jump raise higher")
MONTHS = """january|jan february|feb march|mar april|apr May june|jun july|jul august|aug
    september|sep|sept october|oct november|nov december|dec""".split()

EXCLUSIVE = [
    [FALLING, RISING],
    [_stems(month.replace("|", " ")) for month in MONTHS],
]
"""In each of these lists, a word of one set contradicts a word of any other."""
