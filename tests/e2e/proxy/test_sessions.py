"""Stand-ins hold for a whole session, under the shortest config."""

import json
import subprocess

import anthropic
import openai
import pytest
from google.genai.errors import APIError as GeminiError

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.dialects.transcript import ToolCall
from hopdiff.integrity.dialects.writing import ScriptedCall
from support import sdks
from support.bodies import APIS, ask
from support.client_files import KEY, THREE_RULES, leaks_in
from support.ledgers import everything_stored
from support.stand_ins import tokens_in
from support.thinking import framed, thinking_events
from support.tool_turns import tool_turn
from support.upstream import stream

MESSAGES, RESPONSES = "anthropic-messages", "openai-responses"
UNKNOWN = "EMAIL7KQ2X9MTB4"
DUMMY = "ghp_" + "Zz9Yy8Xx7Ww6Vv5Uu4Tt3Ss2Rr1Qq0Pp9Oo8"


def calling(text, **options):
    return ScriptedReply("", (ScriptedCall("write", {"text": text}),), **options)


def written_in(reply, api=MESSAGES):
    parts = MAIN_ENDPOINTS[api].read(reply.data, "response").parts()
    (arguments,) = [part.arguments.value for _, part in parts if isinstance(part, ToolCall)]
    return (json.loads(arguments) if isinstance(arguments, str) else arguments)["text"]


def resent(text, *before, api=MESSAGES, result="Done."):
    body = tool_turn(api, result, {"text": text})
    key = "input" if api == RESPONSES else "messages"
    return body | {key: [*ask(*before, api=api)[key], *body[key][-2:]]}


def compacted(summary):
    return ask("Hi.", [{"type": "compaction", "content": summary}], "Go on.")


async def tokens_for(running, upstream, text, api=MESSAGES, **options):
    await running.post(ask(text, api=api), api, **options)
    return tokens_in(upstream.last.body)


def warnings_of(running):
    return [event["event"] for event in running.events() if event["level"] != "info"]


async def test_after_compaction_values_are_remembered_and_listed_words_outlive_a_restart(
    proxy, upstream
):
    running = await proxy(THREE_RULES)
    name, address = await tokens_for(running, upstream, "Tell GLOBEX at ann@example.com today.")
    upstream.reply = calling(f"{name} {address}")
    reply = await running.post(compacted(f"We told {name} at {address}."), MESSAGES)
    assert written_in(reply) == "GLOBEX ann@example.com"

    await running.stop()
    running, upstream.reply = await proxy(THREE_RULES), calling(name)
    assert written_in(await running.post(compacted(f"We told {name}."), MESSAGES)) == "GLOBEX"
    upstream.reply = calling(address)
    reply = await running.post(compacted(f"We wrote to {address}."), MESSAGES)
    assert (reply.status, reply.headers["x-should-retry"]) == (424, "false")
    assert "give the value again" in reply.data.decode()


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_an_unknown_stand_in_in_a_call_is_an_error_that_no_sdk_retries(
    proxy, upstream, api, is_streamed
):
    running, upstream.reply = await proxy(THREE_RULES), calling(f"to {UNKNOWN}", chars_per_delta=3)
    with pytest.raises((anthropic.APIError, openai.APIError, GeminiError), match="To go on"):
        await sdks.call(api, running.url, "Go on.", is_streamed, retries=2)
    exchange = await running.ended()
    assert (len(upstream.received), exchange.refusal.reason) == (1, "unknown-stand-in")
    assert warnings_of(running) == ["request.refused"]


async def test_a_stand_in_that_a_result_holds_is_delivered(proxy, upstream):
    running, upstream.reply = await proxy(THREE_RULES), calling(UNKNOWN)
    reply = await running.post(tool_turn(MESSAGES, f"to = {UNKNOWN}"), MESSAGES)
    assert (written_in(reply), warnings_of(running)) == (UNKNOWN, [])


