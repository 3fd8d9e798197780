import pytest

from hopdiff.integrity.dialects.transcript import Thinking, ToolResult
from support.transcripts import outline_of, parts_of, read, said_in

API = "openai-chat"


def test_every_kind_of_part():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    signed = {"google": {"thought_signature": "c2ln"}}
    call = {"id": "c1", "custom": {"name": "patch", "input": "*** Begin"}, "extra_content": signed}
    body = {
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "name": "ann", "content": [image, {"type": "new"}]},
            {
                "role": "assistant",
                "tool_calls": [call],
                "content": "So.",
                "reasoning_content": "Hm.",
            },
            {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": "Done."}]},
            {
                "role": "assistant",
                "refusal": "No.",
                "function_call": {"name": "f", "arguments": "{}"},
            },
            {"role": "function", "name": "f", "content": "1"},
        ],
        "prediction": {"content": "x = 1"},
    }
    transcript = read(API, body)
    assert outline_of(transcript) == [
        "user Document /prediction/content",
        "system Text /messages/0/content",
        "user Media /messages/1/content/0",
        "user Other /messages/1/content/1",
        "user Aside /messages/1/name",
        "assistant Thinking /messages/2/reasoning_content",
        "assistant Text /messages/2/content",
        "assistant Thinking /messages/2/tool_calls/0/extra_content/google/thought_signature",
        "assistant ToolCall /messages/2/tool_calls/0",
        "user ToolResult /messages/3",
        "assistant Text /messages/4/refusal",
        "assistant ToolCall /messages/4/function_call",
        "user ToolResult /messages/5",
    ]
    assert said_in(transcript) == [
        "x = 1",
        "Be brief.",
        "ann",
        "So.",
        "*** Begin",
        "Done.",
        "No.",
        "{}",
        "1",
    ]
    assert [(t.text, t.signature) for t in parts_of(transcript, Thinking)] == [
        ("Hm.", ""),
        ("", "c2ln"),
    ]
    assert [(r.call_id, r.name.text) for r in parts_of(transcript, ToolResult)] == [
        ("c1", ""),
        ("", "f"),
    ]


def test_a_gateways_thinking_blocks():
    message = {"thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]}
    (thinking,) = parts_of(read(API, {"choices": [{"message": message}]}, "response"), Thinking)
    assert (thinking.text, thinking.signature) == ("Hm.", "s")


def test_each_choice_is_a_turn_with_its_own_ending():
    choices = [
        {"text": "a", "finish_reason": "stop"},
        {"message": {"content": "b"}, "finish_reason": "length"},
    ]
    transcript = read(API, {"choices": choices}, "response")
    assert (len(transcript.turns), transcript.text, transcript.hit_token_cap) == (2, "ab", True)


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"prompt_tokens": 7, "cache_read_input_tokens": 5, "completion_tokens": 0}, (7, 0)),
        ({"input_tokens": 7, "output_tokens": 2}, (7, 2)),
        ({"prompt_tokens": -1, "completion_tokens": 2**40}, (None, None)),
        ({"prompt_tokens": "7", "completion_tokens": True}, (None, None)),
    ],
)
def test_usage_counts_cached_input_once_and_nonsense_never(usage, counts):
    found = read(API, {"usage": usage}, "response").usage
    assert (found.input_tokens, found.output_tokens, found.cached_tokens)[: len(counts)] == counts
