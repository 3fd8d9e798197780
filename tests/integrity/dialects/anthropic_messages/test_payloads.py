import pytest

from hopdiff.integrity.dialects.transcript import Thinking, ToolResult, Usage
from support.transcripts import outline_of, parts_of, read, said_in
from support.translations import chat_call, compared, found, message, tool_use, turns

API = "anthropic-messages"
IMAGE = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def test_every_kind_of_block():
    asked = [
        {"type": "document", "title": "Notes", "source": {"type": "text", "data": "Plain."}},
        {"type": "document", "source": {"type": "content", "content": [text("Cut up."), IMAGE]}},
        {"type": "search_result", "source": "https://a.example", "content": [text("Found.")]},
    ]
    answered = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "redacted_thinking", "data": "e"},
        text("So.", citations=[{"cited_text": "Plain."}]),
        {"type": "tool_use", "id": "t1", "name": "read", "input": {"type": "file"}},
    ]
    result = {
        "type": "tool_result",
        "tool_use_id": "t1",
        "is_error": True,
        "content": [text("No."), IMAGE],
    }
    turns = [("user", asked), ("assistant", answered), ("user", [result]), ("system", "Note.")]
    messages = [{"role": role, "content": content} for role, content in turns]
    transcript = read(API, {"messages": messages, "system": [text("Be brief.")]})
    assert outline_of(transcript) == [
        "system Text /system/0/text",
        "user Aside /messages/0/content/0/title",
        "user Document /messages/0/content/0/source/data",
        "user Document /messages/0/content/1/source/content/0/text",
        "user Media /messages/0/content/1/source/content/1/source",
        "user Aside /messages/0/content/2/source",
        "user Document /messages/0/content/2/content/0/text",
        "assistant Thinking /messages/1/content/0",
        "assistant Thinking /messages/1/content/1",
        "assistant Text /messages/1/content/2/text",
        "assistant Citation /messages/1/content/2/citations/0",
        "assistant ToolCall /messages/1/content/3",
        "user ToolResult /messages/2/content/0",
        "system Text /messages/3/content",
    ]
    assert [(t.text, t.signature) for t in parts_of(transcript, Thinking)] == [
        ("Hm.", "s"),
        ("", "e"),
    ]
    (result,) = parts_of(transcript, ToolResult)
    assert (result.call_id, result.is_error, result.content[1].source) == ("t1", True, "AAAA")
    assert said_in(transcript)[-4:] == ["So.", "file", "No.", "Note."]


def test_cached_input_is_counted_apart_and_added():
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    assert read(API, {"usage": usage}, "response").usage == Usage(
        input_tokens=321,
        prompt_tokens=321,
        cached_tokens=20,
        cache_write_tokens=300,
        path=("usage",),
    )


def one_pass(kind, read, written, cached=0):
    counts = {"input_tokens": read, "output_tokens": written, "cache_read_input_tokens": cached}
    return {"type": kind, **counts}


@pytest.mark.parametrize(
    ("passes", "billed", "prompt"),
    [
        ([one_pass("compaction", 100, 50, 9000), one_pass("message", 70, 5)], (9170, 55), 70),
        ([one_pass("message", 70, 5, 2), one_pass("advisor_message", 200, 9)], (272, 14), 72),
        ([one_pass("message", 60, 1), one_pass("fallback_message", 70, 5)], (130, 6), 70),
        ([one_pass("compaction", 100, 50)], (100, 50), None),
        ([], (70, 5), 70),
    ],
)
def test_every_pass_is_billed_and_the_last_that_answers_has_the_prompt(passes, billed, prompt):
    details = {"output_tokens_details": {"thinking_tokens": 3}}
    given = {"input_tokens": 70, "output_tokens": 5, "iterations": passes, **details}
    usage = read(API, {"usage": given}, "response").usage
    assert (usage.input_tokens, usage.output_tokens) == billed
    assert (usage.prompt_tokens, usage.reasoning_tokens) == (prompt, 3)


def naming(stored):
    file = {"type": "document", "source": {"type": "file", "file_id": stored}}
    return {
        "thread": {"thread": {"type": "continue", "previous_message_id": stored}},
        "container": {"container": stored},
        "container's id": {"container": {"id": stored}},
        "skill": {"container": {"skills": [{"type": "custom", "skill_id": stored}]}},
        "skill's version": {"container": {"skills": [{"skill_id": "s", "version": stored}]}},
        "resumption": {"resumption": {"type": "enabled", "token": stored}},
        "file": turns(("user", [file])),
    }


@pytest.mark.parametrize("kind", naming(""))
def test_a_reference_that_is_changed_or_lost_is_corrupted(kind):
    plain = turns(("user", "Hi."))
    sent = plain | naming("one")[kind]
    for received in (plain | naming("two")[kind], plain):
        assert compared(sent, received, (API, API)).verdict == "corrupted"


@pytest.mark.parametrize("kind", ["thread", "container", "container's id", "skill"])
def test_a_translation_may_not_lose_what_the_model_would_have_read(kind):
    plain = turns(("user", "Hi."))
    assert compared(plain | naming("one")[kind], plain).verdict == "corrupted"


@pytest.mark.parametrize(
    ("ending", "became", "verdict"),
    [
        ("server_timeout", "length", "equivalent"),
        ("server_timeout", "stop", "corrupted"),
        ("schema_enforcement_failed", "stop", "corrupted"),
        ("compaction", "stop", "altered"),
    ],
)
def test_a_reply_that_is_not_whole_may_not_be_shown_as_finished(ending, became, verdict):
    received = {"choices": [{"message": {"content": "Hi."}, "finish_reason": became}]}
    sent = message(text("Hi."), stop=ending)
    assert compared(sent, received, direction="response").verdict == verdict


def test_a_translation_needs_no_fallback_mark_and_no_direct_caller():
    mark = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    sent = message(mark, tool_use("c") | {"caller": {"type": "direct"}}, stop="tool_use")
    choice = {"message": {"tool_calls": [chat_call("c")]}, "finish_reason": "tool_calls"}
    assert found(sent, {"choices": [choice]}, direction="response") == []
