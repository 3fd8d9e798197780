"""Turn a page's name and query into HTML, in which whatever came from the ledger stays text."""

from collections.abc import Mapping, Sequence
from urllib.parse import urlencode

import jinja2

from ...integrity.errors import InputError
from ...integrity.rules.rule import Rule
from ...integrity.verdicts import Verdict
from ...proxy.config.locations import shown
from ...proxy.ledger.reader import open_ledger
from ...proxy.reporting.terminal import printable
from ...proxy.times import local_time
from ...proxy.wording import counts_line, details_of, path_of, quotes_of, some
from ..views import records
from ..views.advice import advice
from ..views.conversation import revisions_line
from .blocks import differing
from .pages import blame, body, conversation, exchange, exchanges, front

_PAGES = {
    "front": front,
    "exchanges": exchanges,
    "conversation": conversation,
    "exchange": exchange,
    "body": body,
    "blame": blame,
}
_WORDING = (
    *(records.called, records.remarks, records.warnings, records.conversation_name),
    *(records.facts, records.digest_of, records.damage_note, records.other_alerts),
    *(advice, counts_line, details_of, path_of, quotes_of, some, revisions_line, local_time),
)
"""The pages use the same words as the terminal does."""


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
        self._templates.globals |= {
            "link": self._link,
            "differing": differing,
            "store": shown(store),
            "verdicts": list(Verdict),
            "sent_on_means": records.SENT_ON_MEANS,
        }

    def render(self, name: str, query: Mapping[str, str]) -> tuple[int, str]:
        """Return the status and the page."""
        query = {key: value.replace("\0", "") for key, value in query.items()}
        is_filtered = not query.keys().isdisjoint([*exchanges.FILTERS, "before"])
        name = name or ("exchanges" if is_filtered else "front")
        try:
            if name not in _PAGES:
                raise InputError("there is no such page")
            with open_ledger(self._store) as reader:
                values = _PAGES[name].values(reader, query, self._rules)
        except InputError as error:
            page = self._templates.get_template("problem.html")
            return 404, page.render(problem=str(error), damage=())
        return 200, self._templates.get_template(f"{name}.html").render(
            values, damage=reader.damage
        )

    def _link(self, page: str = "", **query: object) -> str:
        given = urlencode({k: v for k, v in query.items() if v}, errors="replace")
        return f"{self._root}{page}?{given}".removesuffix("?")


def _as_text(value: object) -> object:
    """A character that would hide or reorder the text around it is spelled out."""
    if type(value) is str:
        return "\n".join(map(printable, value.replace("\r\n", "\n").split("\n")))
    return "" if value is None else value
