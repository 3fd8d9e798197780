from hopdiff.integrity.dialects.transcript import Thinking, ToolResult, Usage
from support.transcripts import outline_of, parts_of, read, said_in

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
        input_tokens=321, prompt_tokens=321, cached_tokens=20, path=("usage",)
    )
