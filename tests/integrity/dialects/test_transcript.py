"""What holds for the transcript of every API."""

import base64
import hashlib
import json
import lzma
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.endpoint import read_payload
from hopdiff.integrity.dialects.registry import (
    DIALECTS,
    ENDPOINTS_OF_FORMS,
    FORMS,
    MAIN_ENDPOINTS,
    find_endpoint,
)
from hopdiff.integrity.dialects.shape import Role, segments
from hopdiff.integrity.dialects.transcript import (
    Media,
    Setting,
    StopReason,
    Text,
    ToolCall,
    ToolResult,
)
from hopdiff.integrity.dialects.writing import OfferedTool, Prompt, ScriptedCall, ToolUse
from hopdiff.integrity.evidence.passages import passages
from hopdiff.integrity.jsontext.node import ABSENT, pointer
from hopdiff.integrity.jsontext.values import parse_if_json
from support.bodies import APIS, CASES, ask, encode, json_lines
from support.transcripts import parts_of, read, request_for, said_in

TOOL = OfferedTool("read", "Read a file.", {"type": "object"})
PROMPT = Prompt(
    ["Look.", ToolUse("read", {"path": "a.js"}, "if (x) continue;"), "It skips.", "Why?"],
    system="Be brief.",
    tools=[TOOL],
    schema={"type": "string"},
    settings={"max_tokens": 9, "top_p": 0.5},
)
ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(0, 3)
    | st.sampled_from(
        ["", "text", "tool", "tool_use", "tool_result", "image", "function_call", "reasoning"]
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                """type role content text messages input contents parts choices message output tools
            tool_calls function source candidates functionCall functionResponse usage
            toolUse toolResult document images response request prompt""".split()
            ),
            inner,
            max_size=4,
        )
    ),
)
SAID = {Role.PROSE, Role.DOCUMENT, Role.TOOL_CALL, Role.TOOL_RESULT}


@pytest.mark.parametrize("api", APIS)
def test_one_request_reads_the_same_in_every_api(api):
    transcript = read(api, request_for(PROMPT, api, "m"))
    assert [(speaker, type(part)) for speaker, part in transcript.parts()] == [
        ("system", Text),
        ("user", Text),
        ("assistant", ToolCall),
        ("user", ToolResult),
        ("assistant", Text),
        ("user", Text),
    ]
    (call,), (result,) = parts_of(transcript, ToolCall), parts_of(transcript, ToolResult)
    assert (call.name.text, parse_if_json(call.arguments.value)) == ("read", {"path": "a.js"})
    assert (result.call_id, [s.text for s in result.said()]) == (call.id, ["if (x) continue;"])
    assert [(t.name, t.description.text, t.schema.value) for t in transcript.tools] == [TOOL]
    assert transcript.settings.keys() == {"max_tokens", "top_p", "output_format"}
    assert transcript.settings[Setting.MAX_TOKENS].value == 9


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("is_capped", [False, True])
def test_one_reply_reads_the_same_in_every_api_streamed_or_not(api, is_capped):
    reply = ScriptedReply("On it.", (ScriptedCall("edit", {"n": "1"}),), "big", is_capped, 40)
    for body in (reply.body(api), b"".join(reply.events(api))):
        transcript = MAIN_ENDPOINTS[api].read(body, "response")
        (call,) = parts_of(transcript, ToolCall)
        assert (transcript.text, transcript.model) == ("On it.", "big")
        assert (transcript.usage.input_tokens, transcript.usage.output_tokens) == (40, 5)
        assert (call.name.text, parse_if_json(call.arguments.value)) == ("edit", {"n": "1"})
        assert transcript.hit_token_cap == transcript.was_stopped_early == is_capped
        assert {speaker for speaker, _ in transcript.parts()} == {"assistant"}


@pytest.mark.parametrize(
    ("api", "reply", "reason"),
    [
        ("openai-chat", {"choices": [{"finish_reason": "stop"}]}, "FINISHED"),
        ("openai-chat", {"choices": [{"finish_reason": "tool_calls"}]}, "TOOL_CALLS"),
        ("openai-chat", {"choices": [{"finish_reason": "MAX_TOKENS"}]}, "TOKEN_CAP"),
        ("openai-chat", {"choices": [{"finish_reason": "content_filter"}]}, "FILTERED"),
        ("openai-responses", {"incomplete_details": {"reason": "content_filter"}}, "FILTERED"),
        ("openai-responses", {"status": "failed"}, "OTHER"),
        ("anthropic-messages", {"stop_reason": "refusal"}, "FILTERED"),
        ("anthropic-messages", {"stop_reason": "model_context_window_exceeded"}, "TOKEN_CAP"),
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}, "FILTERED"),
    ],
)
def test_why_a_reply_stopped(api, reply, reason):
    transcript = read(api, reply, "response")
    assert list(transcript.stop_reasons.values()) == [StopReason[reason]]
    assert transcript.was_stopped_early == (reason in ("FILTERED", "TOKEN_CAP"))


