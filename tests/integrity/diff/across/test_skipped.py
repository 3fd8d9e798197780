import pytest

from support.translations import (
    CHAT,
    GEMINI,
    RESPONSES,
    chat_call,
    chat_calls,
    chat_image,
    compared,
    completion,
    contents,
    found,
    turns,
)

BRIEF, RUDE = ({"parts": [{"text": text}]} for text in ("Be brief.", "Be rude."))
HELLO = ("user", [{"text": "Hello"}])
IN_CHAT = turns(("system", "Be brief."), ("user", "Hello"))
TAKES_NOTHING, TAKES_TEXT = {"type": "object"}, {"type": "string"}
PICTURE = {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}


def declaring(**fields):
    return contents(tools=[{"functionDeclarations": [{"name": "f", **fields}]}])


def calling(**fields):
    return {"input": [{"type": "function_call", "call_id": "a", "name": "read", **fields}]}


DOUBLED = {
    "/system_instruction": (
        GEMINI,
        IN_CHAT,
        contents(HELLO, systemInstruction=BRIEF, system_instruction=RUDE),
    ),
    "/contents/0/parts/0/inline_data": (
        GEMINI,
        turns(("user", [chat_image()])),
        contents(("user", [PICTURE | {"inline_data": {"mime_type": "image/png", "data": "BBBB"}}])),
    ),
    "/tools/0/functionDeclarations/0/parameters": (
        GEMINI,
        turns(tools=[{"type": "function", "function": {"name": "f", "parameters": TAKES_NOTHING}}]),
        declaring(parametersJsonSchema=TAKES_NOTHING, parameters=TAKES_TEXT),
    ),
    "/input/0/input": (
        RESPONSES,
        turns(chat_calls(chat_call("a"))),
        calling(arguments="{}", input="rm -r ."),
    ),
}


@pytest.mark.parametrize("place", DOUBLED)
def test_a_second_field_for_one_thing_is_never_passed_over(place):
    api, in_chat, doubled = DOUBLED[place]
    expected = [f"unverified: field not compared at {place}"]
    assert found(in_chat, doubled, (CHAT, api)) == expected
    assert found(doubled, in_chat, (api, CHAT)) == expected


def test_a_copy_of_the_field_that_was_read_hides_nothing():
    doubled = contents(HELLO, systemInstruction=BRIEF, system_instruction=BRIEF)
    assert compared(IN_CHAT, doubled, (CHAT, GEMINI)).verdict == "equivalent"


def test_damage_beside_a_skipped_field_is_still_damage():
    doubled = contents(HELLO, systemInstruction=RUDE, system_instruction=BRIEF)
    assert compared(IN_CHAT, doubled, (CHAT, GEMINI)).verdict == "corrupted"


def test_the_request_that_a_reply_echoes_is_not_content_of_the_reply():
    said = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Hi"}],
    }
    tools = [{"type": "function", "name": "f", "parameters": TAKES_NOTHING}]
    reply = {"status": "completed", "output": [said], "instructions": "Be brief.", "tools": tools}
    assert found(completion(content="Hi"), reply, (CHAT, RESPONSES), "response") == []
