"""A request that is retold in another API is held to hopdiff's own comparison."""

import json
from itertools import permutations

import pytest

from hopdiff.integrity.dialects.registry import DIALECTS, MAIN_ENDPOINTS
from hopdiff.integrity.dialects.writing import prompt_of
from hopdiff.integrity.diff.compare import compare
from hopdiff.integrity.jsontext.values import spell
from support.bodies import ALL_APIS, APIS, CASES, encode
from support.translations import MESSAGES, blocks, image, tool_result, tool_use, turns

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
AGENTS_TURN = turns(
    ("user", [*blocks("Compare them."), image()]),
    ("assistant", [*blocks("Reading."), tool_use("a", path="a.js"), tool_use("b", path="b.js")]),
    ("user", [tool_result("b", "two"), tool_result("a", "one"), *blocks("Go on.")]),
    system="Be brief.",
    tools=[{"name": "read", "description": "Read a file.", "input_schema": SCHEMA}],
    tool_choice={"type": "tool", "name": "read"},
    temperature=0,
    max_tokens=900,
)


def retold(body, api, other):
    transcript = MAIN_ENDPOINTS[api].read(body, "request")
    return spell(DIALECTS[other].writer.request(prompt_of(transcript))).encode()


@pytest.mark.parametrize(("api", "other"), list(permutations(APIS, 2)))
def test_what_every_api_has_is_carried_whole(api, other):
    body = retold(encode(AGENTS_TURN), MESSAGES, api)
    for sent, sent_api in ((body, api), (encode(AGENTS_TURN) + b" ", MESSAGES)):
        found = compare(sent, retold(body, api, other), api=sent_api, received_api=other)
        assert sent_api == other or found.verdict == "equivalent", found


@pytest.mark.parametrize("other", ALL_APIS)
@pytest.mark.parametrize(
    "path",
    [path for path in sorted((CASES / "requests").iterdir()) if "-sdk-" not in path.name],
    ids=lambda path: path.stem,
)
def test_a_real_agents_request_is_at_worst_altered(path, other):
    case = json.loads(path.read_text())
    body, api = encode(case["body"]), case["api"]
    found = compare(body, retold(body, api, other), api=api, received_api=other)
    # Thinking is never retold, and Converse has a place for Claude's.
    lost = {change.kind for change in found.changes if change.verdict == "corrupted"}
    assert api == other or found.verdict != "unverified"
    assert api == other or lost <= {"reasoning dropped", "signature dropped"}, found
    assert api == other or not lost or other == "bedrock-converse"


def test_a_result_under_a_reused_id_answers_the_nearest_call():
    body = turns(
        ("assistant", [tool_use("a", path="never answered")]),
        ("user", blocks("Read another.")),
        ("assistant", [tool_use("a", path="b.js")]),
        ("user", [tool_result("a", "two")]),
    )
    request = MAIN_ENDPOINTS["openai-chat"].read(
        retold(encode(body), MESSAGES, "openai-chat"), "request"
    )
    answered = [item.call.inputs()[0].value for item in request.items() if item.call]
    assert answered == [{"path": "b.js"}]
