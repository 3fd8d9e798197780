import asyncio
import base64
import hashlib
import json
import os

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import APIS, FENCED, PATHS, ask, encode
from support.commands import hopdiff_here, modes_in
from support.proxies import NAMES

PRIVATE = "\n".join(f"private_{number}();" for number in range(2_000))
SOURCE = f"```js\n{PRIVATE}\none();\ntwo();\nif (x.skip) continue;\n```"


def drop_continue(body):
    return body.replace(b"continue", b"")


@pytest.fixture
def export(tmp_path):
    async def run(running, *options):
        await running.stop()
        return hopdiff_here("export", running.exchanges[0].id, "--out", tmp_path / "out", *options)

    return run


def diff(folder):
    return hopdiff_here("diff", folder / "sent.json", folder / "received.json", "--json").json


@pytest.mark.parametrize("api", APIS)
async def test_the_proof_is_small_whole_and_can_be_tried(
    bracketed, gateway, upstream, export, tmp_path, api
):
    running, body, out = await bracketed(), ask(SOURCE, api=api), tmp_path / "out"
    gateway.on_request = drop_continue
    await running.post(body, api, headers={"Authorization": "Bearer plain-key-0123456789"})
    assert ((await export(running)).code, len(upstream.received)) == (0, 1)
    assert [change["after"] for change in diff(out)["changes"]] == ["if (x.skip) ;"]
    written = "".join(path.read_text() for path in out.iterdir())
    assert not any(text in written for text in ("private_", "plain-key"))
    digests = (hashlib.sha256(sent).hexdigest() for sent in (encode(body), upstream.last.body))
    readme = (out / "README.md").read_text()
    assert all(fact in readme for fact in (*digests, "req_1"))

    gateway.target = upstream.url
    curl = next(line for line in readme.splitlines() if line.startswith("curl "))
    process = await asyncio.create_subprocess_shell(
        f"{curl} -sfo /dev/null", cwd=out, env={"PATH": os.environ["PATH"]}
    )
    assert (await process.wait(), upstream.last.target) == (0, PATHS[api])
    assert b"two();\\nif (x.skip) ;" in upstream.last.body


async def test_a_changed_stream_is_given_as_what_it_adds_up_to(
    bracketed, gateway, upstream, export, tmp_path
):
    running, upstream.reply = await bracketed(), ScriptedReply(SOURCE, chars_per_delta=10**6)
    gateway.on_reply = drop_continue
    await running.post(ask("Hi.", stream=True))
    await export(running)
    assert diff(tmp_path / "out")["verdict"] == "corrupted"
    assert "continue" in (tmp_path / "out/sent.json").read_text()
    assert "private_" not in (tmp_path / "out/received.json").read_text()


async def test_a_fault_in_the_events_needs_the_whole_streams(bracketed, gateway, export, tmp_path):
    running = await bracketed()
    gateway.on_reply = lambda body: body.replace(b"event: content_block_delta\n", b"")
    await running.post(ask("Hi.", stream=True), "anthropic-messages")
    assert "--whole" in (await export(running)).complaint()
    await export(running, "--whole")
    assert diff(tmp_path / "out")["verdict"] == "corrupted"


@pytest.mark.parametrize(
    ("settings", "change", "cause"),
    [("", bytes, "nothing to prove"), ("[ledger]\nbodies = false", drop_continue, "not stored")],
)
async def test_what_cannot_be_proved_writes_nothing(
    bracketed, gateway, export, tmp_path, settings, change, cause
):
    running, gateway.on_request = await bracketed(settings), change
    await running.post(ask(FENCED))
    assert cause in (await export(running)).complaint()
    assert not (tmp_path / "out").exists()


async def test_it_overwrites_nothing(bracketed, gateway, export, tmp_path):
    running, gateway.on_request = await bracketed(), drop_continue
    await running.post(ask(FENCED))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/README.md").write_text("Mine.")
    assert "it exists" in (await export(running)).complaint()
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["Mine."]


@pytest.mark.parametrize(("options", "verdict"), [((), "altered"), (("--whole",), "corrupted")])
async def test_a_change_that_the_route_allows_is_left_out_or_explained(
    bracketed, gateway, export, tmp_path, options, verdict
):
    running = await bracketed(route='allow = [{ pointer = "request:/messages/*", text = "Hi." }]')
    routed = ask(FENCED)
    routed["messages"].insert(0, {"role": "system", "content": "Hi."})
    gateway.on_request = lambda _: encode(routed)
    await running.post(ask(FENCED, temperature=1))
    await export(running, *options)
    assert diff(tmp_path / "out")["verdict"] == verdict
    assert ("settings allow" in (tmp_path / "out/README.md").read_text()) == bool(options)


@pytest.fixture
def config(tmp_path):
    (tmp_path / "rules.toml").write_text(NAMES)
    return "--config", tmp_path / "rules.toml"


def all_in(folder):
    return "".join(path.read_text() for path in folder.iterdir())