async def test_a_pasted_stand_in_gives_away_no_other_clients_value(proxy, upstream):
    running, mine, theirs = await proxy(THREE_RULES), {"x-api-key": "a"}, {"x-api-key": "b"}
    told = "Tell Globex at ann@example.com today."
    tokens = " ".join(await tokens_for(running, upstream, told, headers=mine))
    upstream.reply = ScriptedReply(tokens)
    assert tokens in (await running.post(ask(tokens), MESSAGES, headers=theirs)).data.decode()


@pytest.mark.parametrize("api", [MESSAGES, RESPONSES])
@pytest.mark.parametrize("is_respelled", [False, True])
async def test_values_stay_masked_once_the_history_is_shortened(proxy, upstream, api, is_respelled):
    running = await proxy(THREE_RULES)
    name, address = await tokens_for(running, upstream, "Tell Ann at ann@example.com today.", api)
    said = f"to = ['{name}', '{address}']" if is_respelled else f"all_{name}s = {name}ette"
    upstream.reply = calling(said)
    delivered = written_in(
        await running.post(ask("Tell Ann at ann@example.com", api=api), api), api
    )
    upstream.reply = ScriptedReply("Done.")
    await running.post(resent(delivered + "\n" * is_respelled, api=api), api)
    assert (said in upstream.last.body.decode(), warnings_of(running)) == (True, [])


async def test_a_plural_is_masked_in_a_turn_that_was_never_seen(proxy, upstream):
    await (await proxy(THREE_RULES)).post(resent("Anns, Annual", "Ask Ann today."), MESSAGES)
    assert f"{tokens_in(upstream.last.body)[0]}s, Annual" in upstream.last.body.decode()


async def test_a_part_of_a_value_goes_back_as_its_stand_in(proxy, upstream):
    running, asked = await proxy('[[rule]]\nwords = ["Pat O\'Neil"]'), "Ask Pat O'Neil today."
    first, _ = await tokens_for(running, upstream, asked)
    upstream.reply = calling(first)
    delivered = written_in(await running.post(ask(asked), MESSAGES))
    await running.post(resent(delivered, asked), MESSAGES)
    assert (delivered, upstream.last.body.decode().count(first)) == ("Pat O", 2)


async def test_a_plural_is_masked_from_memory(proxy, upstream):
    running = await proxy(THREE_RULES)
    (name,) = await tokens_for(running, upstream, "Ask Ann today.")
    await running.post(compacted("Both Anns agreed."), MESSAGES)
    assert upstream.last.json == compacted(f"Both {name}s agreed.")


async def test_code_in_a_summary_that_the_client_hands_back_keeps_its_stand_ins(proxy, upstream):
    running = await proxy(THREE_RULES)
    name, address = await tokens_for(running, upstream, "Tell Ann at ann@example.com today.")
    summary = f"We ran `grep {name} a.csv`:\n```\n4,{name},{address}\n```"
    upstream.reply = ScriptedReply(f"<summary>\n{summary}\n</summary>")
    reply = await running.post(ask("Tell Ann at ann@example.com today."), MESSAGES)
    delivered = json.loads(reply.data)["content"][0]["text"].removeprefix("<summary>")
    await running.post(ask(f"So far:{delivered}"), MESSAGES)
    assert (summary in upstream.last.json["messages"][0]["content"], warnings_of(running)) == (
        True,
        [],
    )


@pytest.mark.parametrize("password", ["Summer2026!", "Sommer2026ä!", "Summer$2026x"])
@pytest.mark.parametrize(
    "named", [("cat .env", "DB_PASSWORD={}"), ("cat a.py", "DB_PASSWORD = '{}'")]
)
async def test_a_password_stays_hidden_where_it_has_no_name(proxy, upstream, named, password):
    printed = [named, ("echo $A", "{}"), ("cat db.py", 'connect("app", "{}")')]
    turns = (tool_turn(MESSAGES, text.format(password), {"command": c}) for c, text in printed)
    running = await proxy(THREE_RULES)
    await running.post({"messages": [m for turn in turns for m in turn["messages"]]}, MESSAGES)
    assert b"mer" not in upstream.last.body


