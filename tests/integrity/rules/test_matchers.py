import pytest

from hopdiff.integrity import PRESETS, InputError, Pattern, Words

KEY = "sk-" + "proj-Ab3" * 5
PRIVATE_KEY = "\n".join(
    ["-----BEGIN RSA PRIVATE KEY-----", "MIIEow" * 8, "-----END RSA PRIVATE KEY-----"]
)


def found(matcher, text):
    return [text[start:end] for start, end in matcher(text)]


@pytest.mark.parametrize(
    ("word", "text", "expected"),
    [
        ("ann", "ANN, Ann's and ann.", ["ANN", "Ann", "ann"]),
        ("ann", "Anna planned ann_id Annés", []),
        ("Zoë", "ZOË and Zoe\u0308, not Zoe or Zoës", ["ZOË", "Zoe\u0308"]),
        ("Zoe", "Zoe\u0308", []),
        ("Strauß", "Maße für STRAUSS und Strauß", ["STRAUSS", "Strauß"]),
        ("Иван", "ИВАН, не Иванов", ["ИВАН"]),
        ("田中", "田中さんです", ["田中"]),
        ("Ann Lee", "Ann  Lee, Ann\nLee, Ann\n\nLee", ["Ann  Lee", "Ann\nLee"]),
        ("O'Neil", "O’Neil", ["O’Neil"]),
        ("C++", "We use C++.", ["C++"]),
        ("Ann Lee", "Ann\u00a0Lee, Ａｎｎ\u3000Ｌｅｅ", ["Ann\u00a0Lee", "Ａｎｎ\u3000Ｌｅｅ"]),
        ("Ann Lee", "> Ann\n> Lee, Ann \r\n> > Lee", ["Ann\n> Lee", "Ann \r\n> > Lee"]),
        ("Ann Lee", "> Ann\n>\n> Lee, Ann > Lee, Ann\r\n\r\nLee", []),
        ("Zoe\u0308 Lee", "ß\n  > ZOË\n  > LEE", ["ZOË\n  > LEE"]),
        ("İpek Yılmaz", "İPEK YILMAZ, ipek yılmaz", ["İPEK YILMAZ", "ipek yılmaz"]),
        ("IŞIK", "ışık", ["ışık"]),
        ("ipek", "I\u0307PEK i\u0307pek", ["I\u0307PEK", "i\u0307pek"]),
        ("Zephyrine", "Zeph\u00adyrine²", ["Zeph\u00adyrine"]),
    ],
)
def test_words(word, text, expected):
    assert found(Words([word]), text) == expected


@pytest.mark.parametrize(
    ("phrase", "spellings"),
    [
        ("Blue Heron", "blue-heron blue_heron BLUE_HERON BlueHeron blueHeron blueheron Blue-Heron"),
        ("O'Neil & Sons, Inc.", "oneil-sons-inc ONeilSonsInc"),
        ("Zoë Strauß", "zoë_strauß ZOË-STRAUSS ZoëStrauß"),
        ("Li Ke", "LiKe liKe li-ke LI_KE"),
        ("田中 太郎", "田中太郎"),
    ],
)
def test_a_phrase_is_found_joined(phrase, spellings):
    words = Words([phrase])
    assert found(words, spellings) == spellings.split()
    assert set(spellings.split()) <= set(words.usual_spellings())


def test_a_joined_phrase_is_not_found_in_other_words():
    words = Words(["Blue Heron", "Li Ke"])
    assert found(words, "Like like LIKE blue-herons BlueHeronry blue - heron blue--heron") == []


def test_an_entry_is_found_in_an_identifier_only_on_request():
    listed = ["Blue Heron", "Ann"]
    text = "BlueHeronClient blue_heron_export.csv getAnn HTTPAnn ANN_ID Anna planned ANNUAL JoANNE"
    assert found(Words(listed), text) == []
    expected = ["BlueHeron", "blue_heron", "Ann", "Ann", "ANN"]
    assert found(Words(listed, in_identifiers=True), text) == expected


def test_usual_spellings_keep_an_entry_as_it_was_listed():
    words = Words(iter(["McKay", " "]))
    assert words.listed == ("McKay", " ")
    assert list(words.usual_spellings()) == ["McKay", "mckay", "MCKAY", "Mckay"]


