import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.bodies import APIS, ask, encode, with_tool_result
from support.proxies import NAMES, PASS

IN_CODE = "See:\n```\nx = Zephyrine\n```"
KEY = "sk-" + "proj-Ab3" * 5


async def test_a_match_in_code_alerts_once_for_each_message_and_without_its_text(proxy, upstream):
    running = await proxy(NAMES + 'in_code = "alert"')
    turns = [IN_CODE, "Yes.", "And?", "So.", IN_CODE + "\nAgain."]
    for count in (1, 3, 5):
        await running.post(ask(*turns[:count]))
    assert upstream.last.json == ask(*turns)
    assert [(e["rule"], e["pointer"], e["line"]) for e in running.events("rule.in_code")] == [
        ("clients", "/messages/0/content", 3),
        ("clients", "/messages/4/content", 3),
    ]
    assert "Zephyrine" not in running.output.getvalue()


@pytest.mark.parametrize(
    "body",
    [ask(IN_CODE), with_tool_result("Zephyrine"), with_tool_result("", '{"a": "\\u005aephyrine"}')],
)
async def test_block_refuses_a_match_in_code_or_tool_traffic_every_time(proxy, upstream, body):
    running = await proxy(NAMES + 'in_code = "block"')
    for _ in range(2):
        reply = await running.post(body)
        assert (reply.status, reply.headers["X-Hopdiff-Refused"]) == (400, "rule")
        assert b"Zephyrine" not in reply.data
    assert upstream.received == []


async def test_a_secret_in_code_alerts_by_default_and_one_in_prose_is_replaced(proxy, upstream):
    running = await proxy('[[rule]]\npreset = "secret"\nreplace = "[SECRET]"')
    await running.post(ask(f"My key is {KEY} and it fails:\n```\nKEY={KEY}\n```"))
    assert upstream.last.json == ask(f"My key is [SECRET] and it fails:\n```\nKEY={KEY}\n```")
    assert len(running.events("rule.in_code")) == 1
    assert KEY not in running.output.getvalue()


async def test_words_come_from_a_file_as_people_save_it(proxy, upstream, tmp_path):
    (tmp_path / "names.txt").write_bytes("\ufeffZoë \r\n\r\n# a comment\r\nAnn Lee".encode())
    running = await proxy('[[rule]]\nname = "n"\nwords_file = "names.txt"\nreplace = "X"')
    await running.post(ask("Zoë and Ann Lee left a comment."))
    assert upstream.last.json == ask("X and X left a comment.")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_a_placeholder_in_a_tool_call_alerts(proxy, upstream, api, stream):
    running = await proxy(NAMES)
    body = encode(ask("Greet Zephyrine.", api=api, stream=stream))
    upstream.reply = ScriptedReply("Hello [NAME].", (ScriptedCall("write", {"text": "Hello."}),))
    await running.post(body, api)
    assert running.events("rule.placeholder") == []
    upstream.reply = ScriptedReply(
        "", (ScriptedCall("write", {"text": "Hello [NAME]."}),), chars_per_delta=2
    )
    await running.post(body, api)
    assert [event["rule"] for event in running.events("rule.placeholder")] == ["clients"]


async def test_a_placeholder_in_an_edit_block_alerts(proxy, upstream):
    running = await proxy(NAMES)
    upstream.reply = ScriptedReply("a.js\n<<<<<<< SEARCH\n=======\n// By [NAME]\n>>>>>>> REPLACE\n")
    await running.post(ask("Credit Zephyrine."))
    assert [event["rule"] for event in running.events("rule.placeholder")] == ["clients"]


async def test_a_known_path_with_another_apis_body_warns_once(proxy, upstream):
    running = await proxy(NAMES, PASS)
    for body in (ask("Hi."), ask("Hi.", api="gemini"), ask("Hi Zephyrine.", api="gemini")):
        await running.post(body)
    (warning,) = running.events("rule.not_applied")
    assert warning["exchange"] == running.exchanges[1].id
    assert running.events("exchange")[-1]["sent_on"] == {"clients": 1}
