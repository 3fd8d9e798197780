import pytest

from hopdiff.integrity.dialects.bedrock import DIALECT
from hopdiff.integrity.jsontext.node import Node
from support.translations import turns
from support.wire import exact


def offering(**spec):
    return {"toolConfig": {"tools": [{"toolSpec": {"name": "read", **spec}}]}}


def calls(*ids):
    return "assistant", [{"toolUse": {"toolUseId": i, "name": "read", "input": {}}} for i in ids]


def results(*ids, **more):
    result = {"content": [{"text": "Done."}], **more}
    return "user", [{"toolResult": {"toolUseId": one, **result}} for one in ids]


def documents(*names):
    return turns(("user", [{"document": {"name": n, "source": {"text": "A."}}} for n in names]))


def refused(fields):
    body = Node(exact(turns(calls("a", "b"), results("a", "b")) | offering() | fields))
    return [flaw.what for flaw in DIALECT.flaws_in(body, DIALECT.read_request(body))]


@pytest.mark.parametrize("fields", [{}, documents("Plan (2)", "Plan [3]")])
def test_what_converse_takes(fields):
    assert refused(fields) == []


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        (turns(calls("a", "b"), results("a"), results("b")), "next message"),
        (turns(calls("a" * 65), results("a" * 65)), "call's id"),
        (turns(calls("a"), results("a", status="error", content=[])), "failed result"),
        (turns(("user", [])), "no content"),
        ({"system": [{"text": ""}]}, "empty block"),
        ({"toolConfig": None}, "no tools"),
        (offering(name="files.read"), "tool's name"),
        (offering(description=""), "description"),
        (documents("plan.pdf"), "document's name"),
        (documents("plan", "plan"), "document's name"),
    ],
)
def test_what_converse_refuses(fields, why):
    (what,) = refused(fields)
    assert why in what
