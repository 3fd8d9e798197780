"""Cut a source into passages, and hold a claim against the one that has most of its terms.

A passage is one sentence or one row of a table, so a claim cannot be pieced together from two. A
bounded number of them is read for a claim, and each has a bounded length.
"""

import csv
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby, islice, repeat, takewhile, zip_longest
from typing import NamedTuple

from ...margins import plain_lines
from .wording import UNITS, Phrase, Term, phrases_of, sentences, terms_of

_MOST_WITH_EVERY_TERM, _MOST_WITH_SOME = 1_000, 50
_LONGEST_SENTENCE, _LONGEST_HEADING = 4_000, 200
_SHORTEST_WRAPPED_LINE = 40
_OWN_FOOTNOTE = re.compile(r"\[\^?\d{1,3}\]")
_PROSE = re.compile(r"""[.!?。！？]["'”’)*_]*+(?:[ \t]*+$|\ [A-Z])""", re.MULTILINE)
_PRONOUN = re.compile(r"(?:It|Its|They|Their|He|His|She|Her)\b")
_GROUPED = re.compile(r"\d,\d{3}\b")
_FIGURE = re.compile(r"(?![12]\d{3}$)-?\d[\d.,%]*")
"""A year is left out, because it may name a column."""

_NEGATIVE_IN_ACCOUNTS = re.compile(r"\A(?:\(([$€£]?\d[\d.,]*%?)\)|(\d[\d.,]*)-)\Z")
_RULE = re.compile(r"[ |:]*+-[ |:-]*+")
_UNIT_OF_A_COLUMN = re.compile(r"[%$€£¥₹]|(?<![a-z])(?:percent|usd|eur|gbp|jpy|inr)(?![a-z])")
_ELSEWHERE = "the best-matching passage says {} of something else"
_RIVALS = {"for": "against", "on": "off", "in": "out", "and": "or", "he": "she", "she": "he"}
"""A stop word counts after all where the passage has its rival in its place."""


class SourcePassage(NamedTuple):
    """A passage, with what it takes for granted."""

    own: list[Phrase]
    heading: list[Phrase]

    antecedent: list[Term]
    """If it opens with a pronoun, the first words of the sentence that named its subject."""

    is_row: bool = False

    @property
    def terms(self) -> list[Term]:
        return [*terms_of(self.heading), *self.antecedent, *terms_of(self.own)]

    def phrases_for(self, claimed: Sequence[Term]) -> list[Phrase]:
        """Its surroundings may only add to a claim that starts from the passage's first word."""
        first = terms_of(self.own[:1])[:1]
        if not (self.is_row or any(a.key == b.key for a in first for b in claimed)):
            return self.own
        pairs = zip(self.antecedent, claimed, strict=False)
        subject = [theirs for theirs, _ in takewhile(lambda two: two[0].key == two[1].key, pairs)]
        return [*self.heading, *([Phrase(subject)] if subject else []), *self.own]


class Fit(NamedTuple):
    passage: SourcePassage

    score: float
    """The share of the claim's terms that the passage has."""

    missing: list[Term]
    objection: str | None


