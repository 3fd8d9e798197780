import json

import pytest

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.diff.abridged import abridged
from hopdiff.integrity.diff.compare import compare
from support.bodies import APIS, CASES, ask, encode, json_lines, with_tool_result
from support.tool_turns import tool_turn
from support.translations import (
    CHAT,
    MESSAGES,
    blocks,
    chat_call,
    chat_calls,
    chat_image,
    chat_result,
    image,
    tool_result,
    tool_use,
    turns,
)

LINES = [f"step_{number}(secret);" for number in range(40)]
SOURCE = "\n".join([*LINES[:20], "if (x.skip) continue;", *LINES[20:]])
PAIRS = [
    pair
    for name in ("pairs.jsonl", "pairs-translated.jsonl")
    for pair in json_lines(name)
    if pair["verdict"] in ("altered", "corrupted")
]


def cut(sent, received, apis=(CHAT, CHAT), direction="request"):
    return abridged((sent, received), tuple(MAIN_ENDPOINTS[api] for api in apis), direction)


def dropping_continue(body):
    return encode(body).replace(b"continue", b"")


@pytest.mark.parametrize(
    "body",
    [
        ask("A private question.", "A private answer.", f"```js\n{SOURCE}\n```"),
        with_tool_result(SOURCE),
        with_tool_result(json.dumps({"output": SOURCE, "note": "A private note."})),
        with_tool_result(json.dumps({"output": SOURCE}, indent=2)),
        with_tool_result(f"Output:\n{json.dumps({'output': SOURCE})}"),
        with_tool_result("Done.", json.dumps({"script": f"write({json.dumps(SOURCE)})"})),
        with_tool_result(SOURCE.replace("\n", "\r")),
    ],
    ids=["fenced", "a result", "JSON in a result", "indented", "after words", "a literal", "CR"],
)
def test_only_the_changed_line_and_two_on_each_side_are_left(body):
    pair = cut(encode(body), dropping_continue(body))
    for side in pair:
        assert [line for line in LINES if line.encode() in side] == LINES[18:22]
        assert b"private" not in side
    (change,) = compare(*pair).changes
    assert (change.kind, "if (x.skip) ;" in change.after) == ("word removed in code", True)


def test_across_apis_a_result_keeps_its_call_and_other_turns_go():
    data, system = "QUJD" * 500, ["A private rule.", "Another private rule."]
    sent = turns(
        ("user", [*blocks("A private task."), image(data)]),
        ("assistant", [tool_use("a", path="private.txt")]),
        ("user", [tool_result("a", "A private file.")]),
        ("assistant", [tool_use("b", path="private.js")]),
        ("user", [tool_result("b", SOURCE)]),
        system=blocks(*system),
    )
    received = turns(
        ("system", "\n\n".join(system)),
        ("user", [*blocks("A private task."), chat_image(f"data:image/png;base64,{data}")]),
        chat_calls(chat_call("a", path="private.txt")),
        chat_result("a", "A private file."),
        chat_calls(chat_call("b", path="private.js")),
        chat_result("b", SOURCE),
    )
    pair = cut(encode(sent), dropping_continue(received), (MESSAGES, CHAT))
    assert [len(json.loads(side)["messages"]) for side in pair] == [3, 3]
    assert not any(word in side for side in pair for word in (b"private", b"QUJD"))
    assert [change.kind for change in compare(*pair).changes] == ["word removed in code"]


def test_a_text_that_was_joined_to_another_is_left_out_of_both_sides_alike():
    said = ["A private question, at some length.", LINES[19] + "\n" + "if (x.skip)"]
    sent = turns(("user", blocks(*said)), ("assistant", "Send it."), ("user", SOURCE))
    received = turns(("user", "\n".join(said)), ("assistant", "Send it."), ("user", SOURCE))
    pair = cut(encode(sent), dropping_continue(received), (MESSAGES, CHAT))
    (change,) = compare(*pair, api=MESSAGES, received_api=CHAT).changes
    assert change.before.replace("continue", "") == change.after
    assert b"private" not in pair[0] + pair[1]


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair["name"])
def test_every_known_fault_keeps_its_verdict_unless_it_is_in_a_streams_events(pair):
    apis = pair["api"], pair.get("received_api") or pair["api"]
    sides = pair["sent"].encode(), pair["received"].encode()
    told = {"api": apis[0], "received_api": apis[1], "direction": pair["direction"]}
    if shorter := cut(*sides, apis, pair["direction"]):
        assert compare(*shorter, **told).verdict is compare(*sides, **told).verdict
    else:
        assert not all(map(is_json, sides))


def is_json(body):
    try:
        return json.loads(body) is not None
    except ValueError:
        return False


@pytest.mark.parametrize("path", sorted((CASES / "requests").iterdir()), ids=lambda path: path.stem)
def test_an_agents_request_is_judged_the_same_with_no_api_named(path):
    case = json.loads(path.read_text())
    sent, api = encode(case["body"]), case["api"]
    received = sent.replace(b"Zephyrine", b"", 1)
    assert compare(*cut(sent, received, (api, api))).verdict == compare(sent, received).verdict


def test_a_file_that_was_sent_twice_and_changed_once_shows_its_changed_line():
    file = f"```js\n{SOURCE}\n```"
    pair = cut(*(encode(ask(file, "Ok.", last)) for last in (file, file.replace("continue", ""))))
    assert [line for line in LINES if line.encode() in pair[1]] == LINES[18:22]
    assert [change.after for change in compare(*pair).changes] == ["if (x.skip) ;"]


def test_who_the_user_is_and_where_their_files_are_is_left_out():
    parts = [*blocks(SOURCE), chat_image("https://files.example/private.png")]
    body = ask(parts, user="private@example.com", metadata={"team": "private"})
    assert not any(b"private" in side for side in cut(encode(body), dropping_continue(body)))


@pytest.mark.parametrize("api", APIS)
def test_a_tools_unchanged_numbers_and_objects_are_left_out(api):
    result = json.dumps({"source": SOURCE, "total": 54321, "rows": [{"private": 54321}]})
    body = tool_turn(api, result, {"account": 54321})
    pair = cut(encode(body), dropping_continue(body), (api, api))
    assert not any(word in side for side in pair for word in (b"private", b"54321"))
    assert [change.kind for change in compare(*pair).changes] == ["word removed in code"]
