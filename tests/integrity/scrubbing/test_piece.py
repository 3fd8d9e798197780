"""The prefilter must never hide a match, so it is held to the full reading of the same body."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopdiff.integrity import Rule, Words
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.errors import Unreadable
from hopdiff.integrity.rules.pattern import Pattern
from hopdiff.integrity.rules.presets import PRESETS
from hopdiff.integrity.scrubbing.body import Scrubber
from hopdiff.integrity.scrubbing.piece import prefilter_for
from support.bodies import ask, encode, with_tool_result
from support.stand_ins import KIND

SHAPE = MAIN_ENDPOINTS["openai-chat"]
WORDS = ["Ada", "Straße", "Big Corp", "o'neil", "İlk", "4711"]
VALUES = ["Ada", "STRASSE", "Big Corp", "big\n> corp", "O’Neil", "ilk", "4711", "al@ex.org", "Bob"]
DISGUISES = [
    *[lambda char: char] * 12,
    str.upper,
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
    lambda text: with_tool_result(f" 1\tfirst\n 2\t{text}\n 3\tlast"),
    lambda text: ask("Hello.", metadata={text: "x"}),
    lambda text: {"unknown": text},
]


def scrubbed(rules, body, is_screened):
    scrubber = Scrubber(rules, json_depth=20)
    if not is_screened:
        scrubber._is_unmatched = None
    try:
        found = scrubber.scrub(body, SHAPE)
    except Unreadable as refusal:
        return str(refusal)
    return found._replace(sent_on=[s[:4] for s in found.sent_on], omitted=len(found.omitted))


@settings(max_examples=1200)
@given(st.data(), st.sampled_from(PLACES), st.booleans())
def test_the_outcome_is_that_of_the_full_reading(data, place, is_ascii):
    value = data.draw(st.sampled_from(VALUES))
    disguised = list(value)
    for at in data.draw(st.sets(st.integers(0, len(value) - 1), max_size=2)):
        disguised[at] = data.draw(st.sampled_from(DISGUISES))(value[at])
    around = st.sampled_from(["", " ", "\n", "\\n", "x", "`", '"', "\\", "%", "&"])
    text = f"See{data.draw(around)}{''.join(disguised)}{data.draw(around)} now"
    options = data.draw(
        st.sampled_from([{}, {"tool_results": True}, {"stand_ins": KIND}, {"in_code": "omit"}])
    )
    rules = [Rule("words", Words(WORDS), **options), Rule("email", PRESETS["email"], **options)]
    body = json.dumps(place(text), ensure_ascii=is_ascii).encode()
    assert scrubbed(rules, body, True) == scrubbed(rules, body, False)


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
    rules = [Rule("words", Words(WORDS))]
    assert isinstance(refusal := scrubbed(rules, body, True), str)
    assert refusal == scrubbed(rules, body, False)


def test_ordinary_code_is_passed_and_a_rule_with_no_screen_turns_it_off():
    code = encode({"content": 'x = {"a": [1]}  # 100% & more\n' * 200})
    assert prefilter_for([Rule("words", Words(WORDS)), Rule("email", PRESETS["email"])], 20)(code)
    assert prefilter_for([Rule("words", Words(WORDS)), Rule("own", Pattern("x+"))], 20) is None