class CitedSource:
    def __init__(self, text: str) -> None:
        self._passages = list(_passages(plain_lines(text)))
        self._having = defaultdict[str, set[int]](set)
        for number, passage in enumerate(self._passages):
            for term in passage.terms:
                self._having[term.key].add(number)

    def fit(self, claim: list[Phrase], threshold: float) -> Fit:
        """Of passages that match equally well, one that agrees speaks for the claim."""
        terms = list({(term.key, term.unit): term for term in terms_of(claim)}.values())
        lacking = [(p, _missing(terms, p.phrases_for(terms))) for p in self._candidates(terms)]
        fewest = min(len(missing) for _, missing in lacking)
        score, fits = 1 - fewest / len(terms) if terms else 0, list[Fit]()
        for passage, missing in (pair for pair in lacking if len(pair[1]) == fewest):
            needed = [term for term in missing if term.is_number or round(score, 4) < threshold]
            if needed or not terms:
                objection: str | None = self._name(needed)
            else:
                objection = _disagreement(claim, passage.phrases_for(terms), passage.is_row)
            fits.append(Fit(passage, score, missing, objection))
            if not objection:
                return fits[-1]
        return fits[0]

    def _candidates(self, terms: list[Term]) -> list[SourcePassage]:
        """Narrow the passages down by each term, the rarest first."""
        lists = sorted((self._having[t.key] for t in terms if t.key in self._having), key=len)
        if not lists:
            return [SourcePassage([], [], [])]
        found, has_all = lists[0], len(lists) == len(terms)
        for having in lists[1:]:
            both = found & having
            found, has_all = both or found, has_all and bool(both)
        numbers = sorted(islice(found, _MOST_WITH_EVERY_TERM if has_all else _MOST_WITH_SOME))
        numbers += sorted(islice(chain.from_iterable(lists), 0 if has_all else _MOST_WITH_SOME))
        return [self._passages[number] for number in dict.fromkeys(numbers)]

    def _name(self, missing: list[Term]) -> str:
        if not missing:
            return "it has no word to check"
        if len(missing) == 1 and missing[0].is_number and missing[0].key not in self._having:
            return f"the source lacks the number {missing[0].spelling}"
        names = ", ".join(f'"{term.spelling[:40]}"' for term in missing[:12])
        return f"the best-matching passage lacks {names}{' and more' * (len(missing) > 12)}"


def _missing(claimed: list[Term], passage: list[Phrase]) -> list[Term]:
    """A currency may go unsaid on one side, and a percent sign may not."""
    units = defaultdict[str, set[str | None]](set)
    for term in terms_of(passage):
        units[term.key].add(term.unit)
        if term.unit not in (None, "%"):
            units[term.key] |= {""} if term.unit else set(UNITS.values()) - {"%"}
    return [term for term in claimed if term.unit not in units[term.key]]


def _disagreement(claim: list[Phrase], passage: list[Phrase], is_row: bool) -> str | None:
    """Say why a passage that has the claim's terms still does not say what the claim says."""
    words = {word for phrase in passage for word in phrase.stop_words | phrase.keys}
    for word in sorted({word for phrase in claim for word in phrase.stop_words} - words):
        if _RIVALS.get(word) in words:
            return f'the best-matching passage has "{_RIVALS[word]}", not "{word}"'
    for ours in terms_of(claim):
        same = [theirs for theirs in terms_of(passage) if theirs.key == ours.key]
        if same and all(_is_another(ours, theirs) for theirs in same):
            theirs_says, we_say = (f"{t.direction} {t.spelling}".strip() for t in (same[0], ours))
            return f'the best-matching passage has "{theirs_says}", not "{we_say}"'
    objections = chain(
        (_negation(phrase, passage) for phrase in claim),
        _misplaced_in_a_row(claim, passage) if is_row else _misplaced(claim, passage),
    )
    return next(filter(None, objections), None)


def _is_another(ours: Term, theirs: Term) -> bool:
    """Say whether one word or number means two things, by what leads to it or by its capitals."""
    leads = {ours.direction, theirs.direction}
    # "Rose 5%" is "rose by 5%", and is not "rose to 5%".
    is_telling = "" not in leads or (ours.is_number and not leads.isdisjoint(["from", "to"]))
    # A unit's prefix is told by its case, as in "mW" and "MW".
    symbols = {t.spelling for t in (ours, theirs) if len(t.key) == 2 and not t.spelling.islower()}
    return (len(leads) > 1 and is_telling) or (len(symbols) > 1 and not ours.is_number)


def _negation(ours: Phrase, passage: list[Phrase]) -> str | None:
    negated = [phrase for phrase in passage if phrase.negations]
    affirmed = {key for phrase in passage if not phrase.negations for key in phrase.keys}
    if ours.negations:
        shared = ours.keys & {term.key for term in terms_of(passage)}
        if not any(_deny_alike(ours, theirs, shared) for theirs in negated):
            return "it has a negation that the best-matching passage lacks"
    elif any(
        any(term.key in ours.keys for term in theirs.denied) and ours.keys & theirs.keys - affirmed
        for theirs in negated
    ):
        return "the best-matching passage negates it"
    return None


