import phonenumbers
import pytest
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from hopdiff.integrity.rules.presets import phones_of

PHONES = phones_of(["ES", "CH", "IN", "DE", "DK"])


def found(text, matcher=PHONES):
    return [text[start:end] for start, end in matcher(text)]


def test_every_national_example_is_found():
    missed = []
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        matcher = phones_of([region])
        for kind in (PhoneNumberType.FIXED_LINE, PhoneNumberType.MOBILE):
            if number := phonenumbers.example_number_for_type(region, kind):
                written = phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL)
                if found(f"It is {written}.", matcher) != [written]:
                    missed.append((region, written))
    assert missed == []


@pytest.mark.parametrize(
    "text",
    [
        "Es el «612 345 678».",
        "Es el «612-34-56-78» o «91 123 45 67».",
        "(«612.34.56.78»)",
        "Llámame al «612345678».",
        "My number is «9876543210»",
        "«0791234567»",
        "«079/123 45 67»",
        "«(044) 668 18 00»",
        "«0034 612 34 56 78»",
        "«+34 612 34 56 78»",
        "«６１２\u00a0３４\u00a0５６\u00a0７８»",
        "«612 345 678» 10 veces",
        "«612 34 56 78» «699 11 22 33»",
        "«612 345 678» / «699 112 233»",
        "Thanks for your order. «612 34 56 78»",
        "«+1 (555) 010-2233»",
    ],
)
def test_numbers_as_people_write_them(text):
    expected = [part.partition("»")[0] for part in text.split("«")[1:]]
    assert found(text.replace("«", "").replace("»", "")) == expected


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-01, 2026/03/01, 03.01.2026, 20.11.2026 and 20260301",
        "2026-03-01 10:00:01 and 03.01.2026 10:00",
        "from 2019-2024",
        "1772359201 and 1772359201123",
        "version 6.12.345.678, 10.0.19041.1 and 91.123.45.67",
        "612345678 rows",
        "order 612 345 678, user_id=0791234567 and #0791234567",
        "612.345.678 € or $612 345 678 or 612 345 678,50",
        "0.612345678 and 6.579 683 920 722",
        "6 1 2 3 4 5 6 7 8",
        "550e8400-e29b-41d4-a716-612345678000",
        "/users/0791234567",
    ],
)
def test_dates_versions_amounts_and_ids_are_not_numbers(text):
    assert found(text) == []


def test_another_countrys_form_is_not_found():
    assert found("612 34 56 78", phones_of(["CH"])) == []


def test_the_library_is_asked_only_so_often_and_no_number_is_lost(monkeypatch):
    asked, format_number = [], phonenumbers.format_number
    monkeypatch.setattr(
        phonenumbers, "format_number", lambda *args: asked.append(args) or format_number(*args)
    )
    numbers = [f"612 34{n // 1000} {n % 1000:03}" for n in range(3000)]
    assert found(", ".join(numbers), phones_of(["ES"])) == numbers
    assert 0 < len(asked) < len(numbers)
