"""Ask for reviews through a router that hopdiff cannot tap, until the quote watch names it."""

from contextlib import AsyncExitStack
from dataclasses import replace
from typing import NamedTuple

from ...integrity.dialects.prompts import Prompt
from ...proxy.config.faults import DropWords
from ...proxy.config.locations import OFF
from ...proxy.config.settings import Config, LedgerSettings, OutboundSettings, RouteSettings
from ...proxy.reporting.log import Log, LogEvent
from ...proxy.server.proxy import Server
from ..calls.client import Target, open_client
from ..calls.schemas import finding_schema
from ..prompts import fenced, prompt

_LOOPS = {
    "orders.js": ("order", "order.cancelled", "ship(order);"),
    "users.js": ("user", "!user.email", "remind(user);"),
    "photos.js": ("photo", "photo.isPrivate", "publish(photo);"),
    "invoices.js": ("invoice", "invoice.paid", "chase(invoice);"),
    "tasks.js": ("task", "task.done", "schedule(task);"),
}


class Scene(NamedTuple):
    exchanges: int

    suspicion: LogEvent | None
    """A real model may never quote the damaged lines, and then nothing is suspected."""


async def run_hidden_router(model: Target) -> Scene:
    events: list[LogEvent] = []
    upstream, version = model.dialect.provider.split_version(model.base_url)
    async with AsyncExitStack() as opened:
        careless = RouteSettings(upstream=upstream, faults=(DropWords(("continue",)),))
        router = await opened.enter_async_context(_proxy(careless, Log(lambda event: None)))
        plain = RouteSettings(upstream=router.url)
        hopdiff = await opened.enter_async_context(_proxy(plain, Log(events.append)))
        async with open_client(replace(model, base_url=hopdiff.url + version)) as client:
            for name, loop in _LOOPS.items():
                turns = [fenced(name, _source(*loop))]
                await client.ask(Prompt(turns, prompt("audit"), schema=finding_schema()))
    suspicion = next((event for event in events if event["event"] == "path.suspect"), None)
    asked = [event["exchange"] for event in events if event["event"] == "exchange"]
    return Scene(asked.index(suspicion["exchange"]) + 1 if suspicion else len(asked), suspicion)


def _proxy(route: RouteSettings, log: Log) -> Server:
    ledger, outbound = LedgerSettings(store=OFF), OutboundSettings(proxy="environment")
    config = Config(ledger=ledger, outbound=outbound, routes=(route,))
    return Server(config.on_free_port(), log, may_trace=False)


def _source(item: str, condition: str, action: str) -> str:
    return f"for (const {item} of {item}s) {{\n  if ({condition}) continue;\n  {action}\n}}\n"
