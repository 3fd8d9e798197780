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


def reply(**message):
    return read(API, {"choices": [{"message": message}]}, "response")


def usage(prompt, completion, total, **more):
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total} | more


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            {"x_groq": {"usage": usage(50, 7, 57)}},
            {"input_tokens": 50, "prompt_tokens": 50, "output_tokens": 7},
        ),
        (
            {"usage": usage(50, 7, 57, completion_tokens_details={"reasoning_tokens": 4})},
            {"output_tokens": 7, "reasoning_tokens": 4},
        ),
        (
            {"usage": usage(50, 7, 87, completion_tokens_details={"reasoning_tokens": 30})},
            {"input_tokens": 50, "output_tokens": 37, "reasoning_tokens": 30},
        ),
        (
            {"usage": usage(5, 7, 312, prompt_tokens_details={"audio_tokens": 300})},
            {"input_tokens": 305, "prompt_tokens": 5, "output_tokens": 7},
        ),
        (
            {"usage": usage(5, 7, 912, cache_read_input_tokens=800, cache_creation_tokens=100)},
            {"prompt_tokens": 905, "cached_tokens": 800, "cache_write_tokens": 100},
        ),
        (
            {"usage": usage(50, 7, 57, prompt_cache_hit_tokens=32)},
            {"prompt_tokens": 50, "cached_tokens": 32},
        ),
    ],
)
def test_usage_is_read_from_each_servers_own_fields(body, expected):
    found = read(API, body, "response").usage
    assert {name: getattr(found, name) for name in expected} == expected


def test_an_answer_in_both_text_and_message_is_read_once():
    choice = {"text": "Low tide.", "message": {"content": "Low tide."}}
    assert read(API, {"choices": [choice]}, "response").text == "Low tide."


@pytest.mark.parametrize(
    ("plain", "expected"), [("One.\n\nTwo.", ["One.", "Two."]), ("Six.", ["Six.", "One.", "Two."])]
)
def test_thinking_in_two_fields_is_read_once_unless_they_differ(plain, expected):
    details = [{"type": "reasoning.text", "text": text} for text in ("One.", "Two.")]
    thoughts = parts_of(reply(reasoning=plain, reasoning_details=details), Thinking)
    assert [thought.text for thought in thoughts] == expected


def test_fields_that_are_written_out_empty_are_no_parts():
    empty = {"function_call": {"name": "", "arguments": ""}, "audio": {"id": "", "expires_at": 0}}
    assert outline_of(reply(content="Hi.", **empty)) == [
        "assistant Text /choices/0/message/content"
    ]


def test_a_thinking_block_in_the_content_is_thinking():
    block = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    transcript = reply(content=[block, {"type": "text", "text": "So."}])
    assert (parts_of(transcript, Thinking)[0].text, transcript.text) == ("Hm.", "So.")


def test_an_error_inside_a_choice_is_the_replys():
    body = {"choices": [{"finish_reason": "error", "error": {"message": "Busy."}}]}
    assert read(API, body, "response").error.field("message").text == "Busy."
