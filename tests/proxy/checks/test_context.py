import pytest

from support.bodies import ALL_APIS
from support.counted import ANSWER, alerts_of, conversation, counted, events, prose
from support.flows import Rig
from support.translations import chat_call, chat_calls, chat_result, completion, turns

LOST = ["context.lost"]
OLLAMA = {"system_fingerprint": "fp_ollama"}
CHAT, RESPONSES, MESSAGES = "openai-chat", "openai-responses", "anthropic-messages"


@pytest.mark.parametrize("api", ALL_APIS)
def test_a_prompt_that_outgrows_the_window_is_named_on_its_first_turn(api):
    (alert,) = counted(Rig(), [prose(9_000)], 4_090, api)
    assert (alert.event, alert.fields["reported"], alert.fields["window"]) == (*LOST, 4_090, 4_096)
    assert 8_000 < alert.fields["at_least"] <= 9_000
    assert counted(Rig(), [prose(9_000)], 9_000, api) == ()


@pytest.mark.parametrize("api", ALL_APIS)
def test_a_count_that_stops_growing_is_named_long_before_the_words_alone_show_it(api):
    said = conversation(Rig(), 500, [1_000, 2_000, 3_000, 4_000, 3_990, 3_995], api=api)
    assert said == [[]] * 5 + [LOST]


def test_the_very_same_count_is_named_sooner():
    assert conversation(Rig(), 100, [600, 800, 800, 800]) == [[], [], [], LOST]


def test_a_plateau_that_is_no_usual_window_is_only_its_lower_bound():
    rig = Rig()
    conversation(rig, 500, [530, 1_060, 1_592, 1_592, 1_592])
    assert "seems to be at least 1,592 tokens" in rig.logged("context.lost")[0]["message"]


def test_it_is_logged_once_for_each_conversation():
    rig = Rig()
    for name in ("one", "one", "two"):
        counted(rig, [prose(9_000)], 4_090, name=name)
    assert [event["conversation"] for event in rig.logged("context.lost")] == ["one", "two"]


def test_a_count_that_shows_no_window_names_none_and_no_message():
    (alert,) = counted(Rig(), [prose(9_000), "And?"], 380)
    assert not alert.fields.keys() & {"window", "lost"}
    assert "did not see part of it" in alert.message


@pytest.mark.parametrize(
    ("system", "texts", "lost"),
    [
        (100, [3_000, 3_000, 1_000, 1_000], "see messages 2 to 4."),
        (0, [9_000], "see the start of message 1."),
        (9_000, [10, 10], "see messages 2 to 3, nor the start of its instructions."),
    ],
)
def test_ollamas_way_of_cutting_is_known(system, texts, lost):
    said = [prose(words, f"pier{at}") for at, words in enumerate(texts)]
    (alert,) = counted(Rig(), said, 4_090, system=prose(system), reply=OLLAMA)
    assert lost in alert.message and "OLLAMA_CONTEXT_LENGTH=16384" in alert.message


def test_a_question_after_long_instructions_is_not_in_the_lost_part():
    (alert,) = counted(Rig(), ["And?"], 4_090, system=prose(9_000), reply=OLLAMA)
    assert alert.fields["lost"]["last"] == "/messages/0/content"


def test_a_window_that_the_request_sets_is_raised_there():
    (alert,) = counted(
        Rig(), [prose(3_000)], 2_048, "ollama", request={"options": {"num_ctx": 2048}}
    )
    assert "options.num_ctx = 8192" in alert.message


def test_only_ollamas_own_api_reads_a_requests_window():
    ignored = {"options": {"num_ctx": 8192}}
    (alert,) = counted(Rig(), [prose(3_000)], 2_048, request=ignored, reply=OLLAMA)
    assert "OLLAMA_CONTEXT_LENGTH=8192" in alert.message


def test_the_advised_window_has_room_for_the_tools_schemas():
    schema = {"type": "object", "description": prose(6_000)}
    tools = [{"type": "function", "function": {"name": "gate", "parameters": schema}}]
    (alert,) = counted(Rig(), [prose(3_000)], 2_048, request={"tools": tools}, reply=OLLAMA)
    assert "OLLAMA_CONTEXT_LENGTH=16384" in alert.message


@pytest.mark.parametrize(
    ("line", "fewest", "most"),
    [
        ("I don't know, it's fine, we're here and they've gone. ", 13, 17),
        ("ありがとうございます。よろしくお願いいたします。これはテストではありません。", 8, 66),
        ("Ngiyakuthanda kakhulu ukuthi ngikwazi ukukhuluma nawe namhlanje ngokuqhubekayo ", 20, 37),
        ("0 0 0 0 ", 4, 8),
    ],
)
def test_what_real_tokenizers_count_raises_nothing(line, fewest, most):
    for tokens in (fewest, most):
        assert counted(Rig(), [line * 1_000], tokens * 1_000) == ()


