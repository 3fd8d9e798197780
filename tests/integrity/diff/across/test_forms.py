import pytest

from support.translations import (
    CHAT,
    GEMINI,
    MESSAGES,
    RESPONSES,
    blocks,
    chat_call,
    chat_calls,
    chat_image,
    chat_result,
    compared,
    completion,
    contents,
    image,
    message,
    tool_result,
    tool_use,
    turns,
)

CALLS = [chat_call(call_id, n=call_id) for call_id in "12"]
RESULTS, GO = [chat_result(call_id, "x") for call_id in "12"], ("user", "Go.")
USES = ("assistant", [tool_use(call_id, n=call_id) for call_id in "12"])
ANSWERS = [tool_result(call_id, "x") for call_id in "12"]
IN_MESSAGES = turns(USES, ("user", [*ANSWERS, *blocks("Go.")]))
IN_CHAT = turns(chat_calls(*CALLS), *RESULTS, GO)
ASKED = ("model", [{"functionCall": {"name": "read", "args": {"n": n}}} for n in "12"])
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
SCHEMA = {"type": "STRING"}


def response(value):
    return {"functionResponse": {"name": "read", "response": value}}


WRAPPED, SAID = response({"output": "x"}), {"text": "Go."}
HALF_DONE = {
    "a role": ((GEMINI, CHAT), contents(("model", [SAID])), turns(("model", "Go."))),
    "a role in Gemini": ((CHAT, GEMINI), turns(("system", "Go.")), contents(("system", [SAID]))),
    "arguments as an object": (
        (MESSAGES, CHAT),
        turns(("assistant", [tool_use("a")])),
        turns(chat_calls({"id": "a", "function": {"name": "read", "arguments": {}}})),
    ),
    "arguments as a string": (
        (CHAT, MESSAGES),
        turns(chat_calls(chat_call("a"))),
        turns(("assistant", [tool_use("a") | {"input": "{}"}])),
    ),
    "bare base64": (
        (MESSAGES, CHAT),
        turns(("user", [image()])),
        turns(("user", [chat_image("AAAA")])),
    ),
    "a data URL": (
        (CHAT, MESSAGES),
        turns(("user", [chat_image()])),
        turns(("user", [image("data:image/png;base64,AAAA")])),
    ),
    "capital types": (
        (GEMINI, MESSAGES),
        contents(tools=[{"functionDeclarations": [{"name": "f", "parameters": SCHEMA}]}]),
        turns(tools=[{"name": "f", "input_schema": SCHEMA}]),
    ),
    "a nested choice": (
        (CHAT, RESPONSES),
        *[{"tool_choice": {"type": "function", "function": {"name": "f"}}}] * 2,
    ),
    "one stop string": ((CHAT, MESSAGES), turns(stop="END"), turns(stop_sequences="END")),
    "text before results": ((MESSAGES, CHAT), IN_MESSAGES, turns(chat_calls(*CALLS), GO, *RESULTS)),
    "calls in two messages": (
        (MESSAGES, CHAT),
        IN_MESSAGES,
        turns(*map(chat_calls, CALLS), *RESULTS, GO),
    ),
    "a block before results": (
        (CHAT, MESSAGES),
        IN_CHAT,
        turns(USES, ("user", [*blocks("Go."), *ANSWERS])),
    ),
    "results in two turns": (
        (CHAT, GEMINI),
        IN_CHAT,
        contents(ASKED, ("user", [WRAPPED]), ("user", [WRAPPED, SAID])),
    ),
    "a bare result": (
        (CHAT, GEMINI),
        IN_CHAT,
        contents(ASKED, ("user", [response("x"), WRAPPED]), ("user", [SAID])),
    ),
    "late thinking": (
        (CHAT, MESSAGES),
        turns(chat_calls(*CALLS, thinking_blocks=[THINKING])),
        turns(("assistant", [*USES[1], THINKING])),
    ),
}


@pytest.mark.parametrize("name", HALF_DONE)
def test_a_translation_that_is_half_done_is_corrupted(name):
    apis, sent, received = HALF_DONE[name]
    (change,) = compared(sent, received, apis).changes
    assert (change.verdict, change.kind, bool(change.pointer)) == ("corrupted", "form broken", True)


def test_an_ending_that_was_left_in_the_other_apis_word_is_shown_as_sent():
    replies = message(*blocks("So"), stop="max_tokens"), completion("max_tokens", content="So")
    (change,) = compared(*replies, direction="response").changes
    assert (change.verdict, change.pointer) == ("corrupted", "/stop_reason")


def test_a_flaw_that_the_client_made_is_not_the_translators():
    sent = turns(USES, ("user", [*blocks("Go."), *ANSWERS]))
    assert compared(sent, turns(chat_calls(*CALLS), GO, *RESULTS)).verdict == "equivalent"
