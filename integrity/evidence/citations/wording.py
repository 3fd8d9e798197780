"""Read a claim and a source in the same way: as sentences, their phrases, and the terms of those.

A term is a word that carries meaning, known by its stem, or a number, known by its value.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import snowballstemmer
from text_to_num import text2num

from ...rules.ranges import UNSPACED

CITED = "\ue000"
"""In an answer, this character stands where a run of citation markers was."""

_STOP_WORDS = frozenset(
    """a also an are as at be been being by did do does for from had has have he her his however in
    is it its of on s she that the their them there these they this those to was were which
    who""".split()
)
_NEGATIONS = frozenset(
    """not no never none neither nor without nobody nothing nowhere false nicht kein keine
    keinen nie ohne pas jamais aucun aucune sans nunca ningún ninguna não non niet geen не нет
    никогда""".split()
)
_UNSPACED_NEGATION = re.compile("不|没|沒|未|ない|なかった|ません|않|없|ไม่")
_JOINTS = frozenset("; and but while whereas although though und aber et mais pero и но".split())
_LEADS = ("from", "to", "by", "for")
_DERIVED = re.compile(r"(?:ly|ful|[ai]ble|ive|ant)s?$")

_ABBREVIATIONS = "Dr Mr Ms Mrs St vs al Fig Inc Jan Feb Aug Sep Sept Oct Nov Dec e.g i.e approx"
_NO_ABBREVIATION = "".join(rf"(?<!\b{re.escape(word)}\.)" for word in _ABBREVIATIONS.split())
_BREAK = re.compile(
    rf"""(?<=[.!?؟।]) (?<!\b[A-Z]\.) {_NO_ABBREVIATION} (?<!^\d\.) (?<!^\d\d\.)
         (?!(?<=\bNo\.)\ \d) ["'”’)*_]*+ \s++ (?![a-z])
       | (?<=[。！？]) \s*+
       | (?<={CITED}[.!?]) ["'”’)*_]*+ \s++
       | \n \s* \n
       | \n (?=[ \t]*+ (?:[-*+•\#|>] | \d++[.)]\ ))
       | (?<={CITED}) [ \t]*+ \n (?![a-z])""",
    re.MULTILINE | re.VERBOSE,
)
# A hyphen that touches a number is its sign, so a list's mark needs a space after it.
_LIST_MARK = re.compile(r"\A\s*+(?:[-*+•>]|\d{1,2}[.)])(?:\s++|\Z)")
_HEADING = re.compile(r"^#++ .*$", re.MULTILINE)

_BEFORE_NORMALISING: dict[str, str | Callable[[re.Match[str]], str]] = {
    # Normalising sorts each run of combining marks, which takes quadratic time in a long one.
    r"(?:[^\w\s\0-\x7f]|[ﾞﾟ]){32,}": " ",
    # 10² is not 102. After a longer number or a word, raised digits may be a footnote.
    r"((?<!\d)\d\d?)(?=[⁰¹²³⁴-⁹⁻])": r"\1^",
    r"(?<=\d{3})[⁰¹²³⁴-⁹]++|(?<=[^\W\d]{3})[⁰¹²³⁴-⁹]++": " ",
    r"(?i)\b(?:(ca)n|won|(\w+?)n)['’]t\b": lambda m: f"{m[2] or ('can' if m[1] else 'will')} not",
    r"(?i)\bcannot\b": "can not",
    r"(?i)\bnot only\b|\bno(?:\.:? ?|: )(?=\d)|\]\(https?://[^\s()]*+\)|[\s*_]+": " ",
}
_DASHES = str.maketrans("‐‒–", "---")

_POWERS = {
    word: power
    for power, words in {
        2: "hundred",
        3: "k thousand tausend 千",
        4: "万 萬",
        5: "lakh",
        6: "m mn mln mio million millions millionen millones",
        7: "crore",
        8: "億 亿",
        9: "b bn bln mrd billion milliarde milliarden milliards",
        12: "t tn trn trillion",
    }.items()
    for word in words.split()
}
UNITS = {
    spelling: spellings[0]
    for unit in "%|percent|per cent, $|usd|dollar, €|eur|euro, £|gbp, ¥|jpy, ₹|inr".split(", ")
    for spellings in [unit.split("|")]
    for spelling in spellings
}
"""Any other unit is a word like the rest."""

_SCALE = "|".join(sorted(_POWERS.keys() - set("mbt"), key=len, reverse=True))
_SPELLED = r"""(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|hundred
    |(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty
    |thousand|[mb]illion)\b"""
_TOKEN = re.compile(
    rf"""(?P<minus> (?<![\w%)\]/.+-]) (?<!\d\ ) (?:-|minus\ ) | (?<!\d)−\ ? )?
         (?: (?:US)? (?P<currency> [$€£¥₹]|USD|EUR|GBP|JPY|INR) \ ? (?P<inner_minus>[-−])? )? v?
         (?: (?P<grouped> \d{{1,3}} (?:(?:,\d\d(?=,)){{0,4}}+(?:,\d{{3}})++|(?:[ '’]\d{{3}})++)
                          (?!\d) (?:\.\d++)? )
           | (?P<continental> [1-9]\d{{0,2}}
                              (?:(?:\.\d{{3}})++,\d++ | (?:(?:\.\d{{3}}){{2,}}+|\.000)(?!\.?\d)) )
           | (?P<label> \d++ (?:(?:[.-]\d++){{2,}}+ | (?:[:^/⁄][-−]?\d++)++) )
           | (?P<plain> (?:\d++(?:\.\d++|,\d\d?(?!\d))? | (?<![\w.)])\.\d++) (?:e[-+]?\d\d?\b)? )
           | (?P<half>half\ )? (?:a\ (?=hundred|thousand|[mb]illion))?
             (?P<spelled> {_SPELLED} (?:(?:[ -]|(?<=hundred)\ and\ ){_SPELLED}){{0,20}} ) )
         (?: (?:st|nd|rd|th)\b
           | (?: (?P<letter> (?(currency)[mbt]|(?-i:[MB])) )\b
               | [ -]? (?P<scale>{_SCALE}) (?![a-z]) )?
             (?: \ ? (?P<unit>{"|".join(map(re.escape, UNITS))}) s? (?![a-z]) (?!(?<=[^%])\d) )? )
      | (?P<unspaced> {UNSPACED.pattern}++ )
      | (?P<word> [^\W\d] (?:(?!{UNSPACED.pattern})[\w\u0300-\u036f\u064b-\u065f\u0900-\u0dff])*+
                  (?:\+\+|\#)?
                | [<>≤≥](?=\ ?\d) | [,;|—、] | (?<=\ )-(?=\ ) )""",
    re.IGNORECASE | re.VERBOSE,
)


class Term(NamedTuple):
    key: str
    spelling: str

    unit: str | None = None
    """A word has None, and a bare number the empty string."""

    is_year: bool = False

    direction: str = ""
    """The word "from", "to", "by" or "for", if one of them leads to it."""

    @property
    def is_number(self) -> bool:
        return self.unit is not None

    @property
    def kind(self) -> tuple[str | None, bool]:
        """A number is easily mistaken for another of its kind."""
        return self.unit, self.is_year


@dataclass
class Phrase:
    """The words between two commas, conjunctions or edges of a table's cell."""

    terms: list[Term] = field(default_factory=list)
    stop_words: set[str] = field(default_factory=set)
    follows_a_joint: bool = False

    negations: list[int] = field(default_factory=list)
    """For each negation, how many terms stand before it."""

    @cached_property
    def keys(self) -> set[str]:
        return {term.key for term in self.terms}

    @cached_property
    def numbers(self) -> list[Term]:
        return [term for term in self.terms if term.is_number]

    @property
    def denied(self) -> list[Term]:
        """Return what follows its negation, or all of it if the negation comes last."""
        return (self.terms[self.negations[0] :] or self.terms) if self.negations else []


def sentences(text: str) -> Iterator[str]:
    """A heading, a list's item and a table's row are each one too."""
    for piece in _BREAK.split(_HEADING.sub(r"\g<0>\n", text)):
        if sentence := _LIST_MARK.sub("", piece).strip():
            yield sentence


def terms_of(phrases: list[Phrase]) -> list[Term]:
    return [term for phrase in phrases for term in phrase.terms]


def stems_of(text: str) -> set[str]:
    return {term.key for term in terms_of(phrases_of(text))}


def phrases_of(text: str) -> list[Phrase]:
    phrases, direction, previous = [Phrase()], "", ""
    for token in _tokens(text):
        phrase, word = phrases[-1], token.key
        # "Option A" and "the WHO" are names, and not stop words.
        is_a_name = token.spelling.isupper() and (len(word) > 1 or bool(phrase.terms))
        if word in _JOINTS or word == "|":
            phrases.append(Phrase(stop_words={word}, follows_a_joint=word != "|"))
        elif word in (",", "—", "、", "-"):
            # "No cars, vans or buses are allowed" denies all three.
            phrases += [Phrase()] if phrase.terms and phrase.negations[:1] != [0] else []
        elif word in _NEGATIONS:
            phrase.negations.append(len(phrase.terms))
        elif word in _STOP_WORDS and not is_a_name:
            phrase.stop_words.add(word)
        else:
            is_year = previous in ("in", "since", "until") and re.fullmatch(r"[12]\d{3}", word)
            key = word if token.is_number else _stem(word)
            phrase.terms.append(Term(key, token.spelling, token.unit, bool(is_year), direction))
        direction = word if word in _LEADS else direction * (word in ("a", "an", "the"))
        previous = word
    return [phrase for phrase in phrases if phrase.terms]


def _tokens(text: str) -> Iterator[Term]:
    for pattern, replacement in _BEFORE_NORMALISING.items():
        text = re.sub(pattern, replacement, text)
    for found in _TOKEN.finditer(unicodedata.normalize("NFKC", text).translate(_DASHES)):
        if run := found["unspaced"]:
            # A script without spaces gives each pair of neighbouring characters.
            pairs = [*map("".join, pairwise(run))] or [run]
            yield from (Term(p, p) for p in ["not"] * bool(_UNSPACED_NEGATION.search(run)) + pairs)
        elif word := found["word"]:
            yield Term(word if word == "May" else word.casefold(), word)
        else:
            unit = UNITS.get((found["currency"] or found["unit"] or "").lower(), "")
            yield Term(_value(found), found[0], unit)


@lru_cache(maxsize=16_384)
def _stem(word: str) -> str:
    """Keep the endings that change a meaning, as in "hardly", "acceptable" and "important"."""
    # A stemmer has state, so threads cannot share one.
    stem: str = snowballstemmer.stemmer("english").stemWord(word) if word.isalpha() else word
    ending = _DERIVED.search(word[-6:])
    return word.removesuffix("s") if ending and len(stem) <= len(word) - len(ending[0]) else stem


def _value(found: re.Match[str]) -> str:
    """Spell a number in one way, so that $1.2m and USD 1,200,000 are the same."""
    sign = "-" if found["minus"] or found["inner_minus"] else ""
    if label := found["label"]:
        return sign + label.replace("⁄", "/").lstrip("0")
    if spelled := (found["spelled"] or "").lower():
        with suppress(ValueError):
            return f"{sign}{text2num(spelled, 'en') // (2 if found['half'] else 1)}"
        return sign + spelled
    if re.fullmatch(r"v?\d++\.0*+[1-9]\d*", found[0]):  # 3.10 may be a version, which 3.1 is not.
        return f"{Decimal(found['plain'] or found['continental']):f}"
    written = re.sub("[, '’]", "", found["grouped"] or "") or found["plain"]
    magnitude = Decimal((written or found["continental"].replace(".", "")).replace(",", "."))
    _, digits, exponent = magnitude.as_tuple()
    power = _POWERS.get((found["letter"] or found["scale"] or "").lower(), 0)
    # Multiplying would round a long number to the precision of Decimal's context.
    exact = f"{Decimal((0, digits, int(exponent) + power)):f}"
    return sign + (exact.rstrip("0").rstrip(".") if "." in exact else exact)
