"""Read the numbers of a text with their sign, scale and unit, so that $1.2m is 1,200,000 USD."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen""".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_WORD_VALUES = {word: n for n, word in enumerate(_SMALL)} | {
    word: 10 * n for n, word in enumerate(_TENS, start=2)
}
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
_UNITS_BY_KIND = {
    "share": "%|percent|per cent|pct|prozent, pp|percentage point, bps|basis point",
    "money": "$|usd|dollar|us dollar, €|eur|euro, £|gbp, ¥|jpy|yen|yuan|円|元, ₹|inr|rupee, cent",
    "length": "km|kilometre|kilometer, m|metre|meter, cm|centimetre|centimeter,"
    " mm|millimetre|millimeter, mi|mile, ft|foot|feet, inch|inches",
    "mass": "kg|kilogram|kilo, g|gram, mg|milligram, μg|mcg|microgram, t|ton|tonne, lb, oz|ounce",
    "volume": "ml|millilitre|milliliter, litre|liter, gallon",
    "time": "ms|millisecond, sec|second, min|minute, h|hr|hour, day, week, month, yr|year",
    "data": "byte, kb|kilobyte, mb|megabyte, gb|gigabyte, tb|terabyte, kib, mib, gib",
    "heat": "°c|° c|degrees celsius|degrees c, °f|° f|degrees fahrenheit|degrees f",
    "speed": "km/h|kph, mph",
    "power": "kw|kilowatt, mw|megawatt, gw|gigawatt",
}
_UNITS = {
    spelling: (kind, unit.split("|")[0])
    for kind, units in _UNITS_BY_KIND.items()
    for unit in units.split(", ")
    for spelling in unit.split("|")
}


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


_BELOW_100 = rf"(?:{_any_of(_TENS)})(?:[- ](?:{_any_of(_SMALL[1:10])}))?|{_any_of(_SMALL)}"
_NUMBER = re.compile(
    rf"""(?P<minus> (?<![\w%)\]/.+–−-]) (?<!\d\ ) (?:[-–]|(?:minus|negative)\ ) | (?<!\d)−\ ? )?
    (?: (?:\bUS)? (?P<currency> [$€£¥₹] | \b(?:USD|EUR|GBP|JPY|INR) ) \ ? (?P<inner_minus>[-−])? )?
    (?: (?P<grouped> \d{{1,3}} (?:(?:,\d\d(?=,)){{0,4}}+(?:,\d{{3}})++|(?:[ '’]\d{{3}})++) (?!\d)
                     (?:\.\d++)? )
      | (?P<continental> [1-9]\d{{0,2}}
                         (?:(?:\.\d{{3}})++,\d++ | (?:(?:\.\d{{3}}){{2,}}+|\.000)(?!\.?\d)) )
      | (?P<label> \d++ (?:(?:\.\d++){{2,}}+ | (?:[:^]-?\d++)++ | [/⁄]\d\d?(?![\d/])) )
      | (?P<plain> (?:\d++(?:\.\d++|,\d\d?(?!\d))? | (?<![\w.)])\.\d++) (?:e[-+]?\d\d?\b)? )
      | \b (?P<words> (?:(?:{_any_of(_SMALL)}|a)\ hundred\ (?:and\ )?)? (?:{_BELOW_100})
                    | (?:half\ )?a(?=\ (?:hundred|thousand|[mb]illion|trillion)) ) \b )
    (?: (?:st|nd|rd|th)\b
      | (?: (?P<letter>[kmbt])\b
          | [ -]? (?P<scale>{_any_of(word for word in _POWERS if word not in "mbt")}) (?![a-z])
            (?:\ (?P<second_scale>thousand|million|billion)\b)? )?
        (?: [ -]? (?P<unit>{_any_of(_UNITS)}) s? (?![a-z]) )? )""",
    re.IGNORECASE | re.VERBOSE,
)
_PRONOUN_BEFORE = re.compile(r"\b(?:no|the|this|that|which|any|each|every|an?) (?:\w+ )?$", re.I)
_PRONOUN_AFTER = re.compile(r"(?![ -]\w)| (?:of|another|that|can|could|may|might|should)\b")
_ROUGHLY = re.compile(
    r"(?:\b(?:about|around|roughly|approximately|approx\.|nearly|almost|some) |[~≈] ?)$", re.I
)
_BOUND = re.compile(
    r"\b(?:(?P<above>over|above|exceed(?:s|ed|ing)?|at least"
    r"|(?:more|greater|no (?:less|fewer)) than)"
    r"|(?P<below>under|below|up to|at most|(?:less|fewer|no more) than)) $",
    re.IGNORECASE,
)
_MEASURE = re.compile(
    r"\b(?:ratio|rate|scored?|average|mean|median|price|costs?|factor|index|probability|accuracy"
    r"|rating|magnitude|correlation|value)\b(?: (?:of|is|was|at|to))* $",
    re.IGNORECASE,
)
_DATES_IT = re.compile(r"\b(?:in|since|until|of|by|from|to|the|during) $", re.IGNORECASE)
_COUNTS_THINGS = re.compile(r" (?!was|has)(?:[a-z]{2,30}s|people)\b")
_JOINS_A_RANGE = re.compile(r" ?[-–] ?| (?:to|and|or) ")
_LOOK_BACK = 40


