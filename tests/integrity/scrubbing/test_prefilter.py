"""The prefilter must never hide a match, so it is held to the full reading of the same body."""

import base64
import json
import random

import pytest

from hopdiff.integrity import Rule, Words
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.edits import Edit, Written
from hopdiff.integrity.errors import Unreadable
from hopdiff.integrity.rules.pattern import Pattern
from hopdiff.integrity.rules.presets import PRESETS, phones_of
from hopdiff.integrity.scrubbing.body import Scrubber
from hopdiff.integrity.scrubbing.memory import Memory, Recall
from hopdiff.integrity.scrubbing.prefilter import prefilter_for
from support.bodies import ask, encode, with_tool_result
from support.stand_ins import KIND

SHAPE = MAIN_ENDPOINTS["openai-chat"]
RANDOM = "q7Zr2Kd9xLmP0aTvB4nYc8We"
MATCHES = [
    (Words(["Ada", "Big Corp", "o'neil"]), ["Ada", "Big Corp", "big\n> corp", "O’Neil"]),
    (Words(["Straße", "İlk", "北京", "José"]), ["STRASSE", "ilk", "北京", "Jose\u0301", "JOSÉ"]),
    (PRESETS["email"], ["al@ex.org", "ян@почта.рф", "o'neil@ex.org"]),
    (PRESETS["phone"], ["+1 415 555 0132", "(415) 555–0132", "030/1234567"]),
    (phones_of(["ES"]), ["612 34 56 78"]),
    (PRESETS["credit-card"], ["4111 1111 1111 1111"]),
    (PRESETS["iban"], ["DE89 3704 0044\n0532 0130 00"]),
    (PRESETS["ip-address"], ["203.0.113.7", "2001:db8::7"]),
    (
        PRESETS["secret"],
        [f"sk-{RANDOM}", f'token = "{RANDOM}"', f"name: TOKEN\nvalue: {RANDOM}", RANDOM],
    ),
    (
        PRESETS["secret"],
        ["<password>Sun2026!</password>", "a://me:Sün/26@h", "a://me:Sun%2F26@h", "Sun2026!x"],
    ),
    (PRESETS["secret"], ["mysql -u me -pSun2026!", f"-----BEGIN PRIVATE KEY-----\n{RANDOM}"]),
    (Pattern(r"^(?P<id>EMP-\d{3})$|\bID:\d"), ["EMP-123", "ID:1"]),
    (Pattern(r"(?i)\bprojet\s+\w+é\b"), ["Projet\nÉté", "projet \tthé"]),
    (Pattern(r'(?s)a"b.c[^x]\\d/\p{Han}'), ['a"b\ncé\\d/北']),
]
DISGUISES = [
    *[lambda char: char] * 12,
    str.upper,
    lambda char: "".join(f"%{byte:02x}" for byte in char.encode()),
    lambda char: "".join(f"\\x{byte:02x}" for byte in char.encode()),
    lambda char: {" ": "\xa0", "-": "\u2011", "'": "''", "/": "\\/", "s": "ſ"}.get(char, char),
    lambda char: f"\\u{ord(char):04x}",
    lambda char: f"\\\\u{ord(char):04X}",
    lambda char: f"%{ord(char):02X}",
    lambda char: f"&#{ord(char)};",
    lambda char: f"\\x{ord(char):02x}",
    lambda char: {"@": "&commat;", ".": "&period;", " ": "\n 12\t", "'": "&apos;"}.get(char, char),
    lambda char: f"\x1b[1m{char}",
    lambda char: f"\\033[0m{char}",
    lambda char: f"\u200b{char}",
    lambda char: chr(ord(char) + 0xFEE0) if "!" <= char <= "~" else char,
]
PLACES = [
    lambda text: ask("Hello.", "Yes?", text),
    lambda text: ask("Ask Ada and al@ex.org.", text, "Hello."),
    lambda text: with_tool_result(text),
    lambda text: with_tool_result(json.dumps({"a": [json.dumps({"b": text})]})),
    lambda text: with_tool_result("Done.", json.dumps({text: 1})),
    lambda text: with_tool_result(in_margins(text, " {}\t")),
    lambda text: with_tool_result(in_margins(text, "{}→"), '{"path": "a.yaml"}'),
    lambda text: with_tool_result("token,x\n" + in_margins(text, "src\\new.py:{}:")),
    lambda text: with_tool_result(f"id,password\n1,{text}\n", '{"path": "a.csv"}'),
    lambda text: with_tool_result(f"id,api_token\n1,{text}\n", '{"path": "a.csv"}'),
    lambda text: with_tool_result({"token": ["", text]}),
    lambda text: with_tool_result("Done.", json.dumps({"token": text})),
    lambda text: ask(
        "Use DB_PASSWORD=Sun2026!x or o'neil@ex.org", f"Sun2026!x, neil@ex.org {text}"
    ),
    lambda text: ask([{"type": "image_url", "image_url": {"url": in_base64(text)}}]),
    lambda text: ask("Hello.", file_data=in_base64(text)),
    lambda text: ask("Hello.", metadata={text: "x"}),
    lambda text: {"unknown": text},
]


