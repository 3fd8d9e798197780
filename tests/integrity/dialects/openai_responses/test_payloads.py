import json

import pytest

from hopdiff.integrity.dialects.transcript import ToolCall
from support.transcripts import outline_of, parts_of, read, said_in
from support.translations import CHAT, found

API = "openai-responses"


def test_every_kind_of_item():
    printed = [{"stdout": "out", "stderr": "err", "outcome": {"type": "exit"}}]
    body = {
        "input": [
            {"type": "additional_tools", "tools": [{"type": "custom", "name": "patch"}]},
            {"role": "user", "content": [{"type": "input_image", "file_id": "f1"}]},
            {"type": "reasoning", "summary": [{"text": "Hm."}], "encrypted_content": "e"},
            {
                "type": "shell_call",
                "call_id": "c1",
                "status": "done",
                "action": {"commands": ["ls"]},
            },
            {"type": "shell_call_output", "call_id": "c1", "output": printed},
            {"type": "mcp_call", "id": "m1", "name": "f", "arguments": "{}", "output": "found"},
            {"type": "mcp_approval_response", "reason": "Fine."},
            {"type": "compaction", "encrypted_content": "e"},
        ],
        "instructions": [{"role": "user", "content": "Be brief."}],
        "prompt": {"id": "p", "variables": {"city": "Rome"}},
    }
    transcript = read(API, body)
    assert outline_of(transcript) == [
        "system Document /prompt/variables/city",
        "system Text /instructions/0/content",
        "user Media /input/1/content/0",
        "assistant Thinking /input/2/summary/0",
        "assistant Thinking /input/2/encrypted_content",
        "assistant ToolCall /input/3",
        "user ToolResult /input/4",
        "assistant ToolCall /input/5",
        "assistant Document /input/5/output",
        "user Text /input/6/reason",
        "user Compaction /input/7",
    ]
    assert said_in(transcript) == ["Rome", "Be brief.", "ls", "out", "err", "{}", "found", "Fine."]
    assert [call.id for call in parts_of(transcript, ToolCall)] == ["c1", "m1"]
    assert [tool.name for tool in transcript.tools] == ["patch"]


def test_bare_strings():
    transcript = read(API, {"input": "Hi.", "instructions": "Be brief."})
    assert outline_of(transcript) == ["system Text /instructions", "user Text /input"]


@pytest.mark.parametrize("conversation", ["conv_1", {"id": "conv_1"}])
def test_history_that_the_server_keeps(conversation):
    transcript = read(API, {"previous_response_id": "resp_1", "conversation": conversation})
    assert (transcript.previous_reply, transcript.stored_conversation) == ("resp_1", "conv_1")


def test_a_replys_echo_of_the_instructions_is_not_something_that_it_said():
    transcript = read(API, {"id": "resp_2", "instructions": "Be brief.", "output": []}, "response")
    assert (transcript.reply_id, said_in(transcript)) == ("resp_2", [])


def test_what_the_server_ran_is_the_assistants_and_answers_its_call():
    output = [
        {"type": "program", "call_id": "p", "code": "run()", "fingerprint": "f"},
        {"type": "program_output", "call_id": "p", "result": "42"},
        {"type": "tool_search_call", "id": "s1", "call_id": None, "arguments": {"goal": "tides"}},
        {"type": "tool_search_output", "call_id": None, "execution": "server", "tools": [{}]},
        {"type": "code_interpreter_call", "code": "1", "outputs": [{"logs": "one"}]},
        {"type": "mcp_approval_request", "name": "find", "arguments": "{}"},
    ]
    items = list(read(API, {"output": output}, "response").items())
    assert {item.speaker for item in items} == {"assistant"}
    assert [(type(i.part).__name__, i.call and i.call.node.path[1]) for i in items] == [
        ("ToolCall", None),
        ("ToolResult", 0),
        ("ToolCall", None),
        ("ToolResult", 2),
        ("ToolCall", None),
        ("Document", None),
        ("ToolCall", None),
    ]


@pytest.mark.parametrize(("written", "total"), [(50, 150), (20, 150), (50, None)])
def test_output_tokens_include_reasoning_however_the_server_counts(written, total):
    counts = {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 25},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": 30},
        "total_tokens": total,
    }
    usage = read(API, {"output": [], "usage": counts}, "response").usage
    assert (usage.input_tokens, usage.prompt_tokens, usage.output_tokens) == (100, 100, 50)
    assert (usage.cached_tokens, usage.cache_write_tokens, usage.reasoning_tokens) == (60, 25, 30)


