import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.errors import Unreadable
from hopdiff.integrity.jsontext.pieces import outline
from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.words import Words
from hopdiff.integrity.scrubbing.body import OverBudget, Scrubber
from hopdiff.integrity.scrubbing.splice_check import differs_only_by
from support.bodies import ask, encode, with_tool_result

CHAT = MAIN_ENDPOINTS["openai-chat"]


def scrub(body, api="openai-chat", replacement="[NAME]", **options):
    rule = Rule("clients", Words(["Zephyrine"]), replacement, **options)
    return Scrubber([rule]).scrub(body, MAIN_ENDPOINTS[api])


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


def scrubber(*words, cache_entries=100, json_depth=400, **options):
    rules = [Rule(word, Words([word]), "[X]", **options) for word in words]
    return Scrubber(rules, cache_entries, json_depth)


@pytest.mark.parametrize("order", [("user", "system"), ("system", "user")])
def test_the_same_bytes_in_another_field_are_decided_anew(order):
    remembering, shape = scrubber("Ann"), MAIN_ENDPOINTS["anthropic-messages"]
    for field in order:
        result = remembering.scrub(encode({field: "Ask Ann."}), shape)
        assert json.loads(result.body) == {field: "Ask [X]." if field == "system" else "Ask Ann."}


def test_the_same_bytes_in_another_api_are_decided_anew():
    remembering, body = scrubber("Ann"), encode({"system": "Ask Ann."})
    assert remembering.scrub(body, CHAT).body == body
    assert b"Ann" not in remembering.scrub(body, MAIN_ENDPOINTS["anthropic-messages"]).body


def test_an_edit_declares_its_string_and_the_outline_follows_the_new_body():
    sent = encode(ask("é Ann", "No.", "Ann and Ann", n=1))
    result = scrubber("Ann").scrub(sent, CHAT)
    assert [(s.pointer, sent[s.byte_start :][:5], len(s.edits)) for s in result.edited] == [
        ("/messages/0/content", b'"\\u00', 1),
        ("/messages/2/content", b'"Ann ', 2),
    ]
    replaced = Scrubber([Rule("r", Words(["Ann"]), "[A LONGER ONE]")]).scrub(sent, CHAT)
    assert [tuple(run) for run in replaced.runs] == [tuple(run) for run in outline(replaced.body)]


def test_a_body_with_no_match_is_the_very_same_object():
    sent = encode(ask("Hi, see `Ann`."))
    result = scrubber("Ann").scrub(sent, CHAT)
    assert (result.body is sent, result.edited, result.runs) == (True, [], outline(sent))
    assert len(result.sent_on) == 1


def test_matches_that_are_sent_on_are_counted_by_rule_and_string():
    code = "Look:\n```\nx = Bob\ny = Ann(Ann)\n```\nAnn wrote it."
    result = scrubber("Ann", "Bob").scrub(encode(ask("Hi.", code)), CHAT)
    assert [(s.rule.name, s.pointer, s.line, s.matches) for s in result.sent_on] == [
        ("Bob", "/messages/1/content", 3, 1),
        ("Ann", "/messages/1/content", 4, 2),
    ]


def test_a_resent_message_keeps_its_fingerprint_and_another_has_its_own():
    remembering = scrubber("Ann", cache_entries=1)
    bodies = [ask("See `Ann`."), ask("Hi.", "See `Ann`.", n=1), ask("And `Ann`.")]
    first, resent, other = (
        remembering.scrub(encode(b), CHAT).sent_on[0].fingerprint for b in bodies
    )
    assert first == resent != other


