"""examples/fleet without Docker: its own files, with only the addresses replaced.

Each service has a range of ports on loopback. They are fixed, so that a replica which is killed
finds its own free again, and that needs a network namespace of the tests' own.
"""

import asyncio
import re
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psycopg
import yaml
from aiohttp import web

from benchmarks.rig import peers
from benchmarks.rig.processes import Launch, running
from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import Prompt, ScriptedCall
from support.bodies import PATHS, ROOT
from support.commands import HOPDIFF
from support.ledgers import records
from support.postgres import Postgres, find_programs
from support.transcripts import request_for
from support.upstream import FakeUpstream

EXAMPLE = ROOT / "examples/fleet"
PROMETHEUS = peers.PEERS / "prometheus/usr/bin"
CHAT, MESSAGES = "openai-chat", "anthropic-messages"
REPLICAS, GATEWAYS = ("hopdiff-1", "hopdiff-2"), ("litellm-1", "litellm-2")
PROVIDERS = {
    "/openai": "https://api.openai.com",
    "/openrouter": "https://openrouter.ai",
    "/anthropic": "https://api.anthropic.com",
}
ENVIRONMENT = {
    "HOPDIFF_TOKEN": "dummy-token-0123456789",
    "LITELLM_MASTER_KEY": peers.MASTER_KEY,
    "PGPASSWORD": "dummy-password",
    **{f"{route[1:].upper()}_API_KEY": "dummy" for route in PROVIDERS},
}
_FIRST_PORTS = {
    "balancer": 0,
    **dict(zip(REPLICAS, (10_000, 20_000), strict=True)),
    **dict(zip(GATEWAYS, (10_000, 20_000), strict=True)),
}


def port_of(service, port):
    return _FIRST_PORTS[service] + int(port)


def example(name, places=None):
    """Return the file's text. `places` has what to replace besides the services' addresses."""
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "use `make test-gateways`"
    text = (EXAMPLE / name).read_text()
    for old, new in (places or {}).items():
        assert old in text
        text = text.replace(old, str(new))
    services = rf"({'|'.join(_FIRST_PORTS)}):(\d+)"
    return re.sub(services, lambda found: f"127.0.0.1:{port_of(*found.groups())}", text)


@contextmanager
def gateways(folder, adjust):
    """Run both LiteLLM replicas. `adjust` changes the example's settings in place."""
    adjust(settings := yaml.safe_load(example("litellm.yaml")))
    with ExitStack() as started:
        for name in GATEWAYS:
            launch = peers.litellm_with(folder, port := port_of(name, 4000), settings)
            assert launch, "run `make peers` first"
            launch = Launch(launch.command, launch.environment | ENVIRONMENT)
            started.enter_context(running(launch, port, folder / f"{name}.log"))
        yield


@dataclass
class Ticket:
    """A request, which a provider knows by the number in its text, and how they treat it."""

    number: int
    prompt: Prompt
    api: str = CHAT
    model: str = "gpt-4o"
    streamed: bool = False
    extra: dict = field(default_factory=dict)

    failures: int = 0
    """So many of its attempts get status 500."""

    reply: dict = field(default_factory=dict)
    """What is wrong with the provider's reply."""

    @property
    def body(self):
        return request_for(self.prompt, self.api, self.model, self.streamed) | self.extra


class Outcome(NamedTuple):
    ticket: Ticket
    began: float
    ended: float
    status: int | None = None
    headers: dict = {}  # noqa: RUF012
    body: bytes = b""

    @property
    def exchange(self):
        return self.headers.get("X-Hopdiff-Exchange")

    @property
    def is_answered(self):
        return self.status == 200 and b'"error"' not in self.body

    @property
    def is_refused(self):
        return self.headers.get("X-Hopdiff-Refused") == "corrupted"

    def overlaps(self, start, end):
        return self.began <= end and self.ended >= start