def test_an_ollama_that_counts_only_what_is_new_has_lost_nothing():
    assert conversation(Rig(), 500, [3_000 // 2, 600, 600], api="ollama") == [[], [], []]


def test_raising_the_window_silences_it_and_explains_the_rise():
    assert conversation(Rig(), 3_000, [2_048, 2_048, 12_000]) == [LOST, LOST, []]


@pytest.mark.parametrize(
    ("api", "fields", "is_asked_for"),
    [
        (CHAT, {"transforms": ["middle-out"]}, True),
        (CHAT, {"transforms": []}, False),
        (CHAT, {"truncate_prompt_tokens": 4_096}, True),
        (RESPONSES, {"truncation": "auto"}, True),
        (RESPONSES, {"truncation": "disabled"}, False),
        (MESSAGES, {"context_management": {"edits": [{"type": "clear_tool_uses_1"}]}}, True),
        (MESSAGES, {"context_management": {"edits": [{"type": "clear_thinking_1"}]}}, False),
        ("ollama", {"truncate": True}, True),
    ],
)
def test_a_request_that_asks_to_be_shortened_gets_no_alert(api, fields, is_asked_for):
    said = events(counted(Rig(), [prose(9_000)], 4_090, api, request=fields))
    assert said == ([] if is_asked_for else LOST)


def used(tokens, output=10, **message):
    usage = {"prompt_tokens": tokens, "completion_tokens": output}
    return completion(usage=usage, **(message or {"content": ANSWER}))


def test_what_stands_before_a_summary_is_not_read():
    summary = [{"type": "compaction", "content": "They spoke of gates."}]
    body = turns(("user", prose(9_000)), ("assistant", summary), ("user", "And?"))
    reply = {"content": [{"type": "text", "text": ANSWER}], "usage": {"input_tokens": 90}}
    assert alerts_of(Rig(), body, reply | {"stop_reason": "end_turn"}, MESSAGES) == ()


@pytest.mark.parametrize(("more", "said"), [({"defer_loading": True}, []), ({}, LOST)])
def test_a_deferred_tool_is_not_counted(more, said):
    tool = {"name": "gate", "description": prose(3_000), "input_schema": {"type": "object"}} | more
    assert events(counted(Rig(), ["Hi"], 400, MESSAGES, request={"tools": [tool]})) == said


@pytest.mark.parametrize(
    "message",
    [{"reasoning_content": prose(3_000)}, {"content": f"<think>{prose(3_000)}</think>So."}],
)
def test_thinking_in_a_history_may_be_stripped(message):
    body = turns(("user", "Hi"), {"role": "assistant", **message}, ("user", "And?"))
    assert alerts_of(Rig(), body, used(40)) == ()


@pytest.mark.parametrize(
    ("then", "said"), [(("user", "And?"), []), (chat_result("b", "Ok."), LOST)]
)
def test_thinking_that_was_counted_may_go_only_when_the_user_speaks(then, said):
    rig, signed = Rig(), {"reasoning_details": [{"data": "c2ln"}]}
    first, second = chat_calls(chat_call("a"), **signed), chat_calls(chat_call("b", path="b"))
    history = [("user", prose(100)), first, chat_result("a", "Ok."), second, then]
    replies = [(1, used(150, 5_000, **first)), (3, used(5_200, **second)), (5, used(250))]
    tools = [{"type": "function", "function": {"name": "read"}}]
    found = [alerts_of(rig, turns(*history[:end], tools=tools), reply) for end, reply in replies]
    assert list(map(events, found)) == [[], [], said]


def test_a_client_that_trims_its_own_history_has_lost_nothing():
    rig, texts = Rig(), [prose(3_000, f"pier{turn}") for turn in range(4)]
    said = [counted(rig, texts[max(end - 2, 0) : end], 4_500 * min(end, 2)) for end in range(1, 5)]
    assert said == [()] * 4


@pytest.mark.parametrize("tokens", [0, 1, 10])
def test_a_placeholder_is_no_count(tokens):
    assert counted(Rig(), [prose(9_000)], tokens) == ()


def test_a_cached_part_that_is_counted_apart_is_not_lost():
    usage = {"prompt_tokens": 40, "prompt_tokens_details": {"cached_tokens": 9_000}}
    assert counted(Rig(), [prose(9_000)], 0, reply={"usage": usage}) == ()


def test_a_part_that_was_written_to_the_cache_and_counted_apart_is_not_lost():
    usage = {"prompt_tokens": 40, "cache_creation_input_tokens": 9_000}
    assert counted(Rig(), [prose(9_000)], 0, reply={"usage": usage}) == ()