async def test_the_system_prompt_is_the_same_on_every_turn(proxy, upstream):
    running, asked = await proxy(THREE_RULES), "It is Summer2026! today."
    for turns in ([asked], [asked, "Noted.", "Go on."]):
        await running.post(ask(*turns, system="Use `DB_PASSWORD=Summer2026!`."), MESSAGES)
    first, second = (request.json for request in upstream.received)
    assert (first["system"], first["messages"]) == (second["system"], second["messages"][:1])
    assert leaks_in(str(second)) == []


@pytest.mark.parametrize("added", ["", "2", "_old"])
async def test_a_restored_key_is_never_taken_for_made_up(proxy, upstream, added):
    running, line = await proxy(THREE_RULES), "DB_PASSWORD=Summer2026$"
    upstream.reply = lambda sent: calling(sent.json["messages"][1]["content"][0]["content"] + added)
    delivered = written_in(await running.post(tool_turn(MESSAGES, line), MESSAGES))
    upstream.reply = ScriptedReply("Done.")
    await running.post(resent(delivered, result=delivered), MESSAGES)
    assert (delivered, b"Summer" in upstream.last.body) == (line + added, False)


async def test_a_key_that_was_made_up_for_one_client_is_a_secret_of_anothers(proxy, upstream):
    running, upstream.reply = await proxy(THREE_RULES), calling(DUMMY)
    await running.post(ask("Write a test."), MESSAGES)
    await running.post(resent(DUMMY), MESSAGES, headers={"x-api-key": "b"})
    assert DUMMY not in upstream.last.body.decode()


async def test_blanks_before_a_reply_do_not_make_its_error_a_success(proxy, upstream):
    chunks = [b"\n", b" ", calling(UNKNOWN).body("openai-chat")]
    upstream.answer = lambda request: stream(request, chunks, headers={})
    assert (await (await proxy(THREE_RULES)).post(ask("Go on."))).status == 400


async def test_a_result_beside_a_stored_history_takes_the_kind_of_its_call(proxy, upstream):
    running = await proxy(THREE_RULES)
    upstream.reply = ScriptedReply("", (ScriptedCall("read", {"path": "a.py"}),))
    reply = json.loads((await running.post({"input": "Read it."}, RESPONSES)).data)
    result = {"type": "function_call_output", "call_id": reply["output"][-1]["call_id"]}
    body = {"input": [result | {"output": "Ann wrote it."}], "previous_response_id": reply["id"]}
    await running.post(body, RESPONSES)
    assert upstream.last.json == body


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_signed_turn_goes_back_as_the_model_wrote_it(proxy, upstream, restarts):
    running, asked = await proxy(THREE_RULES), "Ask Globex about /srv/Globex/a.py today."
    (name,) = await tokens_for(running, upstream, asked)
    said = f"{name} owns /srv/Globex/a.py, says Ann."

    async def answer(request):
        events = thinking_events(MESSAGES, ScriptedReply(said, calling(said).tool_calls), "Hm.")
        return await stream(request, framed(events))

    upstream.answer = answer
    delivered = written_in(await running.post(ask(asked, stream=True), MESSAGES))
    if restarts:
        await running.stop()
        running = await proxy(THREE_RULES)
    turn = [
        {"type": "thinking", "thinking": "Hm.", "signature": "AA"},
        {"type": "text", "text": delivered},
        {"type": "tool_use", "id": "c1", "name": "write", "input": {"text": delivered}},
    ]
    await running.post(ask(asked, turn), MESSAGES)
    _, text, call = upstream.last.json["messages"][1]["content"]
    assert (delivered.startswith("Globex owns"), text["text"], call["input"]["text"]) == (
        True,
        said,
        said,
    )