class Fleet:
    """Everything but LiteLLM, which is slow to start and so is shared between tests."""

    def __init__(self, folder, stack, http, mode):
        self._folder, self._stack, self._http, self._mode = folder, stack, http, mode
        self._tickets, self._serial, self._providers = {}, count(), {}
        self.replicas = {}
        self.database = Postgres(find_programs())
        self.store = self.database.url("hopdiff")

        self.arrivals = defaultdict(list)
        """By a ticket's number, the route and status of each attempt that reached a provider."""

    async def start(self):
        self._stack.callback(self.database.remove)
        self.database.start()
        self._stack.callback(self.database.stop)
        with psycopg.connect(self.database.url(), autocommit=True) as connection:
            connection.execute("CREATE DATABASE hopdiff")
        for route, address in PROVIDERS.items():
            provider = await self._stack.enter_async_context(FakeUpstream())
            provider.reply = lambda received, route=route: self._answer(route, received)
            self._providers[address] = provider.url
        (self._folder / "key").write_text("0123456789abcdef" * 4)
        for name in REPLICAS:
            await self.start_replica(name)
        await self._run("nginx", peers.nginx_with(self._folder, example("nginx.conf")), 8787)

    async def start_replica(self, name):
        places = self._providers | {
            'mode = "block"': f'mode = "{self._mode}"',
            "/run/secrets/key": self._folder / "key",
            "ledger:5432": f"127.0.0.1:{self.database.port}",
        }
        # They stay off loopback, so that every tap asks for the token.
        text = re.sub(
            r"(?<=0\.0\.0\.0:)\d+",
            lambda port: str(port_of(name, port[0])),
            example("hopdiff.toml", places),
        )
        (config := self._folder / f"{name}.toml").write_text(text)
        launch = Launch([HOPDIFF, "serve", "--config", config], ENVIRONMENT)
        self.replicas[name] = await self._run(name, launch, port_of(name, 8787))

    async def start_prometheus(self):
        (token := self._folder / "token").write_text(ENVIRONMENT["HOPDIFF_TOKEN"])
        config = self._folder / "prometheus.yml"
        config.write_text(example(config.name, {"/run/secrets/token": token}))
        (self._folder / "alerts.yml").write_text(example("alerts.yml"))
        options = f"--config.file={config}", f"--storage.tsdb.path={self._folder / 'series'}"
        command = [PROMETHEUS / "prometheus", *options, "--web.listen-address=127.0.0.1:9090"]
        await self._run("prometheus", Launch(command), 9090)
        return config

    async def query(self, expression):
        """Return Prometheus's samples, or none while it is starting."""
        url = "http://127.0.0.1:9090/api/v1/query"
        async with self._http.get(url, params={"query": expression}) as reply:
            return [] if reply.status == 503 else (await reply.json())["data"]["result"]

    async def send(self, ticket, straight_to_the_gateway=False):
        self._tickets[ticket.number] = ticket
        headers = {"Authorization": f"Bearer {peers.MASTER_KEY}"}
        if ticket.api == MESSAGES:
            headers["anthropic-version"] = "2023-06-01"
        if straight_to_the_gateway:
            base = "http://127.0.0.1:4000"
        else:
            base = f"http://127.0.0.1:8787/{ticket.api.partition('-')[0]}"
            headers["X-Hopdiff-Token"] = ENVIRONMENT["HOPDIFF_TOKEN"]
        url, began = base + PATHS[ticket.api], time.monotonic()
        try:
            async with self._http.post(url, json=ticket.body, headers=headers) as reply:
                body = await reply.read()
        except aiohttp.ClientError:
            return Outcome(ticket, began, time.monotonic())
        return Outcome(ticket, began, time.monotonic(), reply.status, reply.headers, body)

    async def stop_and_read_records(self):
        """A replica that is stopped writes all that it has queued."""
        for replica in self.replicas.values():
            replica.process.terminate()
            await asyncio.to_thread(replica.process.wait)
        found = records(self.store)
        assert len({record.id for record in found}) == len(found)
        return {record.id: record for record in found}

    async def _run(self, name, launch, port):
        """The providers share this loop, so it cannot wait for a process."""
        process = running(launch, port, self._folder / f"{name}-{next(self._serial)}.log")
        return await asyncio.to_thread(self._stack.enter_context, process)

    def _answer(self, route, received):
        ticket = self._tickets[int(re.search(rb"[Tt]icket (\d+)", received.body)[1])]
        fails = len(self.arrivals[ticket.number]) < ticket.failures
        self.arrivals[ticket.number].append((route, 500 if fails else 200))
        if fails:
            error = received.dialect.writer.error(500, "api_error", "Try again.")
            return web.json_response(error, status=500)
        serial = next(self._serial)
        calls = (ScriptedCall("read", {"path": f"src/{serial}.js"}),) if ticket.prompt.tools else ()
        reply = ScriptedReply(
            f"This is answer {serial}, and it concerns ticket {ticket.number}.",
            calls,
            received.json["model"],
            input_tokens=len(received.body) // 4,
            chars_per_delta=24,
            id=str(serial),
        )
        return replace(reply, **ticket.reply)
