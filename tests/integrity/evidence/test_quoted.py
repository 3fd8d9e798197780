import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.evidence.quoted import quotes_in, quotes_in_answer
from support.bodies import APIS

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n keep()\n-old()\n+new()\n*** End Patch"


def read(answer):
    return [(quoted.stance.name, quoted.text.strip()) for quoted in quotes_in_answer(answer)]


def anchors(arguments, api="openai-chat"):
    reply = ScriptedReply("", (ScriptedCall("tool", arguments),))
    quotes = quotes_in(MAIN_ENDPOINTS[api].read(reply.body(api), "response"))
    return [quoted.text.strip() for quoted in quotes if quoted.stance.name == "ANCHOR"]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("It has `a = b + 1` in `total`.", [("SHOWN", "a = b + 1")]),
        ("Here:\n```py\na = 1\n```", [("SHOWN", "a = 1")]),
        ("Here:\r\n~~~\r\na = 1\r\n~~~", [("SHOWN", "a = 1")]),
        ("> ```\n> a = 1\n> ```", [("SHOWN", "a = 1")]),
        ("Line 2 reads:\n```py\na = 2\n```", [("CLAIMED", "a = 2")]),
        ("Run:\n```bash\nls -l\n```", [("DRAFT", "ls -l")]),
        ("```diff\n keep()\n-old()\n+new()\n```", [("DIFF", "keep()\nold()"), ("NEW", "new()")]),
        (
            "a.py\n```\n<<<<<<< SEARCH\nold()\n=======\nnew()\n>>>>>>> REPLACE\n```",
            [("ANCHOR", "old()"), ("NEW", "new()")],
        ),
        (json.dumps({"findings": [{"quote": "a = 1", "claim": "Odd."}]}), [("CLAIMED", "a = 1")]),
    ],
)
def test_each_piece_of_code_has_a_stance(answer, expected):
    assert read(answer) == expected


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("field", ["old_string", "oldString", "old_str", "oldText"])
def test_an_anchor_is_found_under_each_agents_name_for_it(api, field):
    assert anchors({"edits": [{field: "old()", "new_string": "new()"}]}, api) == ["old()"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"input": PATCH},
        {"command": ["bash", "-lc", f"apply_patch <<'EOF'\n{PATCH}\nEOF"]},
        {"code": f"await tools.apply_patch({json.dumps(PATCH)})"},
        {"diff": "--- a\n+++ b\n@@ -1,2 +1,2 @@\n keep()\n-old()\n+new()\n"},
    ],
)
def test_a_patch_is_anchored_by_its_context_and_its_minus_lines(arguments):
    assert anchors(arguments) == ["keep()\nold()"]


def test_a_diff_in_a_file_that_is_being_written_anchors_nothing():
    assert anchors({"content": "--- a\n+++ b\n@@ -1 +1 @@\n-old()\n+new()\n"}) == []