def _deny_alike(ours: Phrase, theirs: Phrase, shared: set[str]) -> bool:
    """Both must deny the same word, except that "no cars are allowed" is "cars are not allowed"."""
    a, b = ours.denied[0].key, theirs.denied[0].key
    is_whole = ours.denied == ours.terms or theirs.denied == theirs.terms
    # A word that the passage lacks altogether was let through by a threshold.
    is_the_same = a == b or a not in shared or (is_whole and a in theirs.keys and b in ours.keys)
    is_about_it = shared <= theirs.keys or theirs.keys <= ours.keys
    return is_the_same and is_about_it and len(ours.negations) == len(theirs.negations)


def _misplaced(claim: list[Phrase], passage: list[Phrase]) -> Iterator[str]:
    stretches, by_kind = _stretches(passage), defaultdict[object, dict[str, Term]](dict)
    for phrase in claim:
        for number in phrase.numbers:
            by_kind[number.kind][number.key] = number
            if not _is_in_place(number, phrase.keys, stretches):
                yield _ELSEWHERE.format(number.spelling)
    for keys in by_kind.values():
        stated = (term.key for term in terms_of(passage))
        if not all(key in stated for key in keys):
            yield "the best-matching passage has its numbers in another order"


def _stretches(passage: list[Phrase]) -> list[list[Term]]:
    """Cut the phrases so that none has two numbers of a kind. A number keeps the word after it."""
    stretches = list[list[Term]]()
    for phrase in passage:
        stretches.append([])
        for term in phrase.terms:
            last = stretches[-1]
            if term.is_number and any(other.kind == term.kind for other in last):
                cut = max(at for at, other in enumerate(last) if other.is_number) + 2
                stretches[-1:] = last[:cut], last[cut:]
            stretches[-1].append(term)
    return stretches


def _is_in_place(number: Term, keys: set[str], stretches: list[list[Term]]) -> bool:
    """A claim that gives a number words from elsewhere in the passage must give it its own too.

    Otherwise "sales rose 5% and costs rose 8%" would support "sales rose 8%".
    """
    opening = set[str]()
    for own in stretches:
        # In "has 8 lanes and 2 tracks", the second number shares the words before the first.
        opening = {term.key for term in takewhile(lambda t: not t.is_number, own)} or opening
        at = next((at for at, term in enumerate(own) if term.key == number.key), None)
        if at is None:
            continue
        foreign, needed = keys - opening - {term.key for term in own}, list[Term]()
        for other in (other for other in stretches if any(t.key in foreign for t in other)):
            numbers = [term for term in other if term.is_number]
            rivals = [term for term in numbers if term.key not in keys]
            if any(rival.kind == own[at].kind for rival in rivals):
                needed += own
            elif rivals or not numbers:
                needed += own[: at + 2]
        if all(term.key in keys for term in needed):
            return True
    return False


def _misplaced_in_a_row(claim: list[Phrase], row: list[Phrase]) -> Iterator[str]:
    """Columns have no order, but each that a phrase names must have its number in that phrase."""
    cells = [cell for cell in row if cell.numbers]
    for phrase in (phrase for phrase in claim if phrase.numbers):
        named = dict[int, Term]()
        for term, following in zip_longest(phrase.terms, phrase.terms[1:]):
            columns = [cell for cell in cells if term.key in _name_of(cell)]
            if cell := max(columns, key=lambda cell: len(cell.keys & phrase.keys), default=None):
                value = named[id(cell)] = cell.numbers[-1]
                is_its_value = following and following.kind in (value.kind, ("", False))
                if is_its_value and following.key not in cell.keys:
                    yield _ELSEWHERE.format(following.spelling)
        if Counter(n.key for n in named.values()) - Counter(n.key for n in phrase.numbers):
            yield _ELSEWHERE.format(phrase.numbers[-1].spelling)


def _name_of(cell: Phrase) -> list[str]:
    return [term.key for term in takewhile(lambda term: term is not cell.numbers[-1], cell.terms)]