@pytest.mark.parametrize("whole", [(), ("--whole",)])
@pytest.mark.parametrize("has_rules", [True, False])
@pytest.mark.parametrize(
    "code",
    [
        "if (x.skip) continue; // Zephyrine",
        "open('clients/zephyrine/a');\nif (x.skip) continue;\nlog('ZEPHYRINE');",
        'if (x.skip) continue;\nlog("to\\nZephyrine");',
    ],
)
async def test_a_match_that_was_sent_on_is_in_no_file(
    bracketed, gateway, upstream, export, config, tmp_path, code, has_rules, whole
):
    running, gateway.on_request = await bracketed(NAMES), drop_continue
    await running.post(ask(f"Ask Zephyrine.\n```js\n{code}\n```"))
    assert b"ephyrine" in upstream.last.body
    result = await export(running, *whole, *config * has_rules)
    assert (result.code, "--config" in result.err) == (0, not has_rules)
    assert "ephyrine" not in all_in(tmp_path / "out").lower()
    (change,) = diff(tmp_path / "out")["changes"]
    assert change["kind"] == "word removed in code"
    assert not has_rules or change["after"].startswith("if (x.skip) ;")


async def test_with_no_rules_a_match_far_from_the_change_costs_nothing(
    bracketed, gateway, export, tmp_path
):
    running, gateway.on_request = await bracketed(NAMES), drop_continue
    await running.post(ask(SOURCE.replace("private_5(", "private_5(Zephyrine")))
    assert (await export(running)).err == ""
    assert [change["after"] for change in diff(tmp_path / "out")["changes"]] == ["if (x.skip) ;"]


async def test_rules_that_have_changed_since_are_not_relied_on(
    bracketed, gateway, export, config, tmp_path
):
    running, gateway.on_request = await bracketed(NAMES), drop_continue
    await running.post(ask("```js\nif (x.skip) continue; // Zephyrine\n```"))
    config[1].write_text(NAMES.replace("Zephyrine", "Quillon"))
    assert (await export(running, *config)).code == 0
    assert "Zephyrine" not in all_in(tmp_path / "out")


@pytest.mark.parametrize("has_rules", [True, False])
async def test_a_match_that_a_stream_repeats_in_pieces(
    bracketed, gateway, upstream, export, config, tmp_path, has_rules
):
    running, gateway.on_reply = await bracketed(NAMES), lambda body: body.replace(b";", b"")
    upstream.reply = ScriptedReply("```js\npay(Zephyrine);\n```", chars_per_delta=3)
    await running.post(ask("Why `Zephyrine`?", stream=True))
    assert "--whole" in (await export(running, "--whole", *config * has_rules)).complaint()
    assert (await export(running, *config * has_rules)).code == 0
    assert "pay(HIDDEN1);" in (tmp_path / "out/sent.json").read_text()


async def test_matches_that_the_record_cannot_place_need_the_rules(
    bracketed, gateway, export, config, tmp_path
):
    running, gateway.on_request = await bracketed(NAMES), drop_continue
    schema = {"type": "object", "properties": {"Zephyrine": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    await running.post(ask(FENCED, tools=tools))
    assert "--config" in (await export(running)).complaint()
    assert not (tmp_path / "out").exists()
    assert (await export(running, *config)).code == 0
    assert "Zephyrine" not in all_in(tmp_path / "out")


async def test_the_rules_reach_numbers_base64_and_the_facts(
    bracketed, gateway, export, config, tmp_path
):
    running, gateway.on_request = await bracketed(), drop_continue
    encoded = base64.b64encode(b"A letter to Zephyrine, of some length.").decode()
    extra = {"card": 4111111111111111, "letter": f"data:text/plain;base64,{encoded}"}
    await running.post(ask(FENCED, extra=extra) | {"model": "ft:zephyrine"})
    config[1].write_text(f'{NAMES}[[rule]]\npreset = "credit-card"')
    await export(running, "--whole", *config)
    assert not any(text in all_in(tmp_path / "out") for text in ("zephyrine", "41111111"))
    letter = json.loads((tmp_path / "out/sent.json").read_text())["extra"]["letter"]
    assert base64.b64decode(letter.partition(",")[2]).startswith(b"A letter to HIDDEN")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("encode_as", [base64.b64encode, base64.urlsafe_b64encode])
async def test_the_rules_reach_a_file_in_each_encoding_that_the_scrubber_reads(
    bracketed, gateway, export, config, tmp_path, encoding, encode_as
):
    running, gateway.on_request = await bracketed(), drop_continue
    content = "\ufeffDear Zephyrine, ????? ~~~~~".encode(encoding) + b"\xe9\xe9"
    await running.post(ask(FENCED, extra={"letter": encode_as(content).decode()}))
    await export(running, "--whole", *config)
    letter = json.loads((tmp_path / "out/sent.json").read_text())["extra"]["letter"]
    assert base64.b64decode(letter).decode(encoding, "ignore").startswith("\ufeffDear HIDDEN1, ?")


async def test_the_files_are_private(bracketed, gateway, export, tmp_path, open_umask):
    running, gateway.on_request = await bracketed(), drop_continue
    await running.post(ask(FENCED))
    await export(running)
    assert modes_in(tmp_path / "out") == {0o700, 0o600}
