"""Put a ledger's health into the words that `summary` and the front page share."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from ...proxy.diagnosis.concerns import Concern
from ...proxy.diagnosis.summary import LedgerSummary
from ...proxy.ledger.health import RouteHealth
from ...proxy.ledger.outcomes import Outcome
from ...proxy.reporting.terminal import LEVEL_STYLES, printable
from ...proxy.wording import some

_OUTCOMES: dict[str, str] = {
    Outcome.REFUSED: "refused by hopdiff",
    Outcome.LEFT: "left by the client",
}
_MOST_CHARS_OF_NAMES = 30
_MOST_NAMES, _MOST_NAMES_IN_BRIEF = 6, 2


def headline(summary: LedgerSummary) -> str:
    troubled = dict.fromkeys(one.route for one in summary.concerns if one.level != "info")
    if not troubled:
        return "Nothing needs attention" if summary.exchanges else "No exchange was counted"
    routes = [route for route in troubled if route]
    if not routes:
        return "Requests that match no route need attention"
    *others, last = ["the root route" if route == "/" else route for route in routes]
    if others and len("".join(routes)) > _MOST_CHARS_OF_NAMES:
        total = sum(1 for health in summary.routes if health.route)
        return f"{len(routes):,} of {total:,} routes need attention"
    words = f"{', '.join(others)} and {last} need" if others else f"{last} needs"
    return f"{words[0].upper()}{words[1:]} attention"


def loss_note(summary: LedgerSummary) -> str:
    unrecorded = some(summary.unrecorded, "exchange")
    return f"The ledger failed to record {unrecorded}, of which nothing is known here."


def concern_lines(summary: LedgerSummary) -> Iterator[Text]:
    for heading, is_harmless in ((headline(summary), False), ("Probably harmless", True)):
        listed = [one for one in summary.concerns if (one.level == "info") == is_harmless]
        if listed or not is_harmless:
            yield Text(f"\n{printable(heading)}", "bold")
        for one in listed:
            name = printable(f"  {one.name}"), LEVEL_STYLES[one.level]
            cause = printable(f" {route_name(one.route)}: {counted_cause(one)}")
            yield Text.assemble(name, cause, (printable(f", last {one.exchange[:8]}"), "dim"))
    if summary.unrecorded:
        yield Text(f"\n{loss_note(summary)}", "yellow")


def health_lines(health: RouteHealth) -> Iterator[Text]:
    name = printable(f"Route {health.route}" if health.route else "No route")
    yield Text.assemble("\n", (name, "bold"), f"  {some(health.exchanges, 'exchange')}")
    counts = health.outcomes
    outcomes = ", ".join(f"{counts[one]:,} {outcome_words(one)}" for one in Outcome if counts[one])
    for label, fact in ({"outcomes": outcomes} | route_facts(health)).items():
        yield Text.assemble((f"  {label:11}", "dim"), printable(fact))


def route_name(route: str | None) -> str:
    return route or "no route"


def outcome_words(outcome: str) -> str:
    return _OUTCOMES.get(outcome, str(outcome))


def counted_cause(concern: Concern) -> str:
    return ", in ".join(filter(None, [concern.cause, some(concern.exchanges, "exchange")]))


def route_facts(health: RouteHealth, in_brief: bool = False) -> dict[str, str]:
    share = health.cached_share
    facts = {
        "models": _commonest(health.models, in_brief),
        "providers": _commonest(health.providers, in_brief),
        "cached": "" if share is None else f"{share:.0%} of {some(health.input_tokens, 'token')}",
    }
    return {name: fact for name, fact in facts.items() if fact}


def _commonest(counts: Counter[str], in_brief: bool) -> str:
    commonest = counts.most_common(_MOST_NAMES_IN_BRIEF if in_brief else _MOST_NAMES)
    named = [name[:60] + f" ({count:,})" * (not in_brief) for name, count in commonest]
    rest = len(counts) - len(named)
    return ", ".join(named) + (f" and {rest:,} more" if rest else "")
