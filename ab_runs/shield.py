"""Keep what a config's rules match from the models that hopdiff calls, and out of what it saves.

Calls go through a proxy that has the rules. A run's folder gets numbered placeholders, and a
review's gets stand-ins, which the next run turns back.
"""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ..integrity.edits import Edit, apply_edits
from ..integrity.jsontext.values import Json
from ..integrity.restoring.tokens import Tokens
from ..integrity.rules.ranges import Matcher
from ..integrity.rules.rule import Rule
from ..integrity.rules.stand_ins import StandIn
from ..integrity.scrubbing.decisions import RuleMatch, every_match, find_matches, in_order, merged
from ..proxy.config import settings
from ..proxy.config.locations import OFF
from ..proxy.config.settings import Config
from ..proxy.exchange import Exchange
from .prompts import decisions_on

Worded = TypeVar("Worded", bound=msgspec.Struct)
PLACEHOLDER = re.compile(r"HIDDEN\d")
_ESCAPE = re.compile(r"\\[\\A-Za-z]")


class Shield:
    """Takes a config's rules, key and limits, and nothing that says where a call goes.

    Nor does it take the mode, since `block` would refuse the arm that is broken on purpose.
    """

    def __init__(self, config: Config | None = None) -> None:
        config = config or Config()
        server = settings.ServerSettings(key_file=config.server.key_file)
        self.config = Config(server=server, limits=config.limits, rules=config.rules)
        self.rules = self.config.compile_rules()
        self._sent_on, self._refused = Counter[str](), Counter[str]()

    def settings_for(
        self,
        route: settings.RouteSettings,
        outbound: settings.OutboundSettings,
        own_rules: Sequence[settings.RuleSettings] = (),
        store: str = OFF,
    ) -> Config:
        """An arm's `own_rules` come first, so that they decide where both match."""
        taken = {rule.name for rule in own_rules if rule.name}
        shared = (
            replace(rule, name=f"--config {rule.name}") if rule.name in taken else rule
            for rule in self.config.rules
        )
        return replace(
            self.config,
            ledger=settings.LedgerSettings(store=store),
            watch=settings.WatchSettings(quotes=False),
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
        fates = {"that sent it on": self._sent_on, "that were not sent": self._refused}
        for what, calls in fates.items():
            for rule, count in calls.items():
                yield f'rule "{rule}" matched in code or a path; calls {what}: {count:,}.'


class Placeholders:
    """Each value gets a number from its place in a case's sources.

    So a saved reply can still be graded against the saved sources, without the rules, and the
    number says nothing of the value.
    """

    def __init__(self, rules: Sequence[Rule], sources: Iterable[str]) -> None:
        values = (text[a:b] for text in sources for _, a, b in _even_in_patterns(text, rules))
        numbers = {value: n for n, value in enumerate(dict.fromkeys(values), start=1)}
        in_json = {
            json.dumps(value, ensure_ascii=is_ascii)[1:-1]: number
            for value, number in numbers.items()
            for is_ascii in (True, False)
        }
        self._numbers, escaped = in_json | numbers, in_json.keys() - numbers
        self._rules = [*rules, Rule("escaped", _literally(escaped))] if escaped else rules

    def hide(self, text: str) -> str:
        edits = (
            Edit("", a, b, f"HIDDEN{self._numbers.get(text[a:b], 0)}")
            for _, a, b in _even_in_patterns(text, self._rules)
        )
        return apply_edits(text, edits)


class SavedStandIns:
    """The `messages` hold the values, so a later run works out the same stand-ins from them."""

    def __init__(self, shield: Shield, messages: Collection[str]) -> None:
        restoring = (replace(rule, restore=True) for rule in shield.config.rules)
        rules = replace(shield.config, rules=tuple(restoring)).compile_rules()
        self._rules, self._known = knowing_values(rules, messages), dict[str, StandIn]()
        self.hide = cache(self._with_stand_ins)
        values, replaced = set[str](), set[str]()
        for message in messages if rules else ():
            in_code = decisions_on(message, shield.rules).sent_on
            sent_on = {match.char_start for match in in_code if not match.rule.finds_keys}
            for start, _, stand_in in self._matches(message):
                self._known[stand_in.token] = stand_in
                (values if start in sent_on else replaced).add(stand_in.value)
        self._sent_on = values - replaced
        """Values that stand only in source, which a report must quote as it is."""

        self._tokens = Tokens((label for rule in rules for label in rule.labels), self._known.get)

    def restore(self, text: str) -> str:
        return apply_edits(text, self._tokens.edits_in(text)) if self._known else text

    def _with_stand_ins(self, text: str) -> str:
        private = (match for match in self._matches(text) if match[2].value not in self._sent_on)
        return apply_edits(text, (Edit(one.rule, a, b, one.token) for a, b, one in private))

    def _matches(self, text: str) -> list[tuple[int, int, StandIn]]:
        return [
            (a, b, StandIn(rule.name, rule.stand_ins.token_for(text[a:b]), text[a:b]))
            for rule, a, b in every_match(text, self._rules)
            if rule.stand_ins
        ]


def reworded(saved: Worded, fields: Collection[str], reword: Callable[[str], str]) -> Worded:
    """Return a copy in which each text under one of these names, at any depth, is reworded."""

    def walked(value: Json, field: str = "") -> Json:
        if isinstance(value, dict):
            return {name: walked(member, name) for name, member in value.items()}
        if isinstance(value, list):
            return [walked(item) for item in value]
        return reword(value) if isinstance(value, str) and field in fields else value

    return msgspec.convert(walked(msgspec.to_builtins(saved)), type(saved))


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


def _even_in_patterns(text: str, rules: Sequence[Rule]) -> list[RuleMatch]:
    """The letter of an escape such as `\\b` seems to be part of the word after it."""
    return merged(
        in_order([*every_match(text, rules), *find_matches(_ESCAPE.sub("  ", text), rules)])
    )


def _literally(values: Iterable[str]) -> Matcher:
    pattern = re.compile("|".join(map(re.escape, sorted(values, key=len, reverse=True))))
    return lambda text: (found.span() for found in pattern.finditer(text))
