import json
import re

import pytest

from hopdiff.integrity.dialects.transcript import ToolResult, Usage
from support.transcripts import outline_of, parts_of, read, said_in
from support.translations import MESSAGES, compared, contents, tool_result, tool_use, turns

API = "gemini"
BODY = {
    "contents": [
        {"parts": [{"inlineData": {"data": "AAAA"}}, {"fileData": {"fileUri": "gs://a/b"}}]},
        {
            "role": "model",
            "parts": [
                {"text": "Hm.", "thought": True},
                {"functionCall": {"name": "read", "args": {"path": "a"}}, "thoughtSignature": "s"},
                {"executableCode": {"code": "1/0"}},
                {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "Boom."}},
            ],
        },
        {"parts": [{"functionResponse": {"name": "read", "response": {"output": "x"}}}]},
    ],
    "systemInstruction": {"role": "user", "parts": [{"text": "Be brief."}]},
    "tools": [{"functionDeclarations": [{"name": "read"}]}, {"googleSearch": {}}],
    "generationConfig": {"maxOutputTokens": 9, "stopSequences": ["x"]},
}


def test_every_kind_of_part():
    transcript = read(API, BODY)
    assert outline_of(transcript) == [
        "system Text /systemInstruction/parts/0/text",
        "user Media /contents/0/parts/0/inlineData",
        "user Media /contents/0/parts/1/fileData",
        "assistant Thinking /contents/1/parts/0",
        "assistant Thinking /contents/1/parts/1/thoughtSignature",
        "assistant ToolCall /contents/1/parts/1/functionCall",
        "assistant ToolCall /contents/1/parts/2/executableCode",
        "assistant ToolResult /contents/1/parts/3/codeExecutionResult",
        "user ToolResult /contents/2/parts/0/functionResponse",
    ]
    assert said_in(transcript) == ["Be brief.", "a", "1/0", "Boom.", "x"]
    assert [(r.name.text, r.is_error) for r in parts_of(transcript, ToolResult)] == [
        ("", True),
        ("read", False),
    ]
    assert [tool.name for tool in transcript.tools] == ["read", "googleSearch"]


def test_snake_case_reads_the_same_and_keeps_its_own_pointers():
    def snake(text):
        return re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda capital: f"_{capital[0].lower()}", text)

    camel, snaked = read(API, BODY), read(API, json.loads(snake(json.dumps(BODY))))
    assert [line.split()[2] for line in outline_of(snaked)] == [
        snake(line.split()[2]) for line in outline_of(camel)
    ]
    assert snaked.settings.keys() == camel.settings.keys() == {"max_tokens", "stop"}


def test_thinking_counts_as_output_and_is_no_part_of_the_answer():
    parts = [{"text": "Hm.", "thought": True}, {"text": "Yes."}]
    usage = {"promptTokenCount": 1, "candidatesTokenCount": 2, "thoughtsTokenCount": 30}
    usage |= {"toolUsePromptTokenCount": 400, "cachedContentTokenCount": 1}
    reply = {
        "candidates": [{"content": {"parts": parts}}],
        "usageMetadata": usage,
        "responseId": "r",
    }
    transcript = read(API, reply, "response")
    assert (transcript.text, transcript.reply_id) == ("Yes.", "r")
    assert transcript.usage == Usage(
        input_tokens=401,
        output_tokens=32,
        prompt_tokens=1,
        cached_tokens=1,
        reasoning_tokens=30,
        path=("usageMetadata",),
    )


@pytest.mark.parametrize(
    ("ending", "meant"),
    [
        (1, "FINISHED"),
        (2, "TOKEN_CAP"),
        (3, "FILTERED"),
        (8, "FILTERED"),
        (9, "OTHER"),
        ("CONTINUATION", "TOKEN_CAP"),
        ("MODEL_ARMOR", "FILTERED"),
    ],
)
def test_endings(ending, meant):
    reasons = read(API, {"candidates": [{"finishReason": ending}]}, "response").stop_reasons
    assert [reason.name for reason in reasons.values()] == [meant]


def test_other_enums_may_be_numbers():
    def body(object_, string, any_, failed):
        schema = {"type": object_, "properties": {"a": {"type": string}}}
        return contents(
            ("model", [{"codeExecutionResult": {"outcome": failed}}]),
            tools=[{"functionDeclarations": [{"name": "f", "parameters": schema}]}],
            toolConfig={"functionCallingConfig": {"mode": any_}},
        )

    numbered, named = body(6, 1, 2, 2), body("OBJECT", "STRING", "ANY", "OUTCOME_FAILED")
    assert compared(numbered, named, (API, API)).verdict == "equivalent"
    assert compared(numbered, body(6, 2, 2, 2), (API, API)).verdict == "corrupted"
    transcript = read(API, numbered)
    assert transcript.tools[0].schema == read(API, named).tools[0].schema
    assert transcript.settings["tool_choice"].value == "required"
    assert parts_of(transcript, ToolResult)[0].is_error
    assert read(API, {"promptFeedback": {"blockReason": 1}}, "response").was_stopped_early


@pytest.mark.parametrize("name", ["cachedContent", "continuation_token"])
def test_a_changed_reference_is_corrupted(name):
    assert compared(contents(**{name: "a"}), contents(**{name: "b"}), (API, API)).verdict == (
        "corrupted"
    )


def translated(schema, key="parameters", name="f", **more):
    tool = {"name": name, "input_schema": schema}
    tools = [{"functionDeclarations": [{"name": name, key: schema}]}]
    received = contents(("user", [{"text": "Hi."}]), tools=tools, **more)
    return compared(turns(("user", "Hi."), tools=[tool], **more), received, (MESSAGES, API)).verdict


@pytest.mark.parametrize(
    ("inner", "verdict"),
    [
        ({"type": "object", "properties": {"const": {"type": "string"}}}, "equivalent"),
        ({"type": "object", "additionalProperties": False}, "altered"),
        ({"$schema": "https://json-schema.org/draft/2020-12/schema"}, "corrupted"),
        ({"anyOf": [{"const": "a"}]}, "corrupted"),
        ({"type": "array", "items": {"exclusiveMinimum": 0}}, "corrupted"),
        ({"type": "array"}, "corrupted"),
        ({"type": ["string", "null"]}, "corrupted"),
        ({"enum": [1, 2]}, "corrupted"),
        ({"type": "object", "required": ["b"]}, "corrupted"),
        (True, "corrupted"),
    ],
)
def test_a_schema_that_gemini_refuses_in_its_older_field(inner, verdict):
    schema = {"type": "object", "properties": {"a": inner}}
    assert translated(schema) == verdict
    assert translated(schema, "parametersJsonSchema") == "equivalent"


@pytest.mark.parametrize("odd", [{"name": "2fa"}, {"name": "a/b"}, {"stream": True}])
def test_names_and_fields_that_gemini_refuses(odd):
    assert translated({"type": "object"}, **odd) == "corrupted"


@pytest.mark.parametrize(
    ("key", "verdict"), [("error", "equivalent"), ("content", "altered"), ("output", "corrupted")]
)
def test_a_failure_must_not_be_sent_as_a_success(key, verdict):
    sent = turns(("assistant", [tool_use("c")]), ("user", [tool_result("c", "No.", is_error=True)]))
    received = contents(
        ("model", [{"functionCall": {"name": "read", "args": {}}}]),
        ("user", [{"functionResponse": {"name": "read", "response": {key: "No."}}}]),
    )
    assert compared(sent, received, (MESSAGES, API)).verdict == verdict
