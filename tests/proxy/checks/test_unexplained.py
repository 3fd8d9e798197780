import pytest

from support.bodies import ALL_APIS
from support.counted import alerts_of, conversation, counted, events, prose
from support.flows import Rig
from support.translations import chat_image, completion, turns

MORE = ["tokens.unexplained"]
CHAT, RESPONSES, MESSAGES = "openai-chat", "openai-responses", "anthropic-messages"


@pytest.mark.parametrize("api", ALL_APIS)
def test_a_short_request_explains_no_long_prompt(api):
    (alert,) = counted(Rig(), ["Which pier?"], 1_500, api)
    assert (alert.event, alert.fields["reported"]) == (*MORE, 1_500)
    assert counted(Rig(), ["Which pier?"], alert.fields["at_most"], api) == ()


@pytest.mark.parametrize("api", ALL_APIS)
def test_a_step_in_a_long_conversation_is_named_and_may_go_again(api):
    rig, counts = Rig(), [20_000, 20_130, 22_260, 22_390, 20_520]
    said = conversation(rig, 100, counts, api=api, system=prose(18_000))
    assert said == [[], [], MORE, [], []]


def test_it_is_logged_once_for_each_route_and_model():
    rig = Rig()
    for name, model in [("a", "m"), ("b", "m"), ("c", "other")]:
        counted(rig, ["Which pier?"], 1_500, request={"model": model}, name=name)
    assert [event["model"] for event in rig.logged("tokens.unexplained")] == ["m", "other"]


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        (CHAT, turns(("user", [chat_image()]))),
        (
            CHAT,
            turns(("user", "Hi"), {"role": "assistant", "reasoning_details": [{"data": "c2ln"}]}),
        ),
        (CHAT, {"web_search_options": {}}),
        (CHAT, {"model": "m:online"}),
        (RESPONSES, {"previous_response_id": "resp_1"}),
        (RESPONSES, {"prompt": {"id": "pmpt_1"}}),
        (RESPONSES, {"tools": [{"type": "web_search"}]}),
        (RESPONSES, {"input": [{"type": "reasoning", "id": "rs_1", "summary": []}]}),
        (RESPONSES, {"reasoning": {"mode": "pro"}}),
        (MESSAGES, {"mcp_servers": [{"name": "tides"}]}),
        ("gemini", {"cachedContent": "cachedContents/1"}),
        ("ollama", turns({"role": "user", "content": "Hi", "images": ["AAAA"]})),
    ],
)
def test_nothing_is_claimed_where_the_model_reads_what_is_out_of_sight(api, fields):
    assert counted(Rig(), ["Which pier?"], 9_000, api, request=fields) == ()


@pytest.mark.parametrize(
    "sign",
    [
        {"executed_tools": [{"type": "search", "arguments": "{}"}]},
        {"annotations": [{"url_citation": {"url": "https://example.com"}}]},
    ],
)
def test_a_server_that_ran_tools_may_add_up_its_passes_and_then_not(sign):
    rig, answer = Rig(), "The second pier, by the harbour office."
    reply = completion(content=answer, usage={"prompt_tokens": 9_000}, **sign)
    assert alerts_of(rig, turns(("user", "Which pier?")), reply) == ()
    later = turns(("user", "Which pier?"), ("assistant", answer), ("user", "Thanks."))
    assert alerts_of(rig, later, completion(content="Yes.", usage={"prompt_tokens": 60})) == ()


@pytest.mark.parametrize(
    ("text", "tokens_a_character"),
    [("0123456789", 1), ("潮汐表", 3), ("Прилив ", 1.7), ("QUJD+/x9", 0.85), ("🍵", 4)],
)
def test_the_costliest_tokenizer_is_allowed_for(text, tokens_a_character):
    tokens = int(2_000 * len(text) * tokens_a_character)
    assert events(counted(Rig(), [text * 2_000], tokens)) == []
