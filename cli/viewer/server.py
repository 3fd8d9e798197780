"""Serve the pages on loopback, under a path that only the user who started it knows."""

import asyncio
import hmac
import secrets
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files

import jinja2
from aiohttp import web

from ...integrity.errors import InputError
from ...integrity.rules.rule import Rule
from ...proxy.config.addresses import Address, is_loopback
from ...proxy.config.locations import default_store, shown
from ...proxy.config.settings import Config
from ...proxy.launch.serve import stop_signal
from ...proxy.ledger.reader import open_ledger
from ...proxy.ledger.times import local_time
from ...proxy.reporting.terminal import printable
from ...proxy.server.listener import listen
from . import exchange, overview, quote

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; form-action 'self';"
    " frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_PAGES = {"": overview, "exchange": exchange, "blame": quote}


class Viewer:
    def __init__(self, store: str, rules: Sequence[Rule] = ()) -> None:
        self.token, self._store, self._rules = secrets.token_urlsafe(16), store, rules
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "pages"),
            autoescape=True,
            finalize=_as_text,
            undefined=jinja2.StrictUndefined,
        )
        self._templates.globals |= {"root": f"/{self.token}/", "store": shown(store)}
        self._templates.filters["local_time"] = local_time

    async def handle(self, request: web.Request) -> web.Response:
        token, _, name = request.path[1:].partition("/")
        is_ours = hmac.compare_digest(token.encode(errors="replace"), self.token.encode())
        host = request.host.rpartition(":")[0].strip("[]") or request.host
        if not (is_ours and is_loopback(host)):
            return web.Response(status=403, text="Open the whole URL that `hopdiff ui` printed.")
        if request.method not in ("GET", "HEAD"):
            return web.Response(status=405, text="This page is read-only.")
        if name == "style.css":
            style = files(__package__).joinpath("pages", name).read_text("utf-8")
            return web.Response(text=style, content_type="text/css")
        status, page = await asyncio.to_thread(self._render, name, request.query)
        return web.Response(status=status, text=page, content_type="text/html", headers=_HEADERS)

    def _render(self, name: str, query: Mapping[str, str]) -> tuple[int, str]:
        try:
            if name not in _PAGES:
                raise InputError("there is no such page")
            with open_ledger(self._store) as reader:
                values = _PAGES[name].values(reader, query, self._rules)
        except InputError as error:
            return 404, self._templates.get_template("problem.html").render(problem=str(error))
        return 200, self._templates.get_template(f"{name or 'overview'}.html").render(values)


def _as_text(value: object) -> object:
    """A character that would hide or reorder the text around it is spelled out."""
    if type(value) is str:
        return "\n".join(map(printable, value.replace("\r\n", "\n").split("\n")))
    return "" if value is None else value


async def view(
    store: str | None, rules: Sequence[Rule], address: Address, opened: Callable[[str], None]
) -> None:
    if not is_loopback(address.host):
        raise InputError("--listen: the viewer listens only on loopback; reach it through ssh -L")
    # A fault in the ledger is better reported here than on a page.
    with open_ledger(store):
        viewer = Viewer(store or default_store(), rules)
    stopping = stop_signal()
    async with listen(address, viewer.handle, Config()) as url:
        opened(f"{url}/{viewer.token}/")
        await stopping.wait()
