"""Serve the pages on loopback, under a path that only the user who started it knows."""

import asyncio
import hmac
import secrets
from collections.abc import Callable, Sequence
from importlib.resources import files

from aiohttp import web

from ...integrity.errors import InputError
from ...integrity.rules.rule import Rule
from ...proxy.config.addresses import Address, is_loopback
from ...proxy.config.locations import default_store
from ...proxy.config.settings import Config, Limits
from ...proxy.launch.serve import stop_signal
from ...proxy.ledger.reader import open_ledger
from ...proxy.server.listener import listen
from .rendering import Renderer

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; form-action 'self';"
    " frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LONGEST_URL = 4 * 1024 * 1024
"""A browser sends no more than this, so a page can answer whatever was pasted into a form."""


class Viewer:
    def __init__(self, store: str, rules: Sequence[Rule] = ()) -> None:
        self.token = secrets.token_urlsafe(16)
        self._renderer = Renderer(store, rules, f"/{self.token}/")

    async def handle(self, request: web.Request) -> web.Response:
        token, _, name = request.path[1:].partition("/")
        is_ours = hmac.compare_digest(token.encode(errors="replace"), self.token.encode())
        host = request.host.rpartition(":")[0].strip("[]") or request.host
        if not (is_ours and is_loopback(host)):
            return web.Response(status=403, text="Open the whole URL that `hopdiff ui` printed.")
        if request.method not in ("GET", "HEAD"):
            return web.Response(status=405, text="This page is read-only.")
        if name == "style.css":
            style = files(__package__).joinpath("templates", name).read_text("utf-8")
            return web.Response(text=style, content_type="text/css")
        status, page = await asyncio.to_thread(self._renderer.render, name, request.query)
        reply = web.Response(status=status, text=page, content_type="text/html", headers=_HEADERS)
        # On Back, Chrome revives even a no-store page, with whatever was last typed into its
        # filter, unless a cookie has changed meanwhile. This cookie has no other use.
        reply.set_cookie("page", secrets.token_hex(4), path=f"/{self.token}/", httponly=True)
        return reply


async def view(
    store: str | None, rules: Sequence[Rule], address: Address, opened: Callable[[str], None]
) -> None:
    if not is_loopback(address.host):
        raise InputError("--listen: the viewer listens only on loopback; reach it through ssh -L")
    # A fault in the ledger is better reported here than on a page.
    with open_ledger(store):
        viewer = Viewer(store or default_store(), rules)
    stopping = stop_signal()
    async with listen(
        address, viewer.handle, Config(limits=Limits(header_bytes=_LONGEST_URL))
    ) as url:
        opened(f"{url}/{viewer.token}/")
        await stopping.wait()