def test_phrases_that_overlap_are_each_found():
    words = Words(["Éva Núñez Gil", "Núñez", "Gil"])
    assert sorted(found(words, "雪 Éva Núñez Gil")) == ["Gil", "Núñez", "Éva Núñez Gil"]


def test_thousands_of_words():
    words = Words(f"client{number}" for number in range(20_000))
    assert found(words, "client7, client19999 and client20000") == ["client7", "client19999"]


@pytest.mark.parametrize("pattern", ["a*", "x?", r"\b", "^", "a|", "(?m)$"])
def test_a_pattern_that_can_match_nothing_is_refused(pattern):
    with pytest.raises(InputError, match="can match nothing"):
        Pattern(pattern)


def test_a_pattern_counts_characters_and_not_bytes():
    assert found(Pattern(r"A-\d+"), "雪🍵 A-12 é A-3") == ["A-12", "A-3"]


@pytest.mark.parametrize(
    ("preset", "value"),
    [
        ("email", "maria.lopez+news@mail.example.co.uk"),
        ("email", "josé@exämple.de"),
        ("phone", "+1 (555) 010-2233"),
        ("phone", "+44 20 7946 0958"),
        ("phone", "415-555-0142"),
        ("phone", "415\u2011555–0142"),
        ("phone", "+44\u00a020\u00a07946\u00a00958"),
        ("phone", "０３ー１２３４ー５６７８"),
        ("email", "jose\u0301@exa\u0308mple.de"),
        ("email", "ａｎｎ＠ｅｘａｍｐｌｅ．ｊｐ"),
        ("credit-card", "４１１１\u3000１１１１\u3000１１１１\u3000１１１１"),
        ("iban", "de89370400440532013000"),
        ("iban", "gb82 west 123456 98765432"),
        ("iban", "GB82-WEST-1234-5698-7654-32"),
        ("iban", "NL 91 ABNA 0417.1643.00"),
        ("iban", "BE68\u202f5390\u202f0754\u202f7034"),
        ("iban", "GB82 WEST 1234\r\n> 5698 7654 32"),
        ("ip-address", "::ffff:203.0.113.7"),
        ("credit-card", "4111 1111 1111 1111"),
        ("credit-card", "378282246310005"),
        ("iban", "DE89 3704 0044 0532 0130 00"),
        ("iban", "GB82WEST12345698765432"),
        ("ip-address", "203.0.113.7"),
        ("ip-address", "2001:db8::8a2e:370:7334"),
        ("secret", KEY),
        ("secret", "AKIA" + "IOSFODNN7EXAMPLE"),
        ("secret", "ghp_" + "a1B2" * 9),
        ("secret", PRIVATE_KEY),
    ],
)
@pytest.mark.parametrize("space", [" ", "\n"])
def test_a_preset_finds_its_kind_and_no_other_does(preset, value, space):
    matches = {name: found(find, f"It is{space}{value}.") for name, find in PRESETS.items()}
    assert {name: hits for name, hits in matches.items() if hits} == {preset: [value]}


def test_both_ends_of_a_range_of_addresses_are_found():
    text = "Lease 10.0.0.1-10.0.0.9, in versions 1.2.3.4-1.2.3.9."
    assert found(PRESETS["ip-address"], text) == ["10.0.0.1", "10.0.0.9"]


def test_an_iban_ends_where_its_country_says():
    text = "to12 be68 5390 0754 7034 from IBANDE89370400440532013000 2026"
    assert found(PRESETS["iban"], text) == ["be68 5390 0754 7034", "DE89370400440532013000"]


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-01 10:00:01.123",
        "2026-03-01T10:00:01+02:00",
        "01.03.2026 10:00",
        "1772359201123 and 1772359201",
        "20260301100001",
        "version 1.2.3.4, v10.0.19041.1 and 3.11.7",
        "Chrome 120.0.0.0",
        "left-pad@1.3.0 and icon@2x.png",
        "commit 4111111111111111abcdef0123456789abcdef01",
        "550e8400-e29b-41d4-a716-446655440000",
        "4111 1111 1111 1112",
        "DE89 3704 0044 0532 0130 01",
        "0.0.0.0:8080, 127.0.0.1, 127.8.9.10, ::, ::1 and ::ffff:127.0.0.1",
        "999.1.1.1 and std::vector",
        "a task-management-and-planning-framework",
    ],
)
def test_lookalikes_match_no_preset(text):
    assert [name for name, find in PRESETS.items() if found(find, text)] == []
