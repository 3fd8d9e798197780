import json

from hopdiff.integrity import Rule, Words, scrub
from support.bodies import encode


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
