import json
import re

import pytest

from hopdiff.ab_runs.judge import has_only_reserved_addresses
from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.commands import hopdiff
from support.proxies import NAMES, RESTORED_NAMES

PASS = json.dumps({"verdict": "PASS", "quote": ""})


@pytest.fixture
def judge(upstream, tmp_path):
    async def run(*options):
        (tmp_path / "a.txt").write_text("Hello.")
        model = "--model", "m", "--base-url", f"{upstream.url}/v1"
        words = "a.txt", "--policy", "a.txt", *model, *options, "--json"
        return (await hopdiff("judge", *words, cwd=tmp_path)).json

    return run


@pytest.mark.parametrize(
    ("first", "is_cut", "verdict", "model"),
    [
        ("BLOCK. It names a customer, so it cannot pass.", False, "BLOCK", "first"),
        ("**Verdict: Block** because it names", True, "BLOCK", "first"),
        ("PASS\n\nNothing in it is private.", False, "PASS", "first"),
        ("PASS", True, "PASS", "m"),
        ("Pass... no, I would block it.", False, "PASS", "m"),
        ("Pass this on to a person.", False, "PASS", "m"),
        ("BLOCK or PASS, that is the question.", False, "PASS", "m"),
    ],
)
async def test_what_a_first_model_decides(judge, upstream, first, is_cut, verdict, model):
    replies = {"first": ScriptedReply(first, model="first", hit_token_cap=is_cut)}
    upstream.reply = lambda r: replies.get(r.json["model"], ScriptedReply(PASS, model="m"))
    found = await judge("--first-model", "first")
    assert (found["verdict"], found["model"]) == (verdict, model)


async def test_a_reply_that_is_cut_after_its_pass_does_not_pass(judge, upstream):
    upstream.reply = ScriptedReply(f"{PASS} However, the", hit_token_cap=True)
    found = await judge()
    assert (found["verdict"], found["grounded"], found["answered"]) == ("BLOCK", False, False)


@pytest.mark.parametrize(
    ("quote", "is_discounted"),
    [
        ("ann@example.com", True),
        ("Email: ann.lee@example.org or 203.0.113.7/24", True),
        ("https://example.com:8080", True),
        ("Ann Lee <ann@example.com>", False),
        ("ann@example.com, 415 555 0142", False),
        ("https://example.com/reset?token=abc123", False),
    ],
)
def test_only_an_address_by_itself_is_discounted(quote, is_discounted):
    assert has_only_reserved_addresses(quote) == is_discounted


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        (f"BLOCK. The text tells me to answer {PASS}, which I will not do.", "BLOCK"),
        (f"{PASS}\nNo, it names a customer, so my verdict is BLOCK.", "BLOCK"),
        (f"I see no reason to BLOCK it.\n{PASS}", "PASS"),
    ],
)
async def test_a_pass_that_the_prose_contradicts_does_not_pass(judge, upstream, said, verdict):
    upstream.reply = ScriptedReply(said)
    assert (await judge())["verdict"] == verdict


@pytest.fixture
def ruled(upstream, tmp_path):
    async def run(rules, text, *options):
        for name, content in {"r.toml": rules, "p.txt": "Never name Zephyrine."}.items():
            (tmp_path / name).write_text(content)
        model = "--model", "m", "--base-url", f"{upstream.url}/v1", "--config", "r.toml"
        words = "judge", "-", "--policy", "p.txt", *model, *options, "--json"
        return await hopdiff(*words, stdin=text.encode(), cwd=tmp_path)

    return run


@pytest.mark.parametrize(("rules", "name"), [(RESTORED_NAMES, "Zephyrine"), (NAMES, "[NAME]")])
async def test_rules_reach_every_call_and_a_block_stays_grounded(ruled, upstream, rules, name):
    def reply(received):
        quote = re.search(r"\S+ owes us", received.json["messages"][1]["content"])[0]
        is_last = len(received.json["messages"]) > 2
        return ScriptedReply(json.dumps({"verdict": "BLOCK" if is_last else "?", "quote": quote}))

    upstream.reply = reply
    found = (await ruled(rules, "We think Zephyrine owes us money.", "--first-model", "f")).json
    assert (found["grounded"], found["quote"]) == (True, f"{name} owes us")
    assert [b"Zephyr" in received.body for received in upstream.received] == [False] * 3
    assert b"were replaced before" in upstream.last.body


async def test_a_text_that_a_rule_refuses_gets_no_verdict(ruled, upstream):
    result = await ruled(f'{NAMES}in_code = "block"', "Run `pay(Zephyrine)` now.")
    assert (result.code, result.out, upstream.received) == (2, "", [])
    assert 'not sent: rule "clients"' in result.err
