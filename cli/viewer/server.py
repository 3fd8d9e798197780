"""Serve the pages on loopback, under a path that only the user who started it knows.

Whatever came from the ledger stays text in them.
"""

import asyncio
import hmac
import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from aiohttp import web

from ...integrity.errors import InputError
from ...integrity.rules.rule import Rule
from ...proxy.config.locations import default_store, is_url, shown
from ...proxy.config.settings import Address, Config, Limits, is_loopback
from ...proxy.launch.serve import stop_signal
from ...proxy.ledger.reader import open_ledger
from ...proxy.reporting.terminal import printable
from ...proxy.server.listener import listen
from ...proxy.times import local_time
from ...proxy.wording import details_of, path_of, quotes_of, some
from ..views import concerns, records
from .blocks import abridged, differing
from .pages import PAGES
from .pages.exchange import stored_file
from .pages.query import FILTERS, Elsewhere

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; form-action 'self';"
    " frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SEE_OTHER = 303
_LONGEST_URL = 4 * 1024 * 1024
"""A browser sends no more than this, so a page can answer whatever was pasted into a form."""

_WORDING = (
    *(records.called, records.remarks, records.warnings, records.conversation_name),
    *(records.facts, records.digest_of, records.damage_note, records.other_alerts),
    *(records.advice, details_of, path_of, quotes_of, some, local_time),
    *(concerns.outcome_words, concerns.counted_cause, concerns.route_name, concerns.route_facts),
    concerns.loss_note,
)
"""The pages use the same words as the terminal does."""


async def view(
    store: str | None, rules: Sequence[Rule], address: Address, opened: Callable[[str], None]
) -> None:
    if not is_loopback(address.host):
        raise InputError("--listen: the viewer listens only on loopback; reach it through ssh -L")
    secret = secrets.token_urlsafe(16)
    # A fault in the ledger is better reported here than on a page.
    with open_ledger(store):
        handle = partial(_handle, secret, Renderer(store or default_store(), rules, f"/{secret}/"))
    stopping, config = stop_signal(), Config(limits=Limits(header_bytes=_LONGEST_URL))
    async with listen(address, handle, config) as url:
        opened(f"{url}/{secret}/")
        await stopping.wait()


async def _handle(secret: str, renderer: "Renderer", request: web.Request) -> web.Response:
    token, _, name = request.path[1:].partition("/")
    is_ours = hmac.compare_digest(token.encode(errors="replace"), secret.encode())
    host = request.host.rpartition(":")[0].strip("[]") or request.host
    if not (is_ours and is_loopback(host)):
        return web.Response(status=403, text="Open the whole URL that `hopdiff ui` printed.")
    if request.method not in ("GET", "HEAD"):
        return web.Response(status=405, text="This page is read-only.")
    if name == "style.css":
        sheets = sorted(files(__package__).joinpath("styles").iterdir(), key=lambda one: one.name)
        style = "".join(sheet.read_text("utf-8") for sheet in sheets)
        return web.Response(text=style, content_type="text/css")
    if name == "download":
        return await asyncio.to_thread(renderer.download, request.query)
    status, page = await asyncio.to_thread(renderer.render, name, request.query)
    if status == _SEE_OTHER:
        return web.Response(status=status, headers=_HEADERS | {"Location": page})
    reply = web.Response(status=status, text=page, content_type="text/html", headers=_HEADERS)
    # On Back, Chrome revives even a no-store page, with whatever was last typed into its
    # filter, unless a cookie has changed meanwhile. This cookie has no other use.
    reply.set_cookie("page", secrets.token_hex(4), path=f"/{secret}/", httponly=True)
    return reply


class Renderer:
    def __init__(self, store: str, rules: Sequence[Rule], root: str) -> None:
        self._store, self._rules, self._root = store, rules, root
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            finalize=_as_text,
            undefined=jinja2.StrictUndefined,
        )
        self._templates.filters |= {function.__name__: function for function in _WORDING}
        # A command may be pasted into a shell that is in another folder.
        whole = store if is_url(store) else str(Path(store).expanduser().absolute())
        named = None if store == default_store() else whole
        self._templates.globals |= {
            "command": partial(records.command, named),
            "with_ledger": partial(records.with_ledger, named),
            "link": self._link,
            "differing": differing,
            "store": shown(store),
            "sent_on_means": records.SENT_ON_MEANS,
        }

    def render(self, name: str, query: Mapping[str, str]) -> tuple[int, str]:
        """Return the status, and the page or the URL to go to."""
        query = {key: value.replace("\0", "") for key, value in query.items()}
        is_filtered = bool(query.keys() & {*FILTERS, "before"} - {"since"})
        name = name or ("exchanges" if is_filtered else "front")
        try:
            if name not in PAGES:
                raise InputError("there is no such page")
            with open_ledger(self._store) as reader:
                values = PAGES[name](reader, query, self._rules)
        except Elsewhere as other:
            return _SEE_OTHER, self._link(other.page, id=other.id)
        except InputError as error:
            page = self._templates.get_template("problem.html")
            return 404, page.render(problem=str(error), damage=())
        page = self._templates.get_template(f"{name}.html")
        return 200, page.render(values, damage=reader.damage)

    def download(self, query: Mapping[str, str]) -> web.Response:
        """A browser saves the stored bytes, and never renders them."""
        try:
            with open_ledger(self._store) as reader:
                name, body = stored_file(reader, query)
        except InputError as error:
            return web.Response(status=404, text=printable(error), headers=_HEADERS)
        headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
        return web.Response(body=body, content_type="application/octet-stream", headers=headers)

    def _link(self, page: str = "", **query: object) -> str:
        given = urlencode({k: v for k, v in query.items() if v}, errors="replace")
        return f"{self._root}{page}?{given}".removesuffix("?")


def _as_text(value: object) -> object:
    """A character that would hide or reorder the text around it is spelled out."""
    if type(value) is str:
        return "\n".join(map(printable, abridged(value).replace("\r\n", "\n").split("\n")))
    return "" if value is None else value
