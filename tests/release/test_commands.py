"""The exit code and JSON of each command that needs no ledger."""

import asyncio
import json
import shutil

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import CASES
from support.commands import hopdiff, hopdiff_here
from support.proxies import DROP_CONTINUE, NAMES, free_port

REAL = {"file": "loop.js", "line": 4, "quote": "    if (item.skip) continue;", "claim": "Odd."}
INVENTED = REAL | {"quote": "    if (item.skip) ;"}


def outcome(result):
    return {"code": result.code, "json": result.json}


async def test_each_command(as_released, release, proxy, upstream, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(release / "loop.js", tmp_path)
    shutil.copytree(CASES / "run-v1", tmp_path / "run")
    # The sweep meets the proxy's key, and would skip a random one that happens to look binary.
    (tmp_path / "data/hopdiff").mkdir(parents=True)
    files = {
        "data/hopdiff/digest.key": "k" * 32,
        "findings.json": json.dumps([REAL, INVENTED]),
        "answer.md": "The bridge opened in 1932 [1]. It was never painted [1].",
        "source.txt": "The bridge opened in 1932. It was painted grey.",
        "rules.toml": NAMES,
        "note.txt": "Zephyrine keeps the password in `zephyrine.txt`.",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    verdict = {"verdict": "BLOCK", "quote": "keeps the password"}
    upstream.reply = lambda received: ScriptedReply(
        json.dumps(verdict if b"the password" in received.body else [REAL, INVENTED])
    )
    address, model = f"127.0.0.1:{free_port()}", f"--model m --base-url {upstream.url}/v1"
    gateway = await proxy(route=DROP_CONTINUE, upstream_url=f"http://{address}")
    commands = {
        "gate": "gate findings.json --sweep skip",
        "cite": "cite answer.md --source 1=source.txt",
        "judge": f"judge note.txt --policy source.txt {model}",
        "review": f"review loop.js --lens bugs {model}",
        "ab report": "ab report run",
        "ab score": "ab score run --match exact",
        "probe": f"probe --model m --base-url {gateway.url}/v1 --listen {address}",
    }
    seen = {}
    for name, line in commands.items():
        seen[name] = outcome(await asyncio.to_thread(hopdiff_here, *line.split(), "--json"))
    seen["demo"] = outcome(await hopdiff("demo", "--json"))
    seen["scrub"] = hopdiff_here("scrub", "note.txt", "--config", "rules.toml").out
    (seen["sarif"],) = json.loads((tmp_path / ".hopdiff-review/review.sarif").read_text())["runs"]
    del seen["sarif"]["tool"]
    as_released("commands", seen)


def test_a_review_that_the_release_began_is_resumed_without_a_call(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    shutil.copy(release / "loop.js", tmp_path)
    saved = json.loads(
        shutil.copy(release / "review.json", tmp_path / "out/review.json").read_text()
    )
    model = ("--model", "m", "--base-url", "http://127.0.0.1:18471/v1")
    result = hopdiff_here("review", "loop.js", "--lens", "bugs", "--out", "out", *model, "--json")
    assert result.json["findings"] == saved["findings"] != []
