"""Find the phone numbers of chosen countries, as they are written at home.

`phonenumbers` knows which digits make a number, but many a date, amount or id has such digits. So
the way that they are written decides too. The library takes tens of microseconds for one answer,
so it is asked only about digits that fit its patterns, and only so often for one text.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import count, pairwise

import phonenumbers
from phonenumbers import Leniency, PhoneMetadata, PhoneNumberFormat, PhoneNumberMatcher

from ..errors import InputError
from .ranges import DASHES, LinearRegex, Range, Ranges, number_stands_alone

_MOST_QUESTIONS = 2000
"""Past this many in one text, it is enough that a number fits the library's patterns."""

_MOST_CHARS = 26
_MOST_PIECES = 12
"""A longer row of numbers is a table."""

_KINDS = "fixed_line mobile toll_free premium_rate shared_cost personal_number voip pager uan"
_GAP = rf"(?:\)?(?: ?[/{DASHES}] ?|[ .])?\(?)"
_PIECE = re.compile(r"[+(]*\d\S*")
_DIGITS = re.compile(r"[0-9]+")
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
_YEAR, _DAY = r"(19|20)\d\d", r"([0-2]?\d|3[01])"
_DATE = re.compile(
    rf"(?<![\d./-])({_YEAR}[./-]{_DAY}[./-]{_DAY}|{_DAY}[./-]{_DAY}[./-]{_YEAR})(?![\d./-])"
    rf"|^({_YEAR} {_DAY} {_DAY}|{_DAY} {_DAY} {_YEAR}|{_YEAR} ?[ /–-] ?{_YEAR})$"
)
_VERSION_OR_ADDRESS = re.compile(rf"^[1-9]\.|\.\d(\.|$)|^{_OCTET}(\.{_OCTET}){{3}}$")
_ROUND_AMOUNT = re.compile(r"^[1-9]\d{0,2}([ .]\d{3})?([ .]000){2,}$")
_DECIMAL = re.compile(r"(^| )\d+\.\d+( |$)")
_AMOUNT_OR_ID_BEFORE = re.compile(
    r"([$€£¥₹] ?|[#/]|(?<![a-z])(order|invoice|ids?|ref|reference|ticket|issue|serial|sku|isbn"
    r"|account|tracking|version|build|pid|pedido|factura|rechnung|bestellung|commande|facture"
    r"""|eur|usd|chf|gbp)([ _](number|no|nr|is)\.?)*[ :#="']{1,4})\Z""",
    re.IGNORECASE,
)
_AMOUNT_OR_TIME_AFTER = re.compile(
    r",\d\d?\b(?![ .-]\d)|:\d| ?([$€£¥₹%]|(euros?|usd|chf|gbp|eur|bytes|[kmg]b|km|kg)\b)",
    re.IGNORECASE,
)
_SPEAKS_OF_A_PHONE = re.compile(
    r"\b(t[eé]l|tlf|tfno|call(s|ed|ing)?|dial|ring|bel|text me|reach|cell|mob|fax|sms|handy)\b"
    r"|\b(t[eé]l[eé][fp]|phone|conta[ct]t|kontakt|m[oó][bv]il|cell?ula|whatsapp|natel|ll[aá]m"
    r"|(an)?ruf|erreich|appel|joign|portable|chiam|lig(ue|ar?)\b|тел|звон)|電話|电话|手机|携帯|전화"
    r"|\b(my|his|her|y?our|their|mi|su|mon|son|meine|meu|mio) (\w+ )?n[uú]m[bm]?[eé]r",
    re.IGNORECASE,
)


class NationalPhones:
    def __init__(self, regions: Iterable[str]) -> None:
        self._regions = [_Region(code) for code in dict.fromkeys(map(_region_code, regions))]
        self._fewest_digits = min(region.fewest_digits for region in self._regions)
        self.row = rf"\(?\+?\d(?:{_GAP}\d){{{self._fewest_digits - 1},}}"
        self._rows = LinearRegex(self.row)

    def __call__(self, text: str) -> Ranges:
        questions = count()
        for row in self._rows(text):
            last_end = 0
            for start, end, strict in _readings(text, row):
                may_fit = start >= last_end and self._fewest_digits <= end - start <= _MOST_CHARS
                if may_fit and self._is_phone(text, start, end, strict, questions):
                    last_end = end
                    yield start, end

    def _is_phone(
        self, text: str, start: int, end: int, strict: bool, questions: Iterator[int]
    ) -> bool:
        written = text[start:end]
        groups = _DIGITS.findall(written)
        digits = "+" * ("+" in written) + "".join(groups)
        regions = [region for region in self._regions if region.patterns.fullmatch(digits)]
        before = text[max(start - 40, 0) : start]
        if not regions or _is_something_else(text, start, end, before):
            return False
        any_grouping = not strict and _looks_like_a_phone(digits, groups, before)
        if not any_grouping and len(groups) == 1:
            regions = [region for region in regions if region.may_be_ungrouped(digits)]
        if regions and next(questions) >= _MOST_QUESTIONS:
            return not strict
        formats = (region.official_groups(written) for region in regions)
        return any(official and (any_grouping or official == groups) for official in formats)


