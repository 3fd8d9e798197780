import pytest

from hopdiff.integrity.dialects.transcript import ToolCall
from support.transcripts import outline_of, parts_of, read, said_in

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
        "user Other /input/7/encrypted_content",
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
