"""What a page is asked for, in its URL."""

from collections.abc import Mapping, Sequence

from ....integrity.rules.rule import Rule
from ....integrity.scrubbing.dry_run import spellings_of
from ....proxy.ledger.needles import places_in_any_case
from ....proxy.ledger.reader import Filters
from ....proxy.times import parse_since
from ..blocks import Places

Query = Mapping[str, str]
Values = dict[str, object]

FILTERS = """route outcome status verdict alert rule model text calls
    conversation since reason change action sent_on""".split()


class Elsewhere(Exception):
    """What was asked for has a page of its own."""

    def __init__(self, page: str, id_: str) -> None:
        self.page, self.id = page, id_


def filters_asked_for(query: Query, names: Sequence[str] = FILTERS) -> dict[str, str]:
    """An age becomes a time, so that a link still leads to what was counted beside it."""
    asked = {name: value for name in names if (value := query.get(name, "")).strip()}
    typed = {name: asked[name].strip() for name in ("route", "model", "text") if name in asked}
    return asked | typed | ({"since": parse_since(asked["since"])} if "since" in asked else {})


def filters_of(asked: Query) -> Filters:
    """All but the text, for which the bodies have to be read."""
    get = asked.get
    return Filters(
        verdicts=[asked["verdict"]] if "verdict" in asked else [],
        route=get("route"),
        model=get("model"),
        since=get("since"),
        sent_on="sent_on" in asked,
        conversation=get("conversation"),
        has_alerts="alert" in asked,
        events=[asked["alert"]] if "alert" in asked else [],
        no_experiments=get("calls") == "clients",
        only_experiments=get("calls") == "experiments",
        status=get("status"),
        outcome=get("outcome"),
        reason=get("reason"),
        action=get("action"),
        rule=get("rule"),
        change=get("change"),
    )


def places_asked_for(query: Query, rules: Sequence[Rule]) -> Places | None:
    text = query.get("text", "").strip()
    return places_in_any_case(spellings_of(text, rules)) if text else None


def number_in(query: Query, name: str) -> int | None:
    return int(digits[:18]) if (digits := query.get(name, "")).isdecimal() else None
