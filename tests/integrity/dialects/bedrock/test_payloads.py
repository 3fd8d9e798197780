import json

import pytest

from hopdiff.integrity import Rule, Words, compare, scrub
from hopdiff.integrity.dialects.registry import find_endpoint
from support.bodies import encode
from support.transcripts import read
from support.translations import turns


def request(prose):
    """Each `Zephyrine` that is written out here must survive."""
    name = "Zephyrine"
    document = {"format": "txt", "name": name, "source": {"text": name}, "context": name}
    call = {"toolUse": {"toolUseId": "t", "name": "read", "input": {"who": name}}}
    thought = {"reasoningContent": {"reasoningText": {"text": name, "signature": "c2ln"}}}
    result = {"toolUseId": "t", "content": [{"text": name}, {"json": {"who": name}}]}
    guarded = {"guardContent": {"text": {"text": prose, "qualifiers": ["query"]}}}
    tool = {"name": "read", "description": name, "inputSchema": {"json": {"title": name}}}
    return {
        "system": [{"text": prose}, guarded, {"cachePoint": {"type": "default"}}],
        "promptVariables": {"who": {"text": prose}},
        "messages": [
            {"role": "user", "content": [{"text": prose}, guarded, {"document": document}]},
            {"role": "assistant", "content": [thought, {"text": name}, call]},
            {"role": "user", "content": [{"toolResult": result}]},
            {
                "role": "assistant",
                "content": [{"citationsContent": {"content": [{"text": prose}]}}],
            },
        ],
        "toolConfig": {"tools": [{"toolSpec": tool}]},
    }


def test_only_prose_is_scrubbed():
    rules = [Rule("clients", Words(["Zephyrine"]), "[NAME]")]
    scrubbed = scrub(encode(request("Ask Zephyrine.")).decode(), rules, api="bedrock-converse")
    assert json.loads(scrubbed) == request("Ask [NAME].")


@pytest.mark.parametrize("changed", [b"rail1", b"7", b"plan1"])
def test_a_changed_reference_is_corrupted(changed):
    video = {"format": "mp4", "source": {"s3Location": {"uri": "s3://bucket/plan1"}}}
    guardrail = {"guardrailIdentifier": "rail1", "guardrailVersion": "7"}
    sent = encode(turns(("user", [{"video": video}]), guardrailConfig=guardrail))
    assert compare(sent, sent.replace(changed, b"2")).verdict == "corrupted"


def test_a_stored_prompt_is_out_of_sight():
    assert read("bedrock-converse", {"promptVariables": {"topic": {"text": "tea"}}}).stored_context


def test_the_cache_is_counted_apart_and_added():
    counts = {"inputTokens": 1, "cacheReadInputTokens": 20, "cacheWriteInputTokens": 300}
    usage = read("bedrock-converse", {"usage": counts}, "response").usage
    assert (usage.prompt_tokens, usage.cached_tokens, usage.cache_write_tokens) == (321, 20, 300)


@pytest.mark.parametrize("model", ["ai21.j2-mid-v1", "us.deepseek.r1-v1:0"])
def test_another_vendors_model_is_not_taken_for_claude(model):
    assert find_endpoint(f"/model/{model}/invoke") is None
