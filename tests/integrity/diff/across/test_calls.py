import pytest

from support.translations import (
    CHAT,
    RESPONSES,
    chat_call,
    chat_calls,
    compared,
    completion,
    found,
    message,
    tool_use,
    turns,
)


def with_arguments(text):
    return chat_call("1") | {"function": {"name": "read", "arguments": text}}


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ('{ "line":1.0, "path":"a" }', "equivalent"),
        ('{"path": "a", "line": "1"}', "corrupted"),
        ('{"path": "a", "line": 1, "end": null}', "corrupted"),
        ('"{\\"path\\": \\"a\\", \\"line\\": 1}"', "corrupted"),
        ('{"path": "a", "line": 1}{"path": "a", "line": 1}', "corrupted"),
    ],
)
def test_arguments_are_compared_as_values(text, verdict):
    sent = turns(("assistant", [tool_use("a", path="a", line=1)]))
    assert compared(sent, turns(chat_calls(with_arguments(text)))).verdict == verdict


def test_no_arguments_may_be_an_empty_string_unless_a_client_has_to_parse_it():
    sent, call = message(tool_use("a"), stop="tool_use"), with_arguments("")
    assert found(turns(("assistant", sent["content"])), turns(chat_calls(call))) == []
    received = completion("tool_calls", tool_calls=[call])
    assert compared(sent, received, direction="response").verdict == "corrupted"


@pytest.mark.parametrize("ids", [("1", "1"), ("1", "")])
def test_each_call_needs_an_id_of_its_own(ids):
    sent = turns(("assistant", [tool_use("a", n=0), tool_use("b", n=1)]))
    received = turns(chat_calls(*(chat_call(call_id, n=n) for n, call_id in enumerate(ids))))
    assert "corrupted: call id changed at /messages/0/content/1" in found(sent, received)


@pytest.mark.parametrize(
    ("name", "became", "verdict"),
    [
        ("fs.read", "fs_read", "altered"),
        ("a" * 70, "a" * 55 + "_1f2e3d4c", "altered"),
        ("read", "write", "corrupted"),
        ("read_file", "read", "corrupted"),
    ],
)
def test_a_name_may_be_respelled_to_fit_the_other_api(name, became, verdict):
    sent, received = ("assistant", [tool_use("a", name)]), chat_calls(chat_call("1", became))
    assert compared(turns(sent), turns(received)).verdict == verdict


@pytest.mark.parametrize(("text", "verdict"), [("+a;", "equivalent"), ("+;", "corrupted")])
def test_a_free_form_call_in_a_namespace_may_become_a_functions(text, verdict):
    call = {"type": "custom_tool_call", "call_id": "a", "namespace": "fs", "name": "patch"}
    sent = {"input": [call | {"input": "+a;"}]}
    received = turns(chat_calls(chat_call("1", "fs__patch", content=text)))
    assert compared(sent, received, (RESPONSES, CHAT)).verdict == verdict
