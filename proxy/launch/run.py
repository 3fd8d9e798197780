"""Run a command behind a proxy of its own. The terminal is the command's until it ends."""

import asyncio
import logging
import os
import shlex
import signal
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from ...integrity.errors import InputError
from ...integrity.scrubbing.sightings import Sighting, counts_by_rule
from ..config.locations import shown
from ..config.settings import Config, LogSettings
from ..exchange import Exchange
from ..reporting.log import LibraryErrors, Log, LogEvent
from ..reporting.log_queue import queue_to
from ..reporting.terminal import EventPrinter, counts_line, printable
from ..server.proxy import Server
from ..services import Services
from .client_environment import (
    agent_settings,
    bypassing_proxies,
    config_from,
    guessed_regions,
    variables_for,
)

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_MOST_ALERTS = 5


class _Tally:
    """This holds the log back until the command has ended."""

    def __init__(self, to_file: Callable[[LogEvent], None] | None) -> None:
        self.verdicts, self.edits = Counter[str](), 0
        self.alerts: list[LogEvent] = []
        self.more_alerts = 0
        self.sent_on: dict[tuple[str, int], Sighting] = {}
        self._to_file = to_file

    def add(self, exchange: Exchange) -> None:
        """A history is resent on every turn, and each of its matches counts once."""
        self.sent_on |= {(found.rule.name, found.fingerprint): found for found in exchange.sent_on}

    def __call__(self, event: LogEvent) -> None:
        if event["event"] == "exchange":
            self.verdicts[event["verdict"]] += 1
            self.edits += event["edits"]
        elif event["level"] != "info":
            ranked = sorted([*self.alerts, event], key=lambda alert: alert["level"] != "error")
            self.alerts = ranked[:_MOST_ALERTS]
            self.more_alerts += len(ranked) - len(self.alerts)
        if self._to_file:
            self._to_file(event)


async def run_wrapped(command: Sequence[str], config: Config | None, log_file: Path | None) -> int:
    inherited = {} if config else os.environ
    config = config or config_from(os.environ)
    served_at, config = f"http://{config.server.listen}", config.on_free_port()
    with ExitStack() as files:
        file = log_file and files.enter_context(log_file.open("a"))
        tally = _Tally(files.enter_context(queue_to(file, LogSettings("json"))) if file else None)
        log = Log(tally)
        logging.getLogger().addHandler(LibraryErrors(log))
        async with Server(config, log, tally.add) as server:
            variables = variables_for(server.services.routes, server.url, inherited)
            settings = agent_settings(variables)
            if any(route.faults for route in config.routes):
                _say("FAULTS ARE ON: traffic is corrupted on purpose")
            for warning in guessed_regions(inherited):
                _say(warning)
            if (agent := Path(command[0]).stem.lower()) in settings:
                _say(f"{agent} reads no base-URL variable; give it: {settings[agent]}")
            code = await _run(command, os.environ | bypassing_proxies(os.environ) | variables)
    lasting = agent_settings(variables_for(server.services.routes, served_at, inherited))
    _summarise(tally, server.services, lasting)
    return code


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
    for name in _PASSED_ON:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), note)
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


def _summarise(tally: _Tally, services: Services, settings: Mapping[str, str]) -> None:
    for alert in tally.alerts:
        EventPrinter(sys.stderr)(alert)
    if tally.more_alerts:
        _say(f"and {tally.more_alerts:,} more alerts")
    if not tally.verdicts:
        _say("WARNING: no request arrived, so nothing was scrubbed or checked.")
        _say("Some agents take a setting, not a variable. Use `hopdiff serve`, for a fixed port:")
        for agent, setting in settings.items():
            _say(f"  {agent}: {setting}")
        return
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in tally.verdicts.most_common())
    total = tally.verdicts.total()
    _say(f"{total:,} exchange{'' if total == 1 else 's'}: {verdicts}. Edits: {tally.edits:,}.")
    is_default = not (services.store and services.config.ledger.store)
    where = "" if is_default else f" --ledger {shlex.quote(shown(services.store or ''))}"
    if services.store:
        _say(f"to list them: hopdiff log{where}")
    if tally.sent_on:
        _say(f"sent on: {counts_line(counts_by_rule(tally.sent_on.values()))}")
    if tally.sent_on and services.store:
        _say(f"to see where: hopdiff log --sent-on{where}")


def _say(message: str) -> None:
    print(f"hopdiff: {printable(message)}", file=sys.stderr)
