import json
import re

from hopdiff.integrity.dialects.transcript import ToolResult, Usage
from support.transcripts import outline_of, parts_of, read, said_in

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
    reply = {
        "candidates": [{"content": {"parts": parts}}],
        "usageMetadata": usage,
        "responseId": "r",
    }
    transcript = read(API, reply, "response")
    assert (transcript.text, transcript.reply_id) == ("Yes.", "r")
    assert transcript.usage == Usage(
        input_tokens=1, output_tokens=32, prompt_tokens=1, path=("usageMetadata",)
    )