@dataclass(frozen=True)
class Number:
    start: int = field(compare=False)
    end: int = field(compare=False)
    spelling: str

    value: Decimal | str
    """This is a string for what only labels something, such as 1.2.3 or 10:30."""

    kind: str = "count"
    """Only a number of the same kind could be mistaken for this one."""

    unit: str | None = None
    power: int = 0

    may_be_a_version: bool = False
    """If so its last zeros matter, because 3.1 is not 3.10."""

    is_rough: bool = False

    bound: str | None = None
    """This is "above" or "below", for a number that is only a limit."""

    @cached_property
    def term(self) -> str:
        """This is how it counts among a text's words: without its sign, and in one spelling."""
        if isinstance(self.value, str):
            return self.value
        exact = f"{self.value.copy_abs():f}"
        has_idle_zeros = "." in exact and not self.may_be_a_version
        return exact.rstrip("0").rstrip(".") if has_idle_zeros else exact

    def negated(self) -> "Number":
        value = self.value
        return self if isinstance(value, str) else replace(self, value=value.copy_negate())

    def is_like(self, other: "Number") -> bool:
        kinds = {self.kind, other.kind}
        return len(kinds) == 1 or ("count" in kinds and not kinds & {"share", "year", "label"})

    def is_stated_by(self, other: "Number") -> bool:
        units_differ = self.unit != other.unit and (
            bool(self.unit and other.unit) or "share" in (self.kind, other.kind)
        )
        if units_differ or {self.bound, other.bound} == {"above", "below"}:
            return False
        if isinstance(self.value, str) or isinstance(other.value, str):
            return self.value == other.value
        if self.may_be_a_version and other.may_be_a_version:
            return self.value.as_tuple() == other.value.as_tuple()
        may_round = self.is_rough and self.kind != "year"
        return self.value == other.value or (may_round and _rounds_to(other.value, self.value))


def _rounds_to(exact: Decimal, rough: Decimal) -> bool:
    """Rounding may lose half of the last digit that is given, and a twentieth at most."""
    if max(abs(exact.adjusted()), abs(rough.adjusted())) > 30:
        return False
    last_digit = Decimal(10) ** int(rough.normalize().as_tuple().exponent)
    return abs(exact - rough) <= min(last_digit / 2, abs(rough) / 20)


def read_numbers(text: str) -> list[Number]:
    numbers = [_number(found) for found in _NUMBER.finditer(text) if not _is_a_pronoun(found)]
    return list(_with_ranges_completed(_with_parts_added(numbers, text), text))


def _before(found: re.Match[str]) -> str:
    return found.string[max(found.start() - _LOOK_BACK, 0) : found.start()]


def _is_a_pronoun(found: re.Match[str]) -> bool:
    return found[0].lower() == "one" and bool(
        _PRONOUN_BEFORE.search(_before(found)) or _PRONOUN_AFTER.match(found.string, found.end())
    )