async def test_a_key_that_the_model_made_up_stays_and_any_other_gets_a_stand_in(proxy, upstream):
    running, upstream.reply = await proxy(THREE_RULES), calling(f'token = "{DUMMY}"')
    delivered = written_in(await running.post(ask("Write a test."), MESSAGES))
    body = resent(delivered, "Write a test.", result=f"def test():\n    {delivered}")
    await running.post(body, MESSAGES)
    assert (upstream.last.json, warnings_of(running)) == (body, [])

    upstream.reply = lambda received: calling(tokens_in(received.body)[0])
    assert written_in(await running.post(resent(f'token = "{KEY}"'), MESSAGES)) == KEY
    await running.stop()
    assert KEY not in upstream.last.body.decode() + everything_stored()


async def test_block_refuses_a_made_up_key_too(proxy, upstream):
    running, upstream.reply = await proxy(f'{THREE_RULES}in_code = "block"'), calling(DUMMY)
    await running.post(ask("Write a test."), MESSAGES)
    assert (await running.post(resent(DUMMY), MESSAGES)).status == 424


@pytest.mark.parametrize("value", ["O'Neil", 'Big "Co"', "A$AP Media", "Back\\slash", "Ann\nLee"])
async def test_a_model_that_quotes_what_it_sees_gives_a_shell_the_value(proxy, upstream, value):
    def echoing(received):
        seen = (
            received.json["messages"][0]["content"].removeprefix("Thank ").removesuffix(" today.")
        )
        return calling("printf %s '{}'".format(seen.replace("'", "'\\''")))

    running = await proxy(f"[[rule]]\nwords = [{json.dumps(value)}]")
    upstream.reply = echoing
    command = written_in(await running.post(ask(f"Thank {value} today."), MESSAGES))
    assert len(tokens_in(upstream.last.body)) > 1
    assert subprocess.check_output(["sh", "-c", command], text=True) == value


async def test_a_client_with_many_values_evicts_only_its_own(proxy, upstream):
    running = await proxy(f"[limits]\nstand_in_bytes = 50_000\n{THREE_RULES}")
    (address,) = await tokens_for(running, upstream, "Write to ann@example.com today.")
    for batch in range(5):
        many = ", ".join(f"user{batch}x{n}@example.com" for n in range(200))
        await running.post(ask(f"Write to {many}."), headers={"x-api-key": "their-key-0123456789"})
    upstream.reply = calling(address)
    assert written_in(await running.post(compacted(address), MESSAGES)) == "ann@example.com"


async def test_an_anchor_with_a_stand_in_for_a_name_in_source_is_no_invention(proxy, upstream):
    running, source = await proxy(THREE_RULES), 'def greet():\n    return hello("Globex", {})\n'
    (name,) = await tokens_for(running, upstream, "Ask Globex today.")
    for number in range(6):
        body = tool_turn(MESSAGES, source.format(number), {"file_path": "a.py"})
        body["messages"].insert(0, {"role": "user", "content": f"Ask Globex {number} times."})
        edit = {"old_string": source.format(number).replace("Globex", name), "new_string": "pass"}
        upstream.reply = ScriptedReply("", (ScriptedCall("Edit", edit),))
        await running.post(body, MESSAGES)
    await running.stop()
    assert set(warnings_of(running)) == {"rule.in_code"}


async def test_a_name_in_source_warns_once_in_a_conversation_and_is_never_logged(proxy, upstream):
    running = await proxy(THREE_RULES, 'faults = [{ kind = "drop-words", words = ["continue"] }]')
    for conversation, result in [("a", "f(Ann);"), ("a", "g(Ann, Globex);"), ("b", "f(Ann);")]:
        body = tool_turn(
            MESSAGES,
            f"{result} continue;",
            {"path": "Globex/a.js"} if "G" in result else {"path": "a.js"},
        )
        await running.post(body, MESSAGES, headers={"x-hopdiff-conversation": conversation})
    await running.stop()
    assert [event["conversation"] for event in running.events("rule.in_code")] == ["a", "a", "b"]
    assert running.events("integrity.corrupted")
    assert leaks_in(running.output.getvalue()) == []
