import pytest

from support.translations import (
    CHAT,
    GEMINI,
    MESSAGES,
    RESPONSES,
    blocks,
    chat_call,
    chat_calls,
    chat_image,
    chat_result,
    compared,
    completion,
    contents,
    found,
    image,
    message,
    tool_result,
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


TWO_CALLS = chat_calls(chat_call("1", path="a"), chat_call("2", path="b"))
SENT = turns(
    ("assistant", [tool_use("a", path="a"), tool_use("b", path="b")]),
    ("user", [tool_result("b", "Bravo."), tool_result("a", "Alfa.")]),
)


def answered(content, **more):
    return turns(("assistant", [tool_use("a")]), ("user", [tool_result("a", content, **more)]))


def in_chat(content, *later):
    return turns(chat_calls(chat_call("1")), chat_result("1", content), *later)


def in_gemini(*responses, calls=({},)):
    asked = [{"functionCall": {"name": "read", "args": arguments}} for arguments in calls]
    given = [{"functionResponse": {"name": "read", "response": r}} for r in responses]
    return contents(("model", asked), ("user", given))


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        ([("1", "Alfa."), ("2", "Bravo.")], "equivalent"),
        ([("2", "Bravo."), ("1", "Alfa.")], "equivalent"),
        ([("1", "Bravo."), ("2", "Alfa.")], "corrupted"),
        ([("b", "Bravo."), ("a", "Alfa.")], "corrupted"),
        ([("1", "Alfa."), ("1", "Bravo.")], "corrupted"),
        ([("1", "Alfa.")], "corrupted"),
    ],
)
def test_each_result_answers_its_own_call_whatever_the_ids_and_the_order(results, verdict):
    received = turns(TWO_CALLS, *(chat_result(*result) for result in results))
    assert compared(SENT, received).verdict == verdict


@pytest.mark.parametrize(("step", "verdict"), [(1, "equivalent"), (-1, "corrupted")])
def test_without_ids_the_results_must_come_in_the_order_of_the_calls(step, verdict):
    responses = [{"output": text} for text in ["Alfa.", "Bravo."][::step]]
    received = in_gemini(*responses, calls=[{"path": "a"}, {"path": "b"}])
    assert compared(SENT, received, (MESSAGES, GEMINI)).verdict == verdict


@pytest.mark.parametrize(
    ("result", "response", "is_same"),
    [
        ("x", {"output": "x"}, True),
        ("x", {"name": "read", "content": {"result": "x"}}, True),
        ('{"a": 1.0}', {"a": 1}, True),
        ("[1]", {"response": [1]}, True),
        ("x", {"content": blocks("x")}, True),
        ("", {}, True),
        ("", {"output": ""}, True),
        ("x", {"other": "x"}, False),
        ("x", {"output": "x", "result": "x"}, False),
        ("1.0", {"output": "1"}, False),
        ('{"a": false}', {"a": 0}, False),
    ],
)
def test_a_result_may_be_wrapped_or_parsed_for_gemini(result, response, is_same):
    assert (found(in_chat(result), in_gemini(response), (CHAT, GEMINI)) == []) is is_same


@pytest.mark.parametrize(
    ("received", "api", "verdict"),
    [
        (in_chat("No file."), CHAT, "altered"),
        (in_chat("Error: No file."), CHAT, "equivalent"),
        (in_gemini({"error": "No file."}), GEMINI, "equivalent"),
    ],
)
def test_an_error_flag_may_be_said_in_another_way(received, api, verdict):
    assert (
        compared(answered("No file.", is_error=True), received, (MESSAGES, api)).verdict == verdict
    )


def test_an_error_flag_must_not_be_lost_where_it_has_a_place_or_be_made_up():
    failed, apis = in_gemini({"error": "No file."}), (GEMINI, MESSAGES)
    assert compared(failed, answered("No file."), apis).verdict == "corrupted"
    assert compared(answered("No file."), failed, apis[::-1]).verdict == "corrupted"


@pytest.mark.parametrize(
    ("received", "verdict"),
    [
        (in_chat("Opened.", ("user", [chat_image()])), "equivalent"),
        (in_chat("Opened.", ("user", [*blocks("The tool's image:"), chat_image()])), "altered"),
        (in_chat("Opened.\n[The image follows.]", ("user", [chat_image()])), "altered"),
        (in_chat("Opened.\n[The image was left out.]"), "corrupted"),
    ],
)
def test_a_results_image_may_follow_it_in_a_user_message(received, verdict):
    assert compared(answered([*blocks("Opened."), image()]), received).verdict == verdict


@pytest.mark.parametrize(("text", "verdict"), [("(empty)", "altered"), ("Done.", "corrupted")])
def test_an_empty_result_may_be_said_to_be_empty(text, verdict):
    assert compared(answered(""), in_chat(text)).verdict == verdict


def with_ids(ids, results):
    """Each call is a turn of its own. One whose result is None was never answered."""
    said = []
    for line, (call_id, result) in enumerate(zip(ids, results, strict=True)):
        answer = chat_result(call_id, result) if result else ("user", "Stop.")
        said += [chat_calls(chat_call(call_id, line=line)), answer]
    return turns(*said)


def with_new_ids(results):
    said = []
    for line, result in enumerate(results):
        answer = [tool_result(f"t{line}", result)] if result else "Stop."
        said += [("assistant", [tool_use(f"t{line}", line=line)]), ("user", answer)]
    return turns(*said)


@pytest.mark.parametrize("ids", ["aaa", "aba", "abc"])
@pytest.mark.parametrize("first", ["one", None])
def test_a_reused_id_leads_to_the_nearest_call(ids, first):
    sent, apis = with_ids(ids, [first, "two", "three"]), (CHAT, MESSAGES)
    faithful = found(sent, with_new_ids([first, "two", "three"]), apis)
    # A call with no result is a flaw of form, which is not at issue here.
    assert [change for change in faithful if first or "form broken" not in change] == []
    assert compared(sent, with_new_ids([first, "three", "two"]), apis).verdict == "corrupted"


def test_a_result_that_names_no_call_answers_none():
    received = contents(
        ("model", [{"functionCall": {"name": "read", "args": {"line": 0}}}]),
        ("user", [{"functionResponse": {"response": {"output": "one"}}}]),
    )
    assert found(with_ids("a", ["one"]), received, (CHAT, GEMINI)) == [
        "corrupted: call answered changed at /messages/1"
    ]


def test_the_result_of_a_hosted_tool_needs_no_id_and_no_name():
    code = {"executableCode": {"language": "PYTHON", "code": "print(1)"}}
    sent = contents(("model", [code, {"codeExecutionResult": {"output": "1"}}, {"text": "One."}]))
    assert compared(sent, turns(("assistant", "One.")), (GEMINI, CHAT)).verdict == "altered"
