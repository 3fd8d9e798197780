"""Time `blame`, text search and `summary` on a large ledger, as multiples of `log --limit 1`."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from multidict import CIMultiDict

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.alerts import Alerts
from hopdiff.proxy.config.faults import DropWords
from hopdiff.proxy.config.settings import Config, RouteSettings
from hopdiff.proxy.exchange import Ending, Exchange
from hopdiff.proxy.ledger.appender import Appender
from hopdiff.proxy.ledger.database import connect
from hopdiff.proxy.ledger.schema import migrate
from hopdiff.proxy.pipeline.pipeline import Pipeline
from hopdiff.proxy.routes import Route

_SYSTEM = "You are a careful reviewer.\nQuote each line exactly as it stands."
_OLD = "if (ledger.isAncient) skipAhead();"
QUERIES = {
    "blame, a quote in the oldest exchange": ["blame", "--quote", _OLD],
    "blame, an absent quote of rare words": ["blame", "--quote", "frobnicate(quux_total)"],
    "blame, an absent quote of common words": ["blame", "--quote", "if self.name: return value;"],
    "blame, a quote in every exchange": ["blame", "--quote", _SYSTEM.split("\n")[1]],
    "text search, oldest exchange": ["log", "--text", "ISANCIENT"],
    "text search, absent, not ASCII": ["log", "--text", "Привет, Straße"],
    "text search, common": ["log", "--text", "return"],
    "summary": ["summary"],
}


def _exchanges() -> Iterator[Exchange]:
    """Conversations have four turns of source code. One in fifty goes through a careless hop."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source, chance = "".join(path.read_text("utf-8") for path in files), random.Random(1)
    pipeline = Pipeline(
        Config(), [], b"k" * 32, Alerts(Config(), [], lambda event: None), lambda exchange: None
    )
    sound, careless = (
        Route(RouteSettings(upstream="http://127.0.0.1:9", faults=faults))
        for faults in ((), (DropWords(("continue",)),))
    )

    def excerpt(size: int) -> str:
        return source[(start := chance.randrange(len(source) - size)) : start + size]

    opening = _OLD
    while True:
        messages = [{"role": "system", "content": _SYSTEM}]
        route = careless if chance.random() < 0.02 else sound
        for _ in range(4):
            messages.append({"role": "user", "content": f"{opening}\n{excerpt(750)}"})
            flow = pipeline.begin(route, "POST", "/v1/chat/completions", "", CIMultiDict())
            flow.request_body(json.dumps({"model": "m", "messages": messages}).encode())
            reply, opening = ScriptedReply(excerpt(100), id=flow.id), ""
            flow.reply_headers(200, CIMultiDict({"Content-Type": "application/json"}))
            flow.reply_data(reply.body("openai-chat"))
            flow.reply_end(Ending.COMPLETE)
            yield flow.finish()
            messages.append({"role": "assistant", "content": reply.text})


def fill(store: str, count: int) -> None:
    engine, exchanges = connect(store, writing=True), _exchanges()
    with engine.begin() as connection:
        migrate(connection)
    appender = Appender(engine, Config())
    for done in range(0, count, 50):
        appender.append(list(islice(exchanges, min(50, count - done))), None)
    engine.dispose()


def seconds(store: str, arguments: list[str]) -> float:
    started, program = time.perf_counter(), Path(sys.executable).with_name("hopdiff")
    subprocess.run([program, *arguments, "--ledger", store], capture_output=True, check=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ledger", help="a file or a postgresql:// URL to fill; else a new file")
    parser.add_argument("--exchanges", type=int, default=100_000, help="0 for one that is full")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = options.ledger or f"{folder}/ledger.db"
        fill(store, options.exchanges)
        queries = {"`log --limit 1`": ["log", "--limit", "1"]} | QUERIES
        # Each round runs every query, so that drift meets them alike.
        rounds = [[seconds(store, q) for q in queries.values()] for _ in range(options.rounds)]
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    print("| | s | ÷ `log --limit 1` |\n|---|---|---|")
    for name, median in zip(queries, medians, strict=True):
        print(f"| {name} | {median:.2f} | {median / medians[0]:.1f} |")


if __name__ == "__main__":
    main()
