"""Read a sentence as clauses, each with its words, its numbers and what it negates.

A clause has a bounded length, so comparing two of them takes constant time.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from ...rules.word_edges import UNSPACED
from .numbers import Number, read_numbers
from .vocabulary import CONJUNCTIONS, MONTHS, NEGATIONS, OPENERS, PRONOUNS, ROLES, STOP_WORDS, stem

_LONGEST_CLAUSE = 40
_NEGATION_REACH = 2
_PAUSE = ","
_CELL_EDGE = "|"
_UNSPACED_NEGATION = re.compile("不|没|沒|未|ない|なかった|ません|않|없|ไม่")
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴-⁹⁻]++")
# Normalising sorts each run of combining marks, which takes quadratic time in a long one.
_LONG_RUN_OF_MARKS = re.compile(r"(?:[^\w\s\0-\x7f]|[ﾞﾟ]){32,}")
_ISO_DATE = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)(?!\d)")
_REWRITTEN = [
    (re.compile(r"\b(?:can|won|(\w+?)n)['’]t\b", re.IGNORECASE), r"\1 not"),
    (re.compile(r"\bnot only\b|\bno\.(?= ?\d)|\]\(https?://[^\s()]*+\)", re.IGNORECASE), " "),
    (re.compile(r"\n(?=[^a-z\s])| [-–] (?!\d)|[;—、]"), " , "),
    (re.compile(r"[\s*_]+"), " "),
]

Token = str | Number


@dataclass
class Figure:
    """This is a number in its place."""

    number: Number

    before: str = ""
    after: str = ""
    """These are the stems of the nearest words that carry meaning."""

    role: str = ""
    """This is "from" or "to", if one of them leads to the number."""

    def likeness(self, other: "Figure") -> int:
        """The word after a number says what it counts, so that one weighs double."""
        pairs = [(self.before, other.before), (self.role, other.role)]
        pairs += [(self.after, other.after)] * 2
        in_place = sum(bool(ours) and ours == theirs for ours, theirs in pairs)
        shared = {self.before, self.after} & {other.before, other.after} - {""}
        return max(in_place, len(shared))


@dataclass
class Clause:
    words: set[str] = field(default_factory=set)
    """Stop words and negations are left out, and numbers are among them."""

    stems: set[str] = field(default_factory=set)
    figures: list[Figure] = field(default_factory=list)

    lead: set[str] = field(default_factory=set)
    """These are the stems before the first number."""

    opening: str = ""
    """This is the stem of the first word, which is most often the subject."""

    negated: set[str] = field(default_factory=set)
    """These are the stems that follow a negation. The empty one says that there is a negation."""

    def absorb(self, other: "Clause") -> None:
        self.lead = self.lead if self.figures else self.lead | other.lead
        self.opening = self.opening or other.opening
        self.words |= other.words
        self.stems |= other.stems
        self.figures += [figure for figure in other.figures if figure not in self.figures]
        self.negated |= other.negated


class Wording:
    def __init__(self, text: str) -> None:
        tokens = list(_tokens(_normalised(text)))
        self.clauses = _clauses(tokens)
        self.words = {word for clause in self.clauses for word in clause.words}
        self.stems = {word for clause in self.clauses for word in clause.stems}
        self.refers_back = not PRONOUNS.isdisjoint(tokens[:5])

    @property
    def figures(self) -> list[Figure]:
        return [figure for clause in self.clauses for figure in clause.figures]


def _normalised(text: str) -> str:
    text = _SUPERSCRIPTS.sub(_as_a_power, _LONG_RUN_OF_MARKS.sub(" ", text))
    text = unicodedata.normalize("NFKC", text).replace("‐", "-").replace("‒", "-")
    text = _ISO_DATE.sub(_as_a_date_in_words, text)
    for pattern, replacement in _REWRITTEN:
        text = pattern.sub(replacement, text)
    return text


def _as_a_date_in_words(date: re.Match[str]) -> str:
    year, month, day = date.groups()
    return f"{day} {MONTHS[int(month) - 1].partition('|')[0]} {year}"


def _as_a_power(raised: re.Match[str]) -> str:
    """10² is not 102. After anything else, raised digits are a footnote or part of a unit."""
    base = raised.string[max(raised.start() - 3, 0) : raised.start()]
    return f"^{raised[0].replace('⁻', '-')}" if re.search(r"(?<!\d)\d\d?$", base) else " "


def _tokens(text: str) -> Iterator[Token]:
    cursor = 0
    for number in read_numbers(text):
        yield from _words(text[cursor : number.start])
        yield number
        cursor = number.end
    yield from _words(text[cursor:])


def _words(text: str) -> Iterator[str]:
    """A script without spaces gives each pair of neighbouring characters."""
    for kind, characters in groupby(text, key=_kind):
        run = "".join(characters)
        if kind == "unspaced":
            yield from map("".join, pairwise(run)) if len(run) > 1 else run
            yield from ["not"] * bool(_UNSPACED_NEGATION.search(run))
        elif kind == "spaced":
            yield run if run == "May" else run.casefold()
        elif kind:
            yield kind


def _kind(char: str) -> str | None:
    if char in (_PAUSE, _CELL_EDGE):
        return char
    if unicodedata.category(char)[0] not in "LM":
        return None
    return "unspaced" if UNSPACED.match(char) else "spaced"


def _clauses(tokens: list[Token]) -> list[Clause]:
    """A phrase that cannot stand alone, such as "In 1932," joins the one beside it."""
    clauses = list[Clause]()
    is_open, previous = False, None
    for phrase in _phrases(tokens):
        read = _read(phrase, previous)
        if clauses:
            _fill_the_gap(read, clauses[-1])
        is_slight = len(read.words) < 2 or not read.opening
        is_parallel = clauses and len(read.words) > 1 and _have_like_numbers(clauses[-1], read)
        continues = phrase[0] == _CELL_EDGE or ((is_open or is_slight) and not is_parallel)
        if clauses and continues and _size(clauses[-1]) < _LONGEST_CLAUSE:
            clauses[-1].absorb(read)
            is_open = is_open and len(clauses[-1].words) < 2
        else:
            clauses.append(read)
            is_open = is_slight or not OPENERS.isdisjoint(phrase[:1])
        previous = read.figures[-1] if read.figures and not read.figures[-1].after else None
    return clauses


def _fill_the_gap(phrase: Clause, before: Clause) -> None:
    """In "fell 8% in Oslo and 2% in Rome", the second phrase leaves out the first one's start."""
    if phrase.lead or not phrase.figures or not before.figures:
        return
    ours, theirs = phrase.figures[0], before.figures[0]
    if (ours.number.unit or ours.after) == (theirs.number.unit or theirs.after) != "":
        ours.before, phrase.lead = theirs.before, before.lead
        phrase.stems |= before.lead