def _number(found: re.Match[str]) -> Number:
    start, end = found.span()
    if found["label"]:
        return Number(start, end, found[0], found["label"].replace("⁄", "/").lstrip("0"), "label")
    power, unit_spelling = _scale_and_unit(found)
    is_negative = bool(found["minus"] or found["inner_minus"])
    _, digits, exponent = _magnitude(found).as_tuple()
    # Multiplying would round a long number to the precision of Decimal's context.
    value = Decimal((is_negative, digits, int(exponent) + power))
    kind, unit = _UNITS.get(unit_spelling.lower(), ("year" if _is_a_year(found) else "count", None))
    is_bare_decimal = bool(re.fullmatch(r"\d++\.0*+[1-9]\d*", found[0]))
    may_be_a_version = is_bare_decimal and not _MEASURE.search(_before(found))
    is_rough, limit = bool(_ROUGHLY.search(_before(found))), _BOUND.search(_before(found))
    bound = limit.lastgroup if limit else None
    return Number(start, end, found[0], value, kind, unit, power, may_be_a_version, is_rough, bound)


def _scale_and_unit(found: re.Match[str]) -> tuple[int, str]:
    """$5m and 5M are millions, but 5m is metres."""
    letter = found["letter"] or ""
    if letter in ("m", "t") and not (found["currency"] or found["unit"]):
        return 0, letter
    scales = (letter, found["scale"] or "", found["second_scale"] or "")
    power = sum(_POWERS.get(scale.lower(), 0) for scale in scales)
    return power, found["currency"] or found["unit"] or ""


def _magnitude(found: re.Match[str]) -> Decimal:
    if words := found["words"]:
        return _value_of_words(re.split("[- ]", words.lower()))
    if grouped := found["grouped"]:
        return Decimal(re.sub("[, '’]", "", grouped))
    return Decimal((found["plain"] or found["continental"].replace(".", "")).replace(",", "."))


def _value_of_words(words: list[str]) -> Decimal:
    total = 0
    for word in words:
        total = total * 100 if word == "hundred" else total + _WORD_VALUES.get(word, word == "a")
    return Decimal(total) / (2 if "half" in words else 1)


def _is_a_year(found: re.Match[str]) -> bool:
    if not re.fullmatch(r"1\d{3}|20\d\d", found[0]):
        return False
    counts_things = _COUNTS_THINGS.match(found.string, found.end())
    return not counts_things or bool(_DATES_IT.search(_before(found)))


def _with_parts_added(numbers: list[Number], text: str) -> list[Number]:
    """Each of "two thousand five hundred" and 1億2000万 is one number."""
    whole = list[Number]()
    for part in numbers:
        if whole and (total := _sum_of_parts(whole[-1], part, text)) is not None:
            start = whole[-1].start
            whole[-1] = replace(part, start=start, spelling=text[start : part.end], value=total)
        else:
            whole.append(part)
    return whole


def _sum_of_parts(first: Number, second: Number, text: str) -> Decimal | None:
    if isinstance(first.value, str) or isinstance(second.value, str) or first.unit:
        return None
    are_words = first.spelling[0].isalpha() and second.spelling[0].isalpha()
    joints = (" ", " and ") if are_words else ("",)
    is_a_part = second.power < first.power and 0 < second.value < 10**first.power
    is_joined = text[first.end : second.start] in joints
    return first.value + second.value if is_a_part and is_joined and first.value < 10**20 else None


def _with_ranges_completed(numbers: list[Number], text: str) -> Iterator[Number]:
    """In "5 to 10%" and "$1-2 million", what follows the second number is meant for both."""
    for number, following in zip(numbers, [*numbers[1:], None], strict=False):
        if following and _JOINS_A_RANGE.fullmatch(text, number.end, following.start):
            number = _completed(number, following)
        yield number


def _completed(first: Number, last: Number) -> Number:
    if isinstance(first.value, str) or isinstance(last.value, str) or first.kind == "year":
        return first
    sign, digits, exponent = first.value.as_tuple()
    scaled = Decimal((sign, digits, int(exponent) + last.power))
    if not first.power and scaled <= last.value:
        first = replace(first, value=scaled)
    if last.unit and not first.unit:
        first = replace(first, kind=last.kind, unit=last.unit, may_be_a_version=False)
    return first
