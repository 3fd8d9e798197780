"""A proxy inside the test's own event loop, with its log and exchanges at hand."""

import asyncio
import io
import json
import socket
from contextlib import AsyncExitStack

from hopdiff.proxy.config.settings import load_config
from hopdiff.proxy.reporting.log import Log, printer_for
from hopdiff.proxy.server.proxy import Server

from .bodies import PATHS, as_bytes

NAMES = '[[rule]]\nname = "clients"\nwords = ["Zephyrine"]\nreplace = "[NAME]"\n'
RESTORED_NAMES = '[[rule]]\nname = "clients"\nwords = ["Zephyrine"]\n'
THREE_RULES = (
    '[[rule]]\nwords = ["Zephyrine"]\n[[rule]]\npreset = "email"\n[[rule]]\npreset = "secret"\n'
)
DROP_CONTINUE = 'faults = [{ kind = "drop-words", words = ["continue"] }]\n'
PASS = 'unknown_paths = "pass"\n'
BLOCK = '[server]\nmode = "block"\n'


def log_to(stream, settings):
    """A log with no queue, so that a test finds each line as soon as it is written."""
    write = printer_for(settings, stream)
    return Log(lambda event: write([event]))


class Watched:
    def __init__(self, http):
        self.output = io.StringIO()
        self.exchanges = []
        self._http = http

    def events(self, name=None):
        events = map(json.loads, self.output.getvalue().splitlines())
        return [event for event in events if name in (None, event["event"])]

    async def ended(self, count=1):
        """The last of `count` exchanges, once its bookkeeping is done."""
        await until(lambda: len(self.exchanges) >= count)
        return self.exchanges[count - 1]

    async def post(self, body, api="openai-chat", path=None, headers=None):
        """The reply, with its body read into `.data`."""
        before = len(self.exchanges)
        headers = {"Content-Type": "application/json", **(headers or {})}
        async with self._http.post(
            self.url + (path or PATHS[api]), data=io.BytesIO(as_bytes(body)), headers=headers
        ) as reply:
            reply.data = await reply.read()
        await self.ended(before + 1)
        return reply


async def start_proxy(stack, folder, settings, http):
    path = folder / "hopdiff.toml"
    path.write_text(settings, "utf-8")
    config = load_config(path).listening_on("127.0.0.1:0")
    watched = Watched(http)
    watched.server = Server(config, log_to(watched.output, config.log), watched.exchanges.append)
    watched.stop = (own := await stack.enter_async_context(AsyncExitStack())).aclose
    await own.enter_async_context(watched.server)
    watched.url = watched.server.url
    return watched


async def until(condition):
    """The limit only stops a test that has failed. No test may depend on it."""
    async with asyncio.timeout(300):
        while not condition():
            await asyncio.sleep(0.005)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