@pytest.mark.parametrize("api", APIS)
def test_an_error_is_read(api):
    body = DIALECTS[api].writer.error(502, "code", "It broke.")
    assert read(api, body, "response").error.field("message").text == "It broke."


def unread(endpoint, value, direction):
    """The content strings that the API's shape knows of, and that its transcript lacks."""
    strings = {p.pointer: p.text for p in passages(endpoint.transcript(value, direction))}
    known = segments(value, endpoint.shape(direction), SAID)
    return [s for s in known if s.text and strings.get(pointer(s.path)) != s.text]


def sample_bodies():
    for path in sorted(CASES.glob("requests/*.json")):
        case = json.loads(path.read_bytes())
        yield path.stem, case["api"], encode(case["body"]), "request"
    for pair in json_lines("pairs.jsonl"):
        if pair["verdict"] != "unverified":
            yield pair["name"], pair["api"], pair["sent"].encode(), pair["direction"]


@pytest.mark.parametrize("sample", list(sample_bodies()), ids=lambda sample: sample[0])
def test_the_transcript_has_every_text_that_the_shape_knows_at_the_same_pointer(sample):
    _, api, body, direction = sample
    assert unread(MAIN_ENDPOINTS[api], read_payload(body, DIALECTS[api]).value, direction) == []


def test_recorded_conversations_lose_nothing_and_every_result_answers_a_call():
    folder = os.environ.get("HOPDIFF_CONVERSATIONS")
    if not folder:
        pytest.skip("HOPDIFF_CONVERSATIONS names no folder of .jsonl.xz conversations")
    lines = [
        line
        for path in Path(folder).glob("*.xz")
        for line in lzma.decompress(path.read_bytes()).splitlines()
    ]
    assert lines
    for line in lines:
        body = {"messages": json.loads(line)["messages"]}
        transcript = read("openai-chat", body)
        assert unread(MAIN_ENDPOINTS["openai-chat"], body, "request") == []
        assert len(transcript.turns) == len(body["messages"])
        calls = {call.id for call in parts_of(transcript, ToolCall)}
        assert {result.call_id for result in parts_of(transcript, ToolResult)} <= calls


@given(ANY_JSON, st.sampled_from(FORMS), st.sampled_from(["request", "response"]))
def test_any_json_is_read_and_each_pointer_leads_to_its_string(value, form, direction):
    for _, part in ENDPOINTS_OF_FORMS[form].transcript(value, direction).parts():
        for string in part.strings():
            found = value
            for step in string.path:
                found = found[step]
            assert found == string.text


def test_the_digest_of_media_is_that_of_its_bytes_however_they_are_spelled():
    content = b"\xfb\xff\xfe picture"
    standard, url_safe = (
        base64.b64encode(content).decode(),
        base64.urlsafe_b64encode(content).decode(),
    )
    sources = [standard, url_safe.rstrip("="), f"data:image/png;base64,{standard}"]
    assert {Media(ABSENT, source).digest for source in sources} == {
        hashlib.sha256(content).hexdigest()
    }
    url = "https://a.example/x.png"
    assert Media(ABSENT, url).digest == hashlib.sha256(url.encode()).hexdigest()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/embeddings", {"input": ["One.", "Two."], "model": "e"}),
        ("/v1/completions", {"prompt": "One.", "suffix": "Two."}),
        ("/v1/messages/batches", {"requests": [{"params": ask("One.", "Two.")}]}),
        ("/models/m:countTokens", {"generateContentRequest": ask("One.", "Two.", api="gemini")}),
    ],
)
def test_a_side_path_is_read_too(path, body):
    assert said_in(find_endpoint(path).read(encode(body), "request")) == ["One.", "Two."]


@pytest.mark.parametrize(
    ("traffic", "answered"),
    [
        ("a:read a a:edit a", "read edit"),
        ("a:read ? a:edit a", "edit"),
        ("a:read b:edit b a", "edit read"),
        ("a:read a:edit a a a", "read edit -"),
        ("a:read b", "-"),
    ],
)
def test_a_result_answers_the_nearest_call_before_it_with_its_id(traffic, answered):
    def message(step):
        id_, _, name = step.partition(":")
        if name:
            return {"role": "assistant", "tool_calls": [{"id": id_, "function": {"name": name}}]}
        return {"role": "user" if id_ == "?" else "tool", "tool_call_id": id_, "content": "x"}

    body = json.dumps({"messages": list(map(message, traffic.split()))}).encode()
    items = find_endpoint("/v1/chat/completions").read(body, "request").items()
    results = [item for item in items if isinstance(item.part, ToolResult)]
    assert [item.call.name.text if item.call else "-" for item in results] == answered.split()
