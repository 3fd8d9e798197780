"""Stand in for a model, by applying two rules to the code that really arrives."""

import json
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from ...integrity.dialects.registry import DEFAULT_API
from ...proxy.config.addresses import Address
from ...proxy.config.settings import Config
from ...proxy.server.listener import listen
from ..calls.client import Target
from ..calls.scripted_replies import ScriptedReply

NAME = "stand-in"

_FENCED_FILE = re.compile(r"^(\S+)\n(`{3,})\w*\n(.*?)\n\2", re.DOTALL | re.MULTILINE)
_SMELLS = {
    r"\bif \(.*\) ;$": "The body of this `if` is empty, so nothing is skipped.",
    r" == ": "Loose equality converts types; use ===.",
}


def audit(prompt: str) -> list[dict[str, object]]:
    """Return the most serious finding, if there is one."""
    findings = (
        {"file": name, "line": number, "quote": line.strip(), "claim": claim}
        for smell, claim in _SMELLS.items()
        for name, _, source in _FENCED_FILE.findall(prompt)
        for number, line in enumerate(source.split("\n"), start=1)
        if re.search(smell, line)
    )
    return list(findings)[:1]


@asynccontextmanager
async def serving() -> AsyncIterator[Target]:
    async with listen(Address("127.0.0.1", 0), _answer, Config()) as url:
        yield Target(f"{url}/v1", NAME)


async def _answer(request: web.Request) -> web.Response:
    findings = audit((await request.json())["messages"][-1]["content"])
    reply = ScriptedReply(json.dumps({"findings": findings}), model=NAME, id=secrets.token_hex(8))
    return web.Response(body=reply.body(DEFAULT_API), content_type="application/json")
