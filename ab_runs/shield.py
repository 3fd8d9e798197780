"""Hold hopdiff's own calls to the rules of a proxy's config, by sending them through a proxy."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from ..integrity.rules.ranges import Matcher
from ..integrity.rules.rule import Rule
from ..integrity.scrubbing.text import find_matches
from ..proxy.config.locations import OFF
from ..proxy.config.rules import RuleSettings
from ..proxy.config.settings import (
    Config,
    LedgerSettings,
    OutboundSettings,
    RouteSettings,
    ServerSettings,
    WatchSettings,
)
from ..proxy.exchange import Exchange


class Shield:
    """It takes a config's rules, key and limits, and nothing that says where a call goes.

    Nor does it take the mode, since `block` would refuse the arm that is broken on purpose.
    """

    def __init__(self, config: Config | None = None) -> None:
        config = config or Config()
        server = ServerSettings(key_file=config.server.key_file)
        self.config = Config(server=server, limits=config.limits, rules=config.rules)
        self.rules = self.config.compile_rules()
        self._sent_on, self._refused = Counter[str](), Counter[str]()

    def settings_for(
        self,
        route: RouteSettings,
        outbound: OutboundSettings,
        own_rules: Sequence[RuleSettings] = (),
        store: str = OFF,
    ) -> Config:
        """An arm's `own_rules` come first, so that they decide where both match."""
        taken = {rule.name for rule in own_rules if rule.name}
        shared = (
            msgspec.structs.replace(rule, name=f"--config {rule.name}")
            if rule.name in taken
            else rule
            for rule in self.config.rules
        )
        return msgspec.structs.replace(
            self.config,
            ledger=LedgerSettings(store=store),
            watch=WatchSettings(quotes=False),
            outbound=outbound,
            routes=(route,),
            rules=(*own_rules, *shared),
        ).on_free_port()

    def note(self, exchange: Exchange) -> None:
        self._sent_on.update({seen.rule.name for seen in exchange.sent_on})
        if exchange.refusal and exchange.refusal.reason == "rule":
            self._refused.update({seen.rule.name for seen in exchange.in_code if seen.is_refused})

    def warnings(self) -> Iterator[str]:
        """Count the calls so far in which a rule's match was not replaced."""
        for calls, what in (
            (self._sent_on, "that sent it on"),
            (self._refused, "that were not sent"),
        ):
            for rule, count in calls.items():
                yield f'rule "{rule}" matched in code or a path; calls {what}: {count:,}.'


def knowing_values(rules: Sequence[Rule], texts: Iterable[str]) -> list[Rule]:
    """Add rules for the values in `texts` that match only where they stand.

    A password is known by the name before it, and a restored reply may have it in any sentence.
    """
    found = {(rule, text[a:b]) for text in texts for rule, a, b in find_matches(text, rules)}
    more = []
    for rule in rules:
        if values := [value for own, value in found if own is rule and not any(rule.find(value))]:
            more.append(dataclasses.replace(rule, find=_literally(values)))
    return [*rules, *more]


def _literally(values: Iterable[str]) -> Matcher:
    pattern = re.compile("|".join(map(re.escape, sorted(values, key=len, reverse=True))))
    return lambda text: (found.span() for found in pattern.finditer(text))
