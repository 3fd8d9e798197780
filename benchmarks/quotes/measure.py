"""Measure the quote watch on a folder of recorded conversations. It exits 1 on a false alarm."""

import argparse
import asyncio
import random
import statistics
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from aiohttp import web

from ..rig import peers
from ..rig.processes import free_port, running
from ..rig.recordings import CHAT, Conversation, read_conversations, turns
from .replay import Replay
from .routers import Damage, Router

_WORDS = "continue cursor self return None import else raise isinstance kwargs".split()
ROUTERS = [
    *(Router(word) for word in _WORDS),
    *(Router(word, repairs=0.2) for word in ("continue", "self", "None", "raise")),
    Router("name", "[NAME]"),
    Router("value", "[REDACTED]", repairs=0.2),
    Router("True", "1"),
    Router("continue", "proceed"),
    Router("data", "stuff"),
    Router(">", "&gt;"),
    Router('"', '\\"'),
]
_MOST_INVENTED = 0.001
_CLEAN_CONVERSATIONS = 5


def false_alarms(conversations: list[Conversation]) -> bool:
    replay, counts = Replay(), Counter({"quote.invented": 0, "path.suspect": 0})
    for conversation in conversations:
        exchanges = list(replay.exchanges(conversation))
        counts["replies"] += len(exchanges)
        counts["conversations told"] += len({exchange.conversation for exchange in exchanges})
        for exchange in exchanges:
            counts["lines echoed"] += exchange.echoed
            news = [alert for alert in exchange.alerts if not alert.is_repeat]
            counts.update({alert.event for alert in news})
            for alert in news:
                print(alert, file=sys.stderr)
    print(f"{len(conversations):,} conversations as recorded:")
    print("\n".join(f"  {name}: {number:,}" for name, number in counts.items()))
    return (
        counts["path.suspect"] > 0 or counts["quote.invented"] > _MOST_INVENTED * counts["replies"]
    )


def named_after(router: Router, conversations: list[Conversation], seed: int) -> tuple[int, bool]:
    """Count the conversations that quote the word, up to the alert. The path starts out clean."""
    rng, replay, used = random.Random(seed), Replay(), 0
    for at, conversation in enumerate(rng.sample(conversations, len(conversations))):
        damaged = Damage(router, rng).to(conversation)
        is_used = Damage(router._replace(repairs=0), rng).to(conversation) != conversation
        if at < _CLEAN_CONVERSATIONS:
            damaged, is_used = conversation, False
        elif not is_used:
            continue
        used += is_used
        for exchange in replay.exchanges(damaged):
            if any(alert.excerpts.get("lost") == router.word for alert in exchange.alerts):
                return used, True
    return used, False


async def _replay_through(url: str, conversations: list[Conversation], port: int) -> None:
    replies: dict[str, bytes] = {}

    async def answer(request: web.Request) -> web.Response:
        await request.read()
        return web.Response(body=replies.pop(request.query["n"]), content_type="application/json")

    app = web.Application(client_max_size=2**27)
    app.router.add_post(CHAT, answer)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for number, (request, reply) in enumerate(t for c in conversations for t in turns(c)):
            replies[str(number)] = reply
            async with session.post(f"{url}{CHAT}?n={number}", data=request) as response:
                await response.read()
    await runner.cleanup()


def cost(conversations: list[Conversation], is_watching: bool) -> tuple[float, float]:
    """Return the CPU seconds and the megabytes of `hopdiff serve`, with a ledger and no rules."""
    port, upstream = free_port(), free_port()
    with TemporaryDirectory() as name:
        launch = peers.hopdiff(folder := Path(name), port, f"http://127.0.0.1:{upstream}")
        (folder / f"hopdiff-{port}.toml").write_text(
            f'[watch]\nquotes = {str(is_watching).lower()}\n[[route]]\nupstream = "http://127.0.0.1:{upstream}"'
        )
        with running(launch, port, folder / "log") as server:
            before = server.cpu_seconds()
            asyncio.run(_replay_through(server.url, conversations, upstream))
            time.sleep(1)  # Let it finish writing the ledger.
            return server.cpu_seconds() - before, server.megabytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["alarms", "routers", "cost"])
    parser.add_argument("--orders", type=int, default=3, help="Shuffle them so many times.")
    options = parser.parse_args()
    if not (conversations := read_conversations(options.folder)):
        parser.error(f"{options.folder} holds no .jsonl or .jsonl.xz file of conversations")
    has_failed = options.only in (None, "alarms") and false_alarms(conversations)
    if options.only in (None, "routers"):
        print("\n| A router that | Conversations that quote it, until it is named |\n|---|---|")
        for router in ROUTERS:
            found = [named_after(router, conversations, seed) for seed in range(options.orders)]
            cells = (str(used) if is_named else f"not in {used}" for used, is_named in found)
            print(f"| {router} | {', '.join(cells)} |", flush=True)
    if options.only in (None, "cost"):
        rounds = [[cost(conversations, is_on) for is_on in (False, True)] for _ in range(3)]
        ratio = statistics.median(on[0] / off[0] for off, on in rounds)
        (_, megabytes_off), (_, megabytes_on) = rounds[-1]
        print(f"\nWith the watch, CPU is {ratio:.2f} times as much.")
        print(f"Memory is {megabytes_on:.0f} MB, against {megabytes_off:.0f} MB.")
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