def _passages(text: str) -> Iterator[SourcePassage]:
    """A heading holds until the next, and a sentence that ends in a colon for one paragraph.

    A question states nothing, so it is no passage.
    """
    heading, lead_in = list[Phrase](), list[Phrase]()
    for paragraph in re.split(r"\n\s*\n", _with_columns_named(_OWN_FOOTNOTE.sub("", text))):
        subject, sentence = list[Term](), ""
        for sentence in _sentences_and_rows(paragraph):
            own = phrases_of(sentence)
            refers_back, is_row = _PRONOUN.match(sentence), sentence.startswith("|")
            if is_row or not sentence.rstrip("*_").endswith(("?", "？")):
                yield SourcePassage(own, heading + lead_in, subject if refers_back else [], is_row)
            if sentence.startswith("#"):
                heading, lead_in = own if len(sentence) <= _LONGEST_HEADING else [], []
            elif sentence.endswith(":"):
                lead_in = own if len(sentence) <= _LONGEST_HEADING else []
            if not refers_back:
                named = [] if any(p.negations for p in own[:1]) else terms_of(own[:1])
                subject = list(takewhile(lambda term: not term.is_number, named[:6]))
        lead_in = lead_in if sentence.endswith(":") else []


def _sentences_and_rows(paragraph: str) -> Iterator[str]:
    """Only prose is wrapped. In a log or a list of records, each line stands alone."""
    for is_table, run in groupby(paragraph.split("\n"), lambda line: line.startswith("|")):
        lines = list(run)
        if is_table:
            yield from (line[:_LONGEST_SENTENCE] for line in lines)
            continue
        is_prose = _PROSE.search("\n".join(lines))
        for at, line in enumerate(lines[1:]):
            is_wrapped = len(lines[at]) >= _SHORTEST_WRAPPED_LINE or line.lstrip()[:1].islower()
            lines[at] += "" if is_prose and is_wrapped else "\n"
        for sentence in sentences("\n".join(lines)):
            is_endless = len(sentence) > _LONGEST_SENTENCE
            yield from textwrap.wrap(sentence, _LONGEST_SENTENCE) if is_endless else [sentence]


def _with_columns_named(text: str) -> str:
    """The text may be CSV or TSV as a whole, or hold tables in Markdown."""
    lines, names = text.split("\n"), list[str]()
    for delimiter in "\t;,":
        with suppress(csv.Error):
            if table := _as_a_table(lines, delimiter):
                return table
    for at, line in enumerate(lines):
        if "|" not in line:
            names = []
        elif at and _RULE.fullmatch(line):
            names = _cells(lines[at - 1])
        elif names:
            lines[at] = _named_row(names, _cells(line))
    return "\n".join(lines)


def _as_a_table(lines: list[str], delimiter: str) -> str | None:
    """Most rows have one width. A title may stand above the names, and a note below the rows."""
    read = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [row for row in read if any(row)]
    width, count = next(iter(Counter(map(len, rows)).most_common(1)), (0, 0))
    is_full = (len(row) == width and 2 * sum(map(bool, row)) > width for row in rows)
    top = next((at for at, full in enumerate(is_full) if full), None)
    if top is None or min(width, count) < 2 or count < 0.8 * (len(rows) - top):
        return None
    # Prose has commas before spaces and inside numbers, and code has tabs before its words.
    first = next(line for line in lines if delimiter in line)
    is_prose = f"{delimiter} " in first and not any(map(_FIGURE.fullmatch, rows[-1]))
    if is_prose or _GROUPED.search(first) or first[0] == "|" or not any(r[0] for r in rows[top:]):
        return None
    has_names = not any(map(_FIGURE.fullmatch, rows[top]))
    names = rows[top] if has_names else []
    titles = (" ".join(row) for row in rows[:top])
    return "\n".join([*titles, *(_named_row(names, row) for row in rows[top + has_names :])])


def _cells(row: str) -> list[str]:
    return re.split(r"(?<!\\)\|", row.strip().strip("|"))


def _named_row(names: Sequence[str], cells: Sequence[str]) -> str:
    """Put each column's name, and its unit, in its cell, so that a row reads like a sentence."""
    named = []
    for name, cell in zip(chain(names, repeat("")), map(str.strip, cells), strict=False):
        name, cell = name[:_LONGEST_HEADING], _NEGATIVE_IN_ACCOUNTS.sub(r"-\1\2", cell)
        unit = _UNIT_OF_A_COLUMN.search(name.lower()) if cell[-1:].isdigit() else None
        if cell:
            named.append(f"{name.strip()}: {cell} {unit[0] if unit else ''}".replace("|", " "))
    return "| " + " | ".join(named)
