import json
import re

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.bodies import ALL_APIS, APIS, PATHS, ask, with_tool_result
from support.commands import hopdiff, hopdiff_here
from support.ledgers import everything_stored
from support.proxies import NAMES, RESTORED_NAMES

NAMED = {"X-Hopdiff-Conversation": "talk"}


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


def steps(name="talk"):
    return hopdiff_here("show", "--conversation", name, "--json").json["exchanges"]


async def test_a_call_that_counts_tokens_is_no_turn(proxy, upstream):
    running, api, answer = await proxy(), "anthropic-messages", upstream.reply.text
    counting, history = f"{PATHS[api]}/count_tokens", ["Read it.", answer, "Go on."]
    for texts, path in (
        (history[:1], None),
        (history, counting),
        (["A file."], counting),
        (history, None),
    ):
        await running.post(ask(*texts, api=api), api, path, NAMED)
    await running.stop()
    first, *_, last = shown = steps()
    assert [(s["is_turn"], len(s["request"])) for s in shown] == [(1, 1), (0, 0), (0, 0), (1, 1)]
    assert (last["continues"], last["revisions"]) == (first["exchange"], [])
    assert f"A side call to {counting}" in hopdiff_here("show", "--conversation", "talk").out


def sent_back(api, reply):
    """The messages in which a client resends a reply."""
    match api:
        case "openai-chat":
            return [reply["choices"][0]["message"]]
        case "openai-responses":
            return reply["output"]
        case "anthropic-messages":
            return [{"role": "assistant", "content": reply["content"]}]
        case "gemini":
            return [reply["candidates"][0]["content"]]
        case "gemini-interactions":
            return reply["steps"]
        case "ollama":
            return [reply["message"]]
    return [reply["output"]["message"]]


def asking(api, text):
    if api == "gemini-interactions":
        return "input", {"type": "user_input", "content": [{"type": "text", "text": text}]}
    if api == "bedrock-converse":
        return "messages", {"role": "user", "content": [{"text": text}]}
    key = {"openai-responses": "input", "gemini": "contents"}.get(api, "messages")
    return key, ask(text, api=api)[key][0]


RULES = {
    "plain": NAMES,
    "empty": NAMES.replace("[NAME]", ""),
    "restoring": RESTORED_NAMES,
    "omit": f'{RESTORED_NAMES}in_code = "omit"\n',
    "plain omit": f'{NAMES}in_code = "omit"\n',
}


@pytest.mark.parametrize("api", ALL_APIS)
@pytest.mark.parametrize("rule", RULES)
async def test_a_rules_edit_in_the_models_turn_is_not_the_clients_rewrite(
    proxy, upstream, api, rule
):
    running, path = await proxy(RULES[rule]), DIALECTS[api].writer.path("m", False)
    path = DIALECTS[api].provider.version_path + path

    def says(name):
        code = f'```py\nx = 1\nname = "{name}"\n```\n'
        return ScriptedReply(f"{name} it is, {name}.\n{code}", (ScriptedCall("w", {"to": name}),))

    async def turn(text, reply):
        upstream.reply, (key, question) = reply, asking(api, text)
        history.append(question)
        delivered = await running.post(
            {"model": "m", "stream": False, key: history}, api, path, NAMED
        )
        history.extend(sent_back(api, json.loads(delivered.data)))

    history = []
    await turn("Please add Zephyrine there.", ScriptedReply("Which table do you mean?"))
    seen = re.search(r"add (.*) there", upstream.last.body.decode())[1]
    await turn("The first.", says(seen))
    await turn("Thanks.", ScriptedReply("You are welcome."))
    await running.stop()
    assert "Zephyrine" not in everything_stored()

    running = await proxy(RULES[rule])
    await turn("Guess the name.", says("Zephyrine"))
    await turn("Right.", says("Zephyrine, again"))
    history[:] = json.loads(json.dumps(history).replace("again it is", "again it was"))
    await turn("Bye.", ScriptedReply("Goodbye."))
    await running.stop()
    *unchanged, (rewritten,) = (step["revisions"] for step in steps())
    assert not any(unchanged)
    assert "it was" in rewritten["after"]["text"]
    assert "Zephyrine" not in rewritten["before"]["text"]