class _Region:
    def __init__(self, code: str) -> None:
        self._code = code
        metadata = PhoneMetadata.metadata_for_region(code)
        assert metadata and metadata.country_code
        kinds = [getattr(metadata, kind) for kind in _KINDS.split()]
        kinds = [kind for kind in kinds if kind and kind.national_number_pattern]
        numbers = "|".join(kind.national_number_pattern for kind in kinds)
        trunk = metadata.national_prefix_for_parsing or ""
        forms = [
            rf"(?:{metadata.country_code})?(?:{trunk})?(?:{numbers})",
            rf"(?:\+|{metadata.international_prefix})[1-9]\d{{6,14}}",
        ]
        if metadata.national_prefix_transform_rule:
            # The library rewrites these before it checks them, as with Argentina's "15".
            forms.append(rf"(?=\d{{7,14}}$)(?:{trunk})(?<=\d)\d*")
        self.patterns = re.compile("|".join(forms))
        general = metadata.general_desc
        self.fewest_digits: int = min(general.possible_length) if general else 1

        # Countries that share a calling code keep their formats with the main one.
        main_code = phonenumbers.region_code_for_country_code(metadata.country_code)
        main = PhoneMetadata.metadata_for_region(main_code) or metadata
        self._grouped = [
            re.compile(
                rf"(?:{trunk})?(?={(form.leading_digits_pattern or [''])[-1]}){form.pattern}"
            )
            for form in main.number_format
            if form.format != r"\1"
        ]

    def may_be_ungrouped(self, digits: str) -> bool:
        """Where a country writes numbers with no groups, as Niue does, any valid run matches."""
        return not any(form.fullmatch(digits) for form in self._grouped)

    def official_groups(self, written: str) -> list[str] | None:
        """Return the groups of digits that the country would write, if this is a valid number."""
        for match in PhoneNumberMatcher(written, self._code, Leniency.VALID, max_tries=1):
            if _DIGITS.findall(match.raw_string) == _DIGITS.findall(written):
                official = phonenumbers.format_number(match.number, PhoneNumberFormat.NATIONAL)
                return _DIGITS.findall(official)
        return None


def _region_code(given: str) -> str:
    code = given.strip().upper()
    if code not in phonenumbers.SUPPORTED_REGIONS:
        hint = 'did you mean "GB"?' if code == "UK" else 'use two-letter codes, as in ["ES", "CH"]'
        raise InputError(f"unknown region {given!r}; {hint}")
    return code


def _readings(text: str, row: Range) -> Iterator[tuple[int, int, bool]]:
    """Yield a row of numbers whole, then its beginnings, then its endings, each longest first.

    Some part of a long row is often valid by chance. So where more than one piece is left out, and
    only a space marks the cut, the reading is strict: only the country's own grouping will do.
    """
    pieces = [piece.span() for piece in _PIECE.finditer(text, *row)]
    if len(pieces) > _MOST_PIECES or _DECIMAL.search(text[row[0] : row[1]]):
        return
    first, last = row
    yield _without_stray_bracket(text, first, last), last, False
    cuts = [(end, start) for (_, end), (start, _) in pairwise(pieces)]
    for index, (end, start) in enumerate(reversed(cuts)):
        yield _without_stray_bracket(text, first, end), end, index > 0 and start - end == 1
    for index, (end, start) in enumerate(cuts):
        yield _without_stray_bracket(text, start, last), last, index > 0 and start - end == 1


def _without_stray_bracket(text: str, start: int, end: int) -> int:
    return start + (text[start] == "(" and text.find(")", start, end) < 0)


def _is_something_else(text: str, start: int, end: int, before: str) -> bool:
    return bool(
        not number_stands_alone(text, start, end)
        or any(kind.search(text[start:end]) for kind in (_DATE, _VERSION_OR_ADDRESS, _ROUND_AMOUNT))
        or _AMOUNT_OR_TIME_AFTER.match(text, end)
        or _AMOUNT_OR_ID_BEFORE.search(before[-24:])
    )


def _looks_like_a_phone(digits: str, groups: list[str], before: str) -> bool:
    """Say whether these digits may be a phone number although the country groups it otherwise."""
    if len(digits) < 7 or any(len(group) == 1 for group in groups[2:]):
        return False
    has_a_prefix = digits[0] == "+" or (digits[0] == "0" and len(digits) >= 10)
    return has_a_prefix or len(groups) > 1 or _SPEAKS_OF_A_PHONE.search(before) is not None
