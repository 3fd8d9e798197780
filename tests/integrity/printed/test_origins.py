"""A comment stays in `a.py` and gets a stand-in in `a.yml`, which shows whose result it was."""

import json
import re

import pytest

from hopdiff.integrity import scrub
from support.client_files import outlined, three_rules

COMMENT = "# Ann says so"
KEPT, REPLACED = "Ann", "‹NAME›"


def names_read(body, api):
    return re.findall(r"# (\S+) says", outlined(scrub(json.dumps(body), three_rules(), api=api)))


def calls(*files_by_id):
    made = [
        {"id": its_id, "function": {"name": "read", "arguments": json.dumps({"path": file})}}
        for its_id, file in files_by_id
    ]
    return {"role": "assistant", "tool_calls": made}


def result(its_id):
    return {"role": "tool", "tool_call_id": its_id, "content": COMMENT}


@pytest.mark.parametrize(
    ("messages", "read"),
    [
        ([calls(("a", "a.py"), ("b", "a.yml")), result("b"), result("a")], [REPLACED, KEPT]),
        ([calls(("a", "a.py")), result("a"), calls(("a", "a.yml")), result("a")], [KEPT, REPLACED]),
        ([calls(("a", "a.py"), ("a", "a.yml")), result("a"), result("a")], [KEPT, REPLACED]),
        ([calls(("a", "a.py")), calls(("b", "a.yml")), result("b"), result("a")], [REPLACED, KEPT]),
        ([calls(("a", "a.py")), result("a"), result("a")], [KEPT, KEPT]),
        ([calls(("a", "a.py")), result("")], [KEPT]),
        ([calls(("a", "a.yml"), ("b", "a.py")), result(""), result("")], [KEPT, KEPT]),
    ],
    ids=["out of order", "reused", "one id", "late", "twice", "no id", "in doubt"],
)
def test_a_result_has_the_origin_of_its_call(messages, read):
    assert names_read({"model": "m", "messages": messages}, "openai-chat") == read


def test_calls_with_no_id_are_told_apart_by_their_tools():
    files = {"show": "a.py", "read": "a.yml"}
    made = [{"functionCall": {"name": tool, "args": {"path": files[tool]}}} for tool in files]
    results = [
        {"functionResponse": {"name": tool, "response": {"output": COMMENT}}}
        for tool in reversed(files)
    ]
    body = {"contents": [{"role": "model", "parts": made}, {"parts": results}]}
    assert names_read(body, "gemini") == [REPLACED, KEPT]
