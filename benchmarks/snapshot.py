"""Write what hopdiff says of each case and recording in a folder, to hold a rewrite against.

Run it before and after, and compare the two folders with `diff -r`. It uses only commands and the
public API, so it also runs on an older commit. Ids and times are left out.
"""

import argparse
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from click.testing import CliRunner

from benchmarks.rig.recordings import (
    CHAT,
    Call,
    Case,
    cases_in,
    recorded_call,
    send,
    serving,
    turns,
)
from hopdiff.cli.main import hopdiff
from hopdiff.integrity import InputError, compare, find_spans
from hopdiff.proxy import start_proxy

Outputs = Iterator[tuple[str, object]]

_RULES = """
[[rule]]
words = ["continue", "value", "weather", "Paris", "John"]
[[rule]]
preset = "email"
[[rule]]
preset = "secret"
"""
_VARYING = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+Z?|\b\d\d:\d\d:\d\d\b|127\.0\.0\.1:\d+")
_VARYING_KEYS = re.compile(r"(.*_)?ms|time|hash|previous|seq")


def cases(folder: Path, pattern: str) -> Iterator[Case]:
    return (case for path in sorted(folder.glob(pattern)) for case in cases_in(path))


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def run(*arguments: str, **files: str) -> str:
    for name, text in files.items():
        Path(name).write_bytes(text.encode(errors="surrogatepass"))
    ran = CliRunner().invoke(hopdiff, arguments, env={"COLUMNS": "200"}, standalone_mode=False)
    return f"{ran.output}exit {ran.return_value or ran.exit_code} {ran.exception or ''}"


def verdicts(folder: Path) -> Outputs:
    for case in cases(folder, "pairs*.jsonl"):
        apis = ["--api", case["api"], "--received-api", case.get("received_api", case["api"])]
        sides = {"a": case["sent"], "b": case["received"]}
        yield case["name"], run("diff", "a", "b", *apis, "--direction", case["direction"], **sides)
        yield case["name"], run("diff", "a", "b", "--json")
    for call in recorded_calls(folder):
        for body in (call.request, call.reply):
            with suppress(InputError):
                yield call.name, repr(compare(body, re.sub(rb" (the|is|a) ", b" ", body, count=2)))


def scrubs(folder: Path) -> Outputs:
    for case in cases(folder, "scrubs.jsonl"):
        api = ["--api", case["api"]] if case.get("api") else []
        files = {"a": case["text"], "rules": f'[server]\nkey_file = "key"\n{case["rules"]}'}
        yield case["name"], run("scrub", "a", "--config", "rules", "--explain", *api, **files)
    for case in cases(folder, "conversations/*"):
        texts = [m["content"] for m in case["messages"] if isinstance(m["content"], str)]
        yield case["id"], digest(repr([[tuple(s) for s in find_spans(t)] for t in texts]).encode())


def answers(folder: Path) -> Outputs:
    for case in (*cases(folder, "answers*.jsonl"), *cases(folder, "model-replies.jsonl")):
        (root := Path(digest(case["source"].encode()))).mkdir(exist_ok=True)
        (root / Path(case["file"]).name).write_text(case["source"])
        answer = case.get("answer") or case["reply"]
        yield case.get("name", ""), run("gate", "--text", "a", "--root", root.name, a=answer)


def recorded_calls(folder: Path) -> Iterator[Call]:
    return map(recorded_call, cases(folder, "recordings/providers*"))


def conversation_calls(folder: Path) -> Iterator[Call]:
    for case in cases(folder, "conversations/*"):
        places = [at for at, one in enumerate(case["messages"]) if one["role"] == "assistant"]
        for at, bodies in zip(places, turns(case["messages"]), strict=True):
            yield Call(f"{case['id']}/{at}", CHAT, *bodies)


def through_a_proxy(calls: Iterable[Call], rules: str, then: Iterable[str] = ()) -> Outputs:
    """`then` is a command to run on each conversation."""
    names, arrived = dict[str, str](), list[str]()

    def answer(body: bytes, _: object) -> Call:
        arrived.append(digest(body))
        return call

    def stable(text: str) -> str:
        named = re.sub(r"\b[0-9a-f]{8}(?:[0-9a-f]{8})?\b", lambda m: names.get(m[0], m[0]), text)
        return _VARYING.sub("…", named)

    def stable_json(line: str) -> str:
        fields = json.loads(line).items()
        return stable(json.dumps({k: v for k, v in sorted(fields) if not _VARYING_KEYS.match(k)}))

    Path("config").write_text(f'[server]\nkey_file = "key"\n[ledger]\nstore = "ledger"\n{rules}')
    with serving(answer) as url, start_proxy(url, config="config") as proxy:
        for call in calls:
            exchange, status, body = send(proxy.url, call)
            names |= {exchange: call.name, exchange[:8]: call.name}
            delivered = body and digest(stable(body.decode("latin-1")).encode())
            yield call.name, (status, arrived.pop() if arrived else None, delivered)
    for line in sorted(stable_json(json.dumps(event)) for event in proxy.events):
        yield "event", line
    records = run("log", "--ledger", "ledger", "--json", "--limit", "99999").splitlines()[:-1]
    for line in sorted(map(stable_json, records)):
        yield "record", line
    yield "summary", stable(run("summary", "--ledger", "ledger"))
    conversations = dict.fromkeys(json.loads(line)["conversation"] for line in records)
    for conversation in conversations if then else ():
        yield "conversation", stable(run(*then, conversation, "--ledger", "ledger"))


PARTS: dict[str, Callable[[Path], Outputs]] = {
    "verdicts": verdicts,
    "scrubs": scrubs,
    "answers": answers,
    "providers": lambda folder: through_a_proxy(recorded_calls(folder), _RULES),
    "rules": lambda folder: through_a_proxy(conversation_calls(folder), _RULES),
    "conversations": lambda folder: through_a_proxy(
        conversation_calls(folder), "", ["show", "--conversation"]
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=lambda name: Path(name).resolve())
    parser.add_argument("out", type=lambda name: Path(name).resolve())
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for part in options.only:
        written = (options.out / f"{part}.txt").open("w", errors="backslashreplace")
        with written, TemporaryDirectory() as folder, chdir(folder):
            Path("key").write_bytes(bytes(range(32)))
            for name, output in PARTS[part](options.cases):
                print(f"{name}: {output}", file=written)


if __name__ == "__main__":
    main()