@pytest.mark.parametrize(
    "body",
    [
        {"previous_response_id": "kept"},
        {"conversation": {"id": "kept"}},
        {"prompt": {"id": "kept"}},
        {"prompt": {"id": "p", "version": "kept"}},
        {"input": [{"type": "item_reference", "id": "kept"}]},
        {"input": [{"id": "kept"}]},
        {"input": [{"type": "reasoning", "id": "kept", "summary": []}]},
        {"input": [{"type": "image_generation_call", "id": "kept"}]},
        {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "kept"}]}]},
        {"tools": [{"type": "file_search", "vector_store_ids": ["kept"]}]},
        {"tools": [{"type": "code_interpreter", "container": "kept"}]},
        {"tools": [{"type": "code_interpreter", "container": {"file_ids": ["kept"]}}]},
        {"tools": [{"type": "shell", "environment": {"container_id": "kept"}}]},
        {"tools": [{"type": "shell", "environment": {"skills": [{"version": "kept"}]}}]},
        {"tools": [{"type": "image_generation", "input_image_mask": {"file_id": "kept"}}]},
        {"tools": [{"type": "mcp", "connector_id": "kept"}]},
    ],
    ids=json.dumps,
)
def test_a_changed_reference_is_corrupted(body):
    changes = found(body, json.loads(json.dumps(body).replace("kept", "other")), (API, API))
    assert {change.partition(":")[0] for change in changes} == {"corrupted"}


@pytest.mark.parametrize("conversation", ["conv_1", {"id": "conv_1"}])
def test_a_translation_that_loses_the_conversation_is_corrupted(conversation):
    said = [{"role": "user", "content": "Hi."}]
    (change,) = found(
        {"input": said, "conversation": conversation}, {"messages": said}, (API, CHAT)
    )
    assert change.startswith("corrupted: stored context dropped at /conversation")


def test_a_conversation_has_two_spellings():
    assert found({"conversation": "c"}, {"conversation": {"id": "c"}}, (API, API)) == []


CALL = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "c", "output": "{}"}
ANSWER = {"role": "assistant", "content": [{"type": "output_text", "text": "Hm."}]}


@pytest.mark.parametrize(
    ("items", "verdict"),
    [
        ([ANSWER, CALL, RESULT], None),
        ([ANSWER | {"content": [{"type": "input_text", "text": "Hm."}]}, CALL, RESULT], "altered"),
        ([ANSWER | {"content": [{"type": "text", "text": "Hm."}]}, CALL, RESULT], "altered"),
        ([ANSWER, CALL | {"id": "call_1"}, RESULT], "altered"),
        ([ANSWER, CALL | {"call_id": "c" * 65}, RESULT | {"call_id": "c" * 65}], "altered"),
        ([ANSWER, CALL | {"arguments": None}, RESULT], "corrupted"),
        ([{"type": "reasoning"}, ANSWER, CALL, RESULT], "corrupted"),
    ],
)
def test_a_translation_that_the_api_refuses_is_not_equivalent(items, verdict):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    messages = [
        {"role": "assistant", "content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "{}"},
    ]
    changes = found({"messages": messages}, {"input": items}, (CHAT, API))
    assert [c.partition(" at ")[0] for c in changes] == [f"{verdict}: form broken"] * bool(verdict)


@pytest.mark.parametrize("reason", ["max_messages", "reasoning_deadline_exceeded", "steered"])
def test_endings_that_leave_the_answer_unfinished(reason):
    body = {"status": "incomplete", "incomplete_details": {"reason": reason}, "output": []}
    assert read(API, body, "response").was_stopped_early


@pytest.mark.parametrize("status", ["queued", "in_progress", "completed", "cancelled"])
def test_a_background_reply_has_no_ending_while_it_is_pending(status):
    reply = read(API, {"status": status, "output": []}, "response")
    assert reply.is_pending == (not reply.stop_reasons) == (status in ("queued", "in_progress"))


def test_thinking_that_is_both_summary_and_content_is_read_once():
    item = {"type": "reasoning", "summary": [{"text": "Hm."}], "content": [{"text": "Hm."}]}
    transcript = read(API, {"output": [item]}, "response")
    assert outline_of(transcript) == ["assistant Thinking /output/0/content/0"]
