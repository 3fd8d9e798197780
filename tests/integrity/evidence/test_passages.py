import json

import pytest

from hopdiff.integrity.dialects.writing import OfferedTool, Prompt, ToolUse
from hopdiff.integrity.evidence.passages import Passage, passages, readings, sightings
from hopdiff.integrity.evidence.quotes import Quote
from support.bodies import APIS
from support.transcripts import read, request_for

PROMPT = Prompt(
    ["Look.", ToolUse("read", {"status": "open"}, "x = 1"), "It is one."],
    system="Be brief.",
    tools=[OfferedTool("read", "Read a file.", {"description": "A path."})],
)


@pytest.mark.parametrize("api", APIS)
def test_who_wrote_each_text_is_the_same_in_every_api(api):
    found = passages(read(api, dict(reversed(request_for(PROMPT, api, "m").items()))))
    assert [
        (p.text.replace('{"status":"open"}', "open"), p.by_model) for p in found if p.text != "read"
    ] == [
        ("Read a file.", False),
        ("A path.", False),
        ("Be brief.", False),
        ("Look.", False),
        ("open", True),
        ("x = 1", False),
        ("It is one.", True),
    ]


def test_in_the_assistants_turn_thinking_is_its_own_and_a_hosted_result_is_not():
    content = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "mcp_tool_result", "content": "x = 1"},
    ]
    found = passages(
        read("anthropic-messages", {"messages": [{"role": "assistant", "content": content}]})
    )
    assert [(p.text, p.by_model) for p in found] == [("Hm.", True), ("x = 1", False)]


@pytest.mark.parametrize(
    "text",
    [
        "a\nif (x) y;\nb",
        "1\ta\r\n2\tif (x) y;\r\n3\tb",
        json.dumps({"output": json.dumps(["a\nif (x) y;"])}),
        'patch("a\\nif (x) y;\\nb")',
    ],
)
def test_a_line_is_seen_through_margins_and_escapes(text):
    passage = Passage("", text, False)
    assert any(
        s.place.match.is_whole and s.line == 2 for s in sightings(Quote("if (x) y;"), passage)
    )
    assert any("\nif (x) y;" in reading for reading in readings(passage))


def test_a_quote_is_not_found_inside_a_word_and_a_wordless_one_must_be_a_line():
    assert list(sightings(Quote("se(x)"), Passage("", "use(x);", False))) == []
    assert [s.line for s in sightings(Quote(";"), Passage("", "a;\n;", False))] == [2]
