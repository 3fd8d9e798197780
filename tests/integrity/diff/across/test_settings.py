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
    compared,
    completion,
    contents,
    found,
    turns,
)

FORCED = {"type": "function", "function": {"name": "f"}}
SERIAL = {"type": "auto", "disable_parallel_tool_use": True}


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"max_tokens": 9}, {"max_completion_tokens": 9}),
        ({"temperature": 1}, {"temperature": 1.0}),
        ({"stop_sequences": ["END"]}, {"stop": "END"}),
        ({"tool_choice": {"type": "any"}}, {"tool_choice": "required"}),
        ({"tool_choice": {"type": "tool", "name": "f"}}, {"tool_choice": FORCED}),
        ({"tool_choice": SERIAL}, {"parallel_tool_calls": False}),
        ({"thinking": {"type": "enabled", "budget_tokens": 9}}, {"reasoning": {"max_tokens": 9}}),
        ({"output_config": {"effort": "low"}}, {"reasoning_effort": "low"}),
        ({"metadata": {"user_id": "u"}}, {"user": "u"}),
        ({"service_tier": "flex"}, {"service_tier": "flex"}),
    ],
)
def test_a_setting_is_kept_in_the_other_form_and_is_altered_if_it_is_lost_or_added(sent, received):
    assert found(turns(**sent), turns(**received)) == []
    for pair, settings in [
        ((turns(**sent), turns()), sent),
        ((turns(), turns(**received)), received),
    ]:
        (change,) = compared(*pair).changes
        assert (change.verdict, change.pointer.split("/")[1]) == ("altered", *settings)


def test_gemini_has_its_settings_in_objects_of_their_own():
    sent = turns(max_tokens=9, top_p=0.5, stop=["b", "a"], tool_choice=FORCED)
    calling = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["f"]}}
    config = {"maxOutputTokens": 9, "top_p": 0.5, "stopSequences": ["a", "b"]}
    received = contents(generationConfig=config, toolConfig=calling)
    assert found(sent, received, (CHAT, GEMINI)) == []
    config["maxOutputTokens"] = 8
    assert found(sent, received, (CHAT, GEMINI)) == ["altered: setting changed at /max_tokens"]


def test_a_setting_with_no_place_is_altered_wherever_it_stands():
    cached = blocks("Hi.")[0] | {"cache_control": {"type": "ephemeral"}}
    assert found(turns(("user", [cached])), turns(("user", "Hi."))) == [
        "altered: field dropped at /messages/0/content/0/cache_control"
    ]


@pytest.mark.parametrize("apis", [(CHAT, CHAT), (CHAT, MESSAGES)])
@pytest.mark.parametrize(
    ("default", "verdict"),
    [
        ({"n": 1}, "equivalent"),
        ({"stream": False}, "equivalent"),
        ({"frequency_penalty": 0}, "equivalent"),
        ({"store": False}, "altered"),
        ({"temperature": 1}, "altered"),
        ({"web_search_options": {}}, "altered"),
    ],
)
def test_a_default_may_be_dropped_only_if_every_server_agrees_on_it(default, verdict, apis):
    assert compared(turns(**default), turns(), apis).verdict == verdict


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
