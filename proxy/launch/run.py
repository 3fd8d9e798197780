"""Run a command behind a proxy of its own. The terminal is the command's until it ends."""

import asyncio
import logging
import os
import shlex
import shutil
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from ...integrity.errors import InputError
from ..books.spawning import Spawned
from ..config.locations import shown
from ..config.proxies import Proxies, proxy_choice
from ..config.settings import Config, LogSettings, OutboundSettings
from ..exchange import Exchange
from ..reporting.log import LibraryErrors, Log, queue_to
from ..reporting.terminal import EventPrinter, printable
from ..routes import Routes
from ..server.proxy import Server
from ..services import Services
from ..vocabulary import LogEvent
from ..wording import COUNTED_ONCE, some, values_line
from .clients import client_for
from .clients.program import Program
from .destinations import Leg, leg_to
from .outbound import PROXY_VARIABLES, write_authorities

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_MOST_OF_A_KIND = 3


class _Tally:
    """It holds the log back until the command has ended."""

    def __init__(self, to_file: Callable[[LogEvent], None] | None) -> None:
        self.verdicts, self.edits = Counter[str](), 0
        self.alerts: dict[tuple[str, str | None], list[LogEvent]] = {}
        self.more_alerts = Counter[str]()
        self.values_sent_on = defaultdict[str, set[str]](set)
        self._to_file = to_file

    def add(self, exchange: Exchange) -> None:
        self.verdicts[exchange.verdict] += 1
        self.edits += exchange.edit_count
        for found in exchange.sent_on:
            self.values_sent_on[found.rule.name].update(found.values)

    def __call__(self, event: LogEvent) -> None:
        if event["level"] != "info":
            alike = self.alerts.setdefault((event["event"], event.get("kind")), [])
            if len(alike) < _MOST_OF_A_KIND:
                alike.append(event)
            else:
                self.more_alerts[event["event"]] += 1
        if self._to_file:
            self._to_file(event)


async def run_wrapped(
    command: Sequence[str], config: Config, worker: Spawned | None, log_file: Path | None
) -> int:
    """Raises `InputError`, before the command starts, if its calls would not pass the proxy."""
    client, configured = client_for(command, os.environ), Routes(config.routes)
    if not shutil.which(program := client.program[0], path=client.inherited.get("PATH")):
        raise InputError(f"cannot run {program}: there is no executable file of that name")
    legs = [leg_to(destination, configured) for destination in client.destinations()]
    with ExitStack() as files:
        folder = Path(files.enter_context(TemporaryDirectory(prefix="hopdiff-")))
        config = _in_place_of(client, legs, config, folder)
        itinerary = _itinerary(legs, config.outbound)
        file = log_file and files.enter_context(log_file.open("a"))
        tally = _Tally(files.enter_context(queue_to(file, LogSettings("json"))) if file else None)
        log = Log(tally)
        logging.getLogger().addHandler(LibraryErrors(log))
        async with Server(config, log, tally.add, worker=worker) as server:
            command, environment = client.pointed_at(server.url, legs, files)
            for line in itinerary:
                _say(line)
            if any(route.faults for route in config.routes):
                _say("FAULTS ARE ON: traffic is corrupted on purpose")
            code = await _run(command, environment)
    _summarise(tally, server.services)
    return code


def _in_place_of(client: Program, legs: Sequence[Leg], config: Config, folder: Path) -> Config:
    """Complete the config, and this process's environment, to connect as the client would have."""
    if Proxies(client.environment):
        for name in PROXY_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update({n: v for n, v in client.environment.items() if n in PROXY_VARIABLES})
    outbound = OutboundSettings(
        ca_file=write_authorities(client.environment, config.outbound.ca_file, folder),
        proxy=config.outbound.proxy or "environment",
    )
    routes = (*config.routes, *(leg.added for leg in legs if leg.added))
    return replace(config, routes=routes, outbound=outbound).on_free_port()


def _itinerary(legs: Sequence[Leg], outbound: OutboundSettings) -> list[str]:
    """Say where traffic goes: to the destinations in use, or to all if nothing shows which are."""
    proxy_to = proxy_choice(outbound)
    by_route: dict[str, Leg] = {}
    for leg in [leg for leg in legs if leg.destination.in_use] or legs:
        by_route.setdefault(leg.route.name, leg)
    lines = []
    for leg in by_route.values():
        proxy = proxy_to(leg.route.next_hop)
        lines.append(f"{leg}, by the proxy {proxy.origin()}" if proxy else str(leg))
    return lines


async def _run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    received = asyncio.Queue[int]()
    loop = asyncio.get_running_loop()

    def note(number: int, frame: object) -> None:
        # A terminal has sent Ctrl-C to the command already, and many take a second one as "quit".
        if not (signal.Signals(number).name in ("SIGINT", "SIGQUIT") and _has_the_terminal()):
            loop.call_soon_threadsafe(received.put_nowait, number)

    async def pass_on() -> None:
        with suppress(ProcessLookupError):
            while True:
                process.send_signal(await received.get())

    # The handlers stay afterwards, so that a late signal cannot cut the ledger's last write short.
    for number in [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]:
        # One that is ignored, as under `nohup`, stays so. Only then does the program inherit that.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, note)
    try:
        process = await asyncio.create_subprocess_exec(*command, env=environment)
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
    passing = asyncio.create_task(pass_on())
    code = await process.wait()
    passing.cancel()
    return code if code >= 0 else 128 - code


def _has_the_terminal() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with Path("/dev/tty").open("rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _summarise(tally: _Tally, services: Services) -> None:
    print_event, alerts = EventPrinter(sys.stderr), chain(*tally.alerts.values())
    for alert in sorted(alerts, key=lambda alert: alert["level"] != "error"):
        print_event(alert)
    for event, count in tally.more_alerts.items():
        _say(f"and {count:,} more of {event}")
    if not tally.verdicts:
        _say("WARNING: no request arrived, so nothing was scrubbed or checked.")
        _say("If a script starts a coding agent, put `hopdiff run --` directly before the agent.")
        _say("For a program that reads no base-URL variable, use `hopdiff serve` or `intercept`.")
        return
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in tally.verdicts.most_common())
    total = tally.verdicts.total()
    _say(f"{some(total, 'exchange')}: {verdicts}. Edits: {tally.edits:,}.")
    is_default = not (services.store and services.config.ledger.store)
    where = "" if is_default else f" --ledger {shlex.quote(shown(services.store or ''))}"
    if services.store:
        _say(f"to list them: hopdiff log{where}")
    if tally.alerts and services.store:
        _say(f"to list the alerts: hopdiff alerts{where}")
    if sent_on := {rule: len(values) for rule, values in tally.values_sent_on.items()}:
        _say(f"sent on: {values_line(sent_on)}. {COUNTED_ONCE}")
    if sent_on and services.store:
        _say(f"to see where: hopdiff log --sent-on{where}")


def _say(message: str) -> None:
    print(f"hopdiff: {printable(message)}", file=sys.stderr)