OPTIONS = [
    {},
    {"tool_results": True},
    {"stand_ins": KIND, "tool_results": True},
    {"in_code": "omit"},
]
AROUND = ["", "", " ", " ", "\n", "\\n", "x", "`", '"', "\\", "%", "&", "→"]
WRITERS = [
    json.dumps,
    lambda value: json.dumps(value, ensure_ascii=False, indent=1),
    lambda value: json.dumps(value).replace("/", "\\/").replace("<", "\\u003c"),
    lambda value: json.dumps(value).replace("&", "\\u0026").replace("'", "\\u0027"),
]


def in_margins(text, margin):
    lines = f"first\n{text}\nlast".split("\n")
    return "\n".join(margin.format(number) + line for number, line in enumerate(lines, 1))


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


def scrubbed(rules, body, is_screened):
    scrubber = Scrubber(rules, json_depth=20, key=b"k")
    if not is_screened:
        scrubber.rules.is_unmatched = lambda _: False
    try:
        return scrubber.scrub(body, SHAPE)
    except Unreadable as refusal:
        return str(refusal)


@pytest.mark.parametrize(("find", "values"), MATCHES)
def test_the_outcome_is_that_of_the_full_reading(find, values):
    rng, matched = random.Random(values[0]), 0
    for place in PLACES * 15:
        chars = list(rng.choice(values))
        for at in rng.sample(range(len(chars)), rng.randrange(3)):
            chars[at] = rng.choice(DISGUISES)(chars[at])
        text = rng.choice(AROUND) + "".join(chars) + rng.choice(AROUND)
        rules = [Rule("rule", find, **rng.choice(OPTIONS))]
        body = rng.choice(WRITERS)(place(text)).encode()
        in_full = scrubbed(rules, body, False)
        assert scrubbed(rules, body, True) == in_full, body
        matched += bool(in_full.edited or in_full.sent_on)
    assert matched > 10


def test_a_restored_value_that_no_rule_matches_still_goes_back_as_its_stand_in():
    memory, said = Memory(10_000, bytes(32)), "I tried Sun2026!x"
    token = KIND.token_for("Sun2026!x")
    memory.note([Written(memory.digest(said), [Edit("key", 8, 17, token)], anchor="assistant")])
    scrubber = Scrubber([Rule("key", PRESETS["secret"], stand_ins=KIND)])
    found = scrubber.scrub(encode(ask("Go on.", said, "And?")), SHAPE, recall=Recall(memory, b"me"))
    assert json.loads(found.body) == ask("Go on.", f"I tried {token}", "And?")


@pytest.mark.parametrize(
    "piece",
    [
        b"[" * 30 + b"]" * 30,
        b'"A\x1b[1mda"',
        b'"\\q"',
        b'"\xff"',
        b'{"a": ' * 30 + b"1" + b"}" * 30,
    ],
)
def test_what_the_full_reading_refuses_is_still_refused(piece):
    body = encode(ask("Hello.", "?")).replace(b'"?"', piece)
    rules = [Rule("words", Words(["Ada"]))]
    assert isinstance(refusal := scrubbed(rules, body, True), str)
    assert refusal == scrubbed(rules, body, False)


@pytest.mark.parametrize("write", WRITERS[:3])
@pytest.mark.parametrize(
    "text",
    [
        'x = {"a": [1]}  # 100% & more\n' * 200,
        "\n@pytest.mark.slow\ndef test(key, data):\n    token = next(tokens)\n    pass\n",
        "1→café — it’s 北京 ✅ &lt;b&gt; a%20b",
        "北京" * 100,
    ],
)
def test_ordinary_text_is_passed(text, write):
    finds = [Words(["Ada"]), Pattern(r"\bEMP-\d+"), *PRESETS.values()]
    is_unmatched = prefilter_for([Rule("rule", find) for find in finds], 20)
    assert is_unmatched(write({"content": text}).encode())


def test_nothing_is_passed_for_a_matcher_that_gives_no_signs():
    assert not prefilter_for([Rule("own", lambda text: [(0, 1)])], 20)(b'"text"')
