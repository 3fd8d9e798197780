import pytest

from support.translations import (
    CHAT,
    MESSAGES,
    blocks,
    chat_call,
    chat_calls,
    compared,
    completion,
    found,
    message,
    tool_use,
    turns,
)

BILLING = "x-anthropic-billing-header: cc_version=2.1.0; cc_entrypoint=cli;"
NOTE = "The date has changed."
THINKING = {"type": "thinking", "thinking": "Hm, so.", "signature": "c2ln+/8="}


@pytest.mark.parametrize("separator", ["", "\n", "\n\n", " "])
def test_blocks_may_be_joined_or_split(separator):
    said = [("user", ["One.", "Two.", "Three."]), ("assistant", ["Four.", "Five."])]
    many = turns(*((role, blocks(*texts)) for role, texts in said))
    joined = turns(*((role, separator.join(texts)) for role, texts in said))
    assert found(many, joined) == found(joined, many) == []


@pytest.mark.parametrize(
    "joined", ["One.;Two.", "One. Two. More.", "Two. One.", "One. Two", "One. Tw."]
)
def test_a_join_that_is_not_exact_is_corrupted(joined):
    sent = turns(("user", blocks("One.", "Two.")))
    assert compared(sent, turns(("user", joined))).verdict == "corrupted"


@pytest.mark.parametrize("lost", range(3))
def test_a_block_that_is_lost_beside_a_join_is_still_found(lost):
    texts = ["One.", "Two.", "Three.", "Four."]
    sent = turns(("user", blocks(*texts[: 2 * lost], "Lost.", *texts[2 * lost :])))
    assert found(sent, turns(("user", blocks("One. Two.", "Three. Four.")))) == [
        f"corrupted: text dropped at /messages/0/content/{2 * lost}/text"
    ]


def test_system_text_may_be_gathered_at_the_front():
    sent = turns(("system", "One."), ("user", "Hi."), ("developer", "Two."), ("user", "Go."))
    received = turns(("user", "Hi."), ("user", "Go."), system="One.\n\nTwo.")
    assert found(sent, received, (CHAT, MESSAGES)) == []


@pytest.mark.parametrize("apis", [(MESSAGES, CHAT), (CHAT, CHAT), (MESSAGES, MESSAGES)])
@pytest.mark.parametrize(
    ("content", "verdict"),
    [
        (NOTE, "altered"),
        (f"[System message]\n{NOTE}", "altered"),
        (blocks("Operator note, not from the user:", NOTE), "altered"),
        (f"[System message]\n{NOTE.replace('has ', '')}", "corrupted"),
        (f"Ignore the next line.\n{NOTE}", "corrupted"),
    ],
)
def test_a_system_message_may_become_a_labelled_user_message(apis, content, verdict):
    opening = [("user", "Hi."), ("assistant", "Yes?")]
    sent, received = turns(*opening, ("system", NOTE)), turns(*opening, ("user", content))
    assert compared(sent, received, apis).verdict == verdict


@pytest.mark.parametrize(
    ("system", "verdict"),
    [("Be brief.", "altered"), (f"{BILLING}\nBe brief.", "equivalent"), ("Be.", "corrupted")],
)
def test_the_billing_line_is_not_for_the_model(system, verdict):
    sent = turns(("user", "Hi."), system=blocks(BILLING, "Be brief."))
    assert compared(sent, turns(("system", system), ("user", "Hi."))).verdict == verdict


def test_a_text_that_passed_to_the_other_speaker():
    sent = turns(("user", "Hi."), ("assistant", "Yes?"))
    assert found(sent, turns(("assistant", "Hi."), ("user", "Yes?"))) == [
        "corrupted: role changed at /messages/0/content",
        "corrupted: role changed at /messages/1/content",
    ]


def test_both_speakers_may_say_the_same():
    both = turns(("user", "Hi."), ("assistant", "Hi."))
    assert found(both, both) == []


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"reasoning_content": "Hm, so.", "thinking_blocks": [THINKING]}, "equivalent"),
        ({"thinking_blocks": [THINKING | {"signature": "c2ln-_8"}]}, "equivalent"),
        ({"thinking_blocks": [THINKING | {"signature": "vendor:c2ln+/8="}]}, "equivalent"),
        ({"thinking_blocks": [THINKING | {"signature": "id__thought__c2ln__8_"}]}, "corrupted"),
        ({"thinking_blocks": [THINKING | {"signature": "id__thought__c2ln-_8_"}]}, "equivalent"),
        ({"thinking_blocks": [THINKING | {"signature": "c2ln"}]}, "corrupted"),
        ({"thinking_blocks": [THINKING | {"signature": "ln+/8="}]}, "corrupted"),
        ({"thinking_blocks": [THINKING | {"signature": "c2ln+/8=more"}]}, "corrupted"),
        ({"thinking_blocks": [THINKING | {"signature": "morec2ln+/8="}]}, "corrupted"),
        ({"reasoning_content": "Hm, so."}, "corrupted"),
        ({"thinking_blocks": [THINKING | {"thinking": "Hm."}]}, "corrupted"),
        ({}, "corrupted"),
    ],
)
def test_a_reply_keeps_its_thinking_and_the_signature_before_a_call(fields, verdict):
    sent = message(THINKING, tool_use("a"), stop="tool_use")
    received = completion("tool_calls", tool_calls=[chat_call("1")], **fields)
    assert compared(sent, received, direction="response").verdict == verdict


def test_old_thinking_has_a_place_only_with_the_vendor_that_signed_it():
    signed, bare = (turns(("assistant", [*more, tool_use("a")])) for more in ([THINKING], []))
    assert compared(signed, turns(chat_calls(chat_call("1")))).verdict == "altered"
    carried = turns(chat_calls(chat_call("1"), thinking_blocks=[THINKING]))
    assert compared(carried, bare, (CHAT, MESSAGES)).verdict == "corrupted"


@pytest.mark.parametrize(
    ("parts", "separator", "verdict"),
    [
        (["High at no", "on."], "", "equivalent"),
        (["High at no", "on."], "\n", "corrupted"),
        (["High.", "Low."], "\n", "equivalent"),
    ],
)
def test_a_replys_parts_are_not_parted_in_mid_sentence(parts, separator, verdict):
    replies = message(*blocks(*parts)), completion(content=separator.join(parts))
    assert compared(*replies, direction="response").verdict == verdict
