import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.jsontext.pieces import outline
from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.words import Words
from hopdiff.integrity.scrubbing.body import Scrubber
from hopdiff.integrity.scrubbing.splice_check import differs_only_by
from support.bodies import ask, encode

CHAT = DIALECTS["openai-chat"].request


def scrub(body, api="openai-chat", replacement="[NAME]", **options):
    rule = Rule("clients", Words(["Zephyrine"]), replacement, **options)
    return Scrubber([rule]).scrub(body, DIALECTS[api].request)


def escaped(char):
    units = char.encode("utf-16-be", "surrogatepass").hex()
    return "".join(f"\\u{units[at : at + 4]}" for at in range(0, len(units), 4))


name_spellings = st.tuples(*(st.sampled_from([c, c.upper(), escaped(c)]) for c in "zephyrine")).map(
    "".join
)
neighbours = st.sampled_from(
    [
        "the",
        "café",
        "caf\\u00e9",
        "🍵",
        "\\ud83c\\udf75",
        "\\ud83d",
        "\\udc00",
        '\\"and\\"',
        "雪",
        "\\u2028",
        "of\\n",
    ]
)
words = st.lists(
    st.one_of(name_spellings.map(lambda name: (name, True)), neighbours.map(lambda w: (w, False))),
    max_size=8,
)
other_fields = st.lists(
    st.sampled_from(
        [
            '"n":98765432109876543211',
            '"t" : 1.0E3',
            '"t":-0',
            '"user":"Zephyrine"',
            '"x":["\\ud83d",{}]',
        ]
    ),
    max_size=3,
)


@given(st.lists(words, min_size=1, max_size=3), other_fields, st.booleans(), st.text(max_size=4))
def test_splicing_changes_nothing_but_its_edits(texts, fields, duplicate_keys, replacement):
    def body(spell_name):
        said = [
            " ".join(spell_name(word) if is_name else word for word, is_name in text)
            for text in texts
        ]
        members = [f'"content":"Tell me about the {text} and all of it."' for text in said]
        messages = (",\n" if duplicate_keys else "} , {").join(members)
        return ("{" + ",".join([*fields, f'"messages":[{{{messages}}}]', *fields]) + "}").encode()

    sent = body(str)
    result = scrub(sent, replacement=replacement)

    assert result.body == body(lambda _: json.dumps(replacement, ensure_ascii=False)[1:-1])
    assert differs_only_by(sent, result.body, result.edited)


@given(st.data())
def test_the_checker_notices_any_other_byte(data):
    sent = encode(ask("Ask Zephyrine 🍵 now.", "Zephyrine?", n=12345678901234567891))
    result = scrub(sent)
    at = data.draw(st.integers(0, len(result.body) - 1))
    damaged = (
        result.body[:at] + data.draw(st.sampled_from([b"", b"#", b"##"])) + result.body[at + 1 :]
    )
    assert not differs_only_by(sent, damaged, result.edited)


def test_an_earlier_duplicate_of_a_top_level_key_is_scrubbed_too():
    body = b'{"messages":[{"content":"Hi Zephyrine"}],"messages":[{"content":"Bye Zephyrine"}]}'
    assert scrub(body).body == body.replace(b"Zephyrine", b"[NAME]")


def test_a_remembered_message_is_edited_at_its_new_place():
    scrubber = Scrubber([Rule("clients", Words(["Zephyrine"]), "[NAME]")])
    scrubber.scrub(encode(ask("Hi Zephyrine")), CHAT)
    result = scrubber.scrub(encode(ask("One é", "Two", "Hi Zephyrine")), CHAT)
    assert result.body == encode(ask("One é", "Two", "Hi [NAME]"))
    assert [string.pointer for string in result.edited] == ["/messages/2/content"]


TEXT = {"type": "text", "text": "Ask Zephyrine."}


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("openai-chat", {"messages": [{"role": "tool", "content": "Ask Zephyrine."}]}),
        (
            "openai-chat",
            {"messages": [{"role": "user", "name": "Zephyrine", "note": "Ask Zephyrine."}]},
        ),
        ("openai-chat", {"tools": [{"function": {"description": "Ask Zephyrine."}}]}),
        (
            "anthropic-messages",
            {
                "messages": [
                    {
                        "role": "assistant",
                        "content": [{"type": "thinking", "signature": "AA"}, TEXT],
                    }
                ]
            },
        ),
        (
            "anthropic-messages",
            {"messages": [{"content": [{"type": "new_kind", "text": "Ask Zephyrine."}]}]},
        ),
        (
            "gemini",
            {
                "contents": [
                    {
                        "role": "model",
                        "parts": [{"text": "Ask Zephyrine."}, {"thoughtSignature": "AA"}],
                    }
                ]
            },
        ),
        ("gemini", {"contents": [{"parts": [{"text": "Ask Zephyrine.", "thought": True}]}]}),
    ],
)
def test_what_is_not_a_prose_field_is_off_limits(api, body):
    assert scrub(encode(body), api).body == encode(body)


@pytest.mark.parametrize(
    "body",
    [
        '{"a":[1,2,3,4,5],"b":{"c":[],"d":{}},"e":{},"f":[],"g":"\\"]","h":-1e3,"i":null}',
        ' { "a" : [ 1 , 2,3 , 4 , 5 ] , "b" : { } , "c" : [ ] } ',
        '{"a":[1,1,1,1,1],"a":[1,1,1,1,1]}',
        '{"a":1,"b":"x","a":2}',
        '{"a":{"x":1,"x":1},"b":2}',
        '{"a":[1,2,3,4,5,6],"b":1,"a":[1,2,3,4,5]}',
    ],
)
def test_an_outline_has_every_value_or_is_the_whole_body(body):
    runs = outline(body.encode())
    pairs = json.loads(body, object_pairs_hook=tuple)
    if len(dict(pairs)) < len(pairs) or '"x":1,"x"' in body:
        assert runs == [((), False, [0], [len(body)])]
    else:
        pieces = {
            r.path[0]: [json.loads(body[a:b]) for a, b in zip(*r[2:], strict=True)] for r in runs
        }
        assert pieces == {k: v if isinstance(v, list) else [v] for k, v in json.loads(body).items()}