@pytest.mark.parametrize("in_code", ["keep", "alert", "block"])
@pytest.mark.parametrize(
    ("tool_results", "result", "pointers"),
    [
        (False, "Ask Ann.", ["arguments", "2/content", "prediction/content"]),
        (True, "Ask [X].", ["arguments", "prediction/content"]),
    ],
)
def test_tool_traffic_and_documents_are_watched(in_code, tool_results, result, pointers):
    body = with_tool_result("Ask Ann.", '{"to": "Ann"}') | {"prediction": {"content": "Ask Ann."}}
    scrubbed = scrubber("Ann", in_code=in_code, tool_results=tool_results).scrub(encode(body), CHAT)
    assert json.loads(scrubbed.body) == body | with_tool_result(result, '{"to": "Ann"}')
    assert len(scrubbed.sent_on) == len(pointers)
    assert all(map(str.endswith, [s.pointer for s in scrubbed.sent_on], pointers))


def gemini_parts(*messages):
    return {"contents": [{"parts": [{"text": text} for text in texts]} for texts in messages]}


def test_a_file_that_gemini_cli_attaches_is_sent_on_and_the_next_part_is_prose():
    body = gemini_parts(["\nContent from @a.txt:\n", "Ask Ann.", "Ask Ann."])
    scrubbed = scrubber("Ann").scrub(encode(body), MAIN_ENDPOINTS["gemini"])
    assert [s.pointer for s in scrubbed.sent_on] == ["/contents/0/parts/1/text"]
    assert [s.pointer for s in scrubbed.edited] == ["/contents/0/parts/2/text"]


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("gemini", gemini_parts(["Content from the meeting:", "Ask Ann."])),
        ("gemini", gemini_parts(["Here it is. Content from @a.txt:", "Ask Ann."])),
        ("gemini", gemini_parts(["\nContent from @a.txt:\n"], ["Ask Ann."])),
        ("openai-chat", ask("\nContent from @a.txt:\n", "Ask Ann.")),
    ],
)
def test_no_other_lead_in_makes_a_file_of_what_follows(api, body):
    assert b"Ann" not in scrubber("Ann").scrub(encode(body), MAIN_ENDPOINTS[api]).body


@pytest.mark.parametrize("body", [b'["Ann"]', b'"Ann"', b"null", b'{"a": "Ann"', b'{"a": "\xff"}'])
def test_what_is_not_a_json_object_is_unreadable(body):
    with pytest.raises(Unreadable, match=r"^not (a JSON object$|JSON|UTF-8)"):
        scrubber("Ann").scrub(body, CHAT)


def test_an_object_after_a_byte_order_mark_is_read():
    body = b"\xef\xbb\xbf \r\n\t" + encode(ask("Ask Ann."))
    assert scrubber("Ann").scrub(body, CHAT).body == body.replace(b"Ann", b"[X]")


def test_the_limit_on_depth_counts_from_the_top_of_the_body():
    limited = scrubber("Ann", json_depth=4)
    assert limited.scrub(b'{"a": [[[]]]}', CHAT).edited == []
    with pytest.raises(Unreadable, match="too deeply"):
        limited.scrub(b'{"a": [[[[]]]]}', CHAT)


def test_work_past_the_budget_is_refused_and_what_was_done_is_remembered():
    remembering = scrubber("Ann")
    body = encode({"messages": [{"content": f"Ask Ann about item {n}."} for n in range(3)]})
    size = len(encode({"content": "Ask Ann about item 0."}))
    with pytest.raises(OverBudget):
        remembering.scrub(body, CHAT, budget=3 * size - 1)
    with pytest.raises(OverBudget):
        remembering.scrub(body, CHAT, budget=size - 1)
    assert remembering.scrub(body, CHAT, budget=size).body == body.replace(b"Ann", b"[X]")


def test_text_in_which_nothing_matches_costs_little_of_the_budget():
    # The ligature keeps the prefilter from passing these unread, which costs no budget at all.
    body = encode({"messages": [{"content": f"Rien ﬁ lire, {n:02}."} for n in range(40)]})
    assert scrubber("Ann").scrub(body, CHAT, budget=150).body == body
    with pytest.raises(OverBudget):
        scrubber("Ann").scrub(body, CHAT, budget=80)
