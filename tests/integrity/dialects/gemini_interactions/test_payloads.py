import json

import pytest

from hopdiff.integrity import compare, scrub
from hopdiff.integrity.dialects.registry import DIALECTS, endpoint_of_history, find_endpoint, guess
from hopdiff.integrity.dialects.transcript import Usage
from support.bodies import encode
from support.stand_ins import restoring_rule
from support.transcripts import outline_of, read
from support.translations import MESSAGES, blocks, compared, tool_result, tool_use, turns

API = "gemini-interactions"
WRITER = DIALECTS[API].writer


def said(kind, text):
    return {"type": kind, "content": blocks(text)}


CALL = {"type": "function_call", "id": "c", "name": "read", "arguments": {}}
RESULT = {"type": "function_result", "call_id": "c", "name": "read"}


def test_every_kind_of_step():
    steps = [
        {"type": "user_input", "content": [*blocks("Hi."), {"type": "image", "data": "AAAA"}]},
        {"type": "thought", "signature": "s", "summary": blocks("Hm.")},
        {"type": "google_search_call", "id": "g", "arguments": {"queries": ["tides"]}},
        {"type": "google_search_result", "call_id": "g", "result": [{"search_suggestions": "x"}]},
        CALL | {"signature": "t"},
        RESULT | {"result": {"type": "text", "rows": 2}},
        said("model_output", "Two."),
        said("system_input", "In metres."),
        {"type": "novel", "value": "x"},
    ]
    assert outline_of(read(API, {"system_instruction": "Be brief.", "input": steps})) == [
        "system Text /system_instruction",
        "user Text /input/0/content/0/text",
        "user Media /input/0/content/1",
        "assistant Thinking /input/1",
        "assistant ToolCall /input/2",
        "assistant ToolResult /input/3",
        "assistant Thinking /input/4/signature",
        "assistant ToolCall /input/4",
        "user ToolResult /input/5",
        "assistant Text /input/6/content/0/text",
        "system Text /input/7/content/0/text",
        "user Other /input/8",
    ]


HI = "Hi Zephyrine, see `zephyrine.run()`."


@pytest.mark.parametrize(
    "body",
    [
        {"input": HI},
        {"input": blocks(HI)},
        {"input": blocks(HI)[0]},
        {"input": [said("system_input", HI)]},
        {"input": [{"role": "user", "content": HI}]},
        {"input": [CALL, RESULT | {"result": HI}]},
        {"input": [CALL, RESULT | {"result": blocks(HI)}]},
        {"input": [CALL, RESULT | {"result": {"type": "row", "note": HI}}]},
        {"system_instruction": HI},
        {"agent_config": {"fix_request": {"description": HI}}},
    ],
)
def test_prose_is_scrubbed_wherever_it_stands(body):
    scrubbed = scrub(json.dumps(body), [restoring_rule(tool_results=True)], api=API)
    assert "Zephyrine" not in scrubbed and "zephyrine.run()" in scrubbed


@pytest.mark.parametrize(
    "body",
    [
        lambda name: {"previous_interaction_id": name},
        lambda name: {"cached_content": name},
        lambda name: {"environment": name},
        lambda name: {"agent": name},
        lambda name: {"input": {"type": "image", "uri": name}},
        lambda name: {"tools": [{"type": "file_search", "file_search_store_names": [name]}]},
    ],
)
def test_a_changed_reference_is_corrupted(body):
    assert compared(body("a"), body("b"), (API, API)).verdict == "corrupted"


@pytest.mark.parametrize("other", [blocks("Hi."), [said("user_input", "Hi.")]])
@pytest.mark.parametrize("one", ["Hi.", blocks("Hi.")[0]])
def test_the_forms_of_one_input_are_equivalent(one, other):
    assert compared({"input": one}, {"input": other}, (API, API)).verdict == "equivalent"
    assert compared({"input": other}, {"input": "Ho."}, (API, API)).verdict == "corrupted"


@pytest.mark.parametrize(("flag", "verdict"), [(True, "equivalent"), (False, "corrupted")])
def test_a_translation_keeps_the_error_flag(flag, verdict):
    sent = turns(("assistant", [tool_use("c")]), ("user", [tool_result("c", "No.", is_error=True)]))
    received = {"input": [CALL, RESULT | {"result": "No.", "is_error": flag}]}
    assert compared(sent, received, (MESSAGES, API)).verdict == verdict


def test_a_block_of_another_api_is_refused():
    received = {"input": [{"type": "input_text", "text": "Hi."}]}
    assert compared(turns(("user", "Hi.")), received, (MESSAGES, API)).verdict == "corrupted"


def test_a_stored_reply_has_its_input_and_that_is_no_part_of_the_answer():
    usage = {"total_input_tokens": 10, "total_tool_use_tokens": 100, "total_cached_tokens": 4}
    usage |= {"total_output_tokens": 2, "total_thought_tokens": 30}
    steps = [said("user_input", "Hi."), said("model_output", "Hello.")]
    reply = read(API, {"status": "completed", "steps": steps, "usage": usage}, "response")
    assert (reply.text, reply.is_pending) == ("Hello.", False)
    assert reply.usage == Usage(
        input_tokens=110,
        output_tokens=32,
        prompt_tokens=10,
        cached_tokens=4,
        reasoning_tokens=30,
        path=("usage",),
    )


@pytest.mark.parametrize(
    ("body", "api"),
    [
        ({"input": "Hi.", "system_instruction": "Be brief."}, API),
        ({"input": [said("user_input", "Hi.")]}, API),
        ({"status": "completed", "steps": []}, API),
        ({"input": "Hi.", "model": "m"}, "openai-responses"),
        ({"contents": [], "system_instruction": {}}, "gemini"),
    ],
)
def test_a_saved_body_is_recognised(body, api):
    assert guess(encode(body)).apis == [api]


def test_a_body_that_lost_its_only_sign_is_still_this_apis():
    sent, received = {"input": "Hi.", "previous_interaction_id": "a"}, {"input": "Hi."}
    (change,) = compare(encode(sent), encode(received)).changes
    assert (change.verdict, change.kind) == ("corrupted", "reference dropped")


@pytest.mark.parametrize("root", ["/v1beta", "/v1beta1/projects/p/locations/global"])
def test_paths(root):
    endpoint = find_endpoint(f"{root}/interactions")
    assert endpoint.dialect.name == API
    assert endpoint_of_history(f"{root}/interactions/v1_a") is endpoint


def test_a_replay_has_the_earlier_turns_written_in():
    first, answer = said("user_input", "Hi."), said("model_output", "Hello.")
    request = {"input": blocks("So?"), "previous_interaction_id": "a", "background": True}
    assert WRITER.standing_alone(request, [({"input": "Hi."}, {"steps": [first, answer]})]) == {
        "input": [first, answer, said("user_input", "So?")]
    }


def test_a_replay_asks_the_same_agent_or_else_a_model():
    assert WRITER.with_settings({"agent": "a"}, "a", {}, False) == {"agent": "a"}
    assert WRITER.with_settings({"agent": "a"}, "m", {"max_tokens": 9}, False) == {
        "model": "m",
        "generation_config": {"max_output_tokens": 9},
    }