def _have_like_numbers(one: Clause, other: Clause) -> bool:
    """If so the second says the same of another thing, as in "$5 in May and $7 in June"."""
    return any(a.number.is_like(b.number) for a in one.figures for b in other.figures)


def _size(clause: Clause) -> int:
    return len(clause.words) + len(clause.figures)


def _phrases(tokens: list[Token]) -> Iterator[list[Token]]:
    phrase = list[Token]()
    for token in tokens:
        is_a_joint = token == _PAUSE or token in CONJUNCTIONS
        if phrase and (is_a_joint or token == _CELL_EDGE or len(phrase) == _LONGEST_CLAUSE):
            yield phrase
            phrase = []
        if not is_a_joint:
            phrase.append(token)
    if phrase:
        yield phrase


def _read(phrase: list[Token], previous: Figure | None) -> Clause:
    """`previous` is a figure that ended the phrase before, as 5% does in "rose 5% and 8%"."""
    clause, reach = Clause(), 0
    latest, role = previous.before if previous and phrase[0] != _CELL_EDGE else "", ""
    for token in phrase:
        if isinstance(token, Number):
            figure = Figure(token, latest, role=role)
            clause.figures += [] if figure in clause.figures else [figure]
            word, role = token.term, ""
        elif token in NEGATIONS:
            clause.negated.add("")
            reach = 1 if token == "without" else _NEGATION_REACH
            continue
        elif token in STOP_WORDS or token == _CELL_EDGE:
            role = token if token in ROLES else role
            continue
        else:
            word, latest, role = token, stem(token), ""
            clause.opening = clause.opening or latest
            clause.lead |= set() if clause.figures else {latest}
            for figure in clause.figures:
                figure.after = figure.after or latest
        clause.words.add(word)
        clause.stems.add(stem(word))
        if reach:
            clause.negated.add(stem(word))
            reach -= 1
    return clause
