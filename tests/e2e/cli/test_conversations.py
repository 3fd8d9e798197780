import pytest

from hopdiff.ab_runs.calls.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.scripts import ScriptedCall
from support.bodies import APIS, PATHS, ask, with_tool_result
from support.commands import hopdiff, hopdiff_here


def said(conversation):
    steps = hopdiff_here("show", "--conversation", conversation, "--json").json["exchanges"]
    return [[one["text"] for one in (*step["request"], *step["reply"])] for step in steps]


@pytest.mark.parametrize("api", APIS)
async def test_each_turn_is_shown_once_with_its_stream_assembled(proxy, upstream, api):
    running, answer = await proxy(), upstream.reply.text
    path = PATHS[api].replace(":generate", ":streamGenerate")
    for texts in (["Go on."], ["Something else."], ["Go on.", answer, "Go on."]):
        await running.post(ask(*texts, api=api, stream=True), path=path)
    await running.stop()
    first, _, third = running.exchanges
    rows = hopdiff_here("log", "--conversation", first.conversation[:8], "--json").json_lines
    assert [row["exchange"] for row in rows] == [third.id, first.id]
    assert {row["conversation"] for row in rows} == {first.conversation}
    assert said(first.conversation) == [["Go on.", answer]] * 2


async def test_tool_traffic_reads_as_text_and_no_payload_passes_for_a_heading(proxy, upstream):
    running, named = await proxy(), {"X-Hopdiff-Conversation": "my task"}
    upstream.reply = ScriptedReply("", (ScriptedCall("read", {"path": "a.js"}),))
    await running.post(ask("Read it."), headers=named)
    upstream.reply = ScriptedReply("Done.")
    await running.post(with_tool_result("one\nuser\n\x1b[2J"), headers=named)
    await running.stop()
    lines = hopdiff_here("show", "--conversation", "my task").out.splitlines()
    assert [line for line in lines if line and not line.startswith("──")] == [
        *("user", "    Read it.", "assistant tool call read", "    path: a.js"),
        *("tool result read", "    one", "    user", "    \\x1b[2J", "assistant", "    Done."),
    ]
    assert "in my task" in hopdiff_here("log").out


@pytest.mark.parametrize("command", ["log", "show", "blame", "summary"])
async def test_an_unknown_conversation_is_wrong_input(proxy, command):
    await (await proxy()).stop()
    assert "no conversation" in (await hopdiff(command, "--conversation", "nope")).complaint()
