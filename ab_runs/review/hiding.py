"""Keep what the rules replaced out of a review's folder.

A saved finding has a stand-in in the place of each such value. The files under review still hold
the values, so the next run works out the same stand-ins, and turns them back.
"""

from collections.abc import Callable
from functools import cache

import msgspec

from ...integrity.edits import Edit, apply_edits
from ...integrity.jsontext.values import Json
from ...integrity.restoring.tokens import Tokens
from ...integrity.rules.stand_ins import StandIn
from ...integrity.scrubbing.text import every_match
from ..prompts import decisions_on
from ..shield import knowing_values
from .job import Job
from .state import Review

_WORDED_FIELDS = {"quote", "claim", "missing", "reasoning", "reason", "source_line", "refutation"}


class SavedStandIns:
    def __init__(self, job: Job) -> None:
        config = job.shield.config
        restoring = tuple(msgspec.structs.replace(rule, restore=True) for rule in config.rules)
        rules = msgspec.structs.replace(config, rules=restoring).compile_rules()
        messages = job.messages if rules else set()
        self._rules = knowing_values(rules, messages)
        self._hidden_text = cache(self._with_stand_ins)
        self._known: dict[str, StandIn] = {}
        values, replaced = set[str](), set[str]()
        for message in messages:
            sent_on = {
                match.char_start
                for match in decisions_on(message, job.shield.rules).sent_on
                if not match.rule.finds_keys
            }
            for start, _, stand_in in self._matches(message):
                self._known[stand_in.token] = stand_in
                (values if start in sent_on else replaced).add(stand_in.value)
        self._sent_on = values - replaced
        """These stand only in source, which a report must quote as it is."""

    def hidden(self, review: Review) -> Review:
        return _reworded(review, self._hidden_text) if self._rules else review

    def restored(self, review: Review) -> Review:
        if not self._known:
            return review
        tokens = Tokens((label for rule in self._rules for label in rule.labels), self._known.get)
        return _reworded(review, lambda text: apply_edits(text, tokens.edits_in(text)))

    def _with_stand_ins(self, text: str) -> str:
        private = (match for match in self._matches(text) if match[2].value not in self._sent_on)
        return apply_edits(text, (Edit(one.rule, a, b, one.token) for a, b, one in private))

    def _matches(self, text: str) -> list[tuple[int, int, StandIn]]:
        return [
            (a, b, StandIn(rule.name, rule.stand_ins.token_for(text[a:b]), text[a:b]))
            for rule, a, b in every_match(text, self._rules)
            if rule.stand_ins
        ]


def _reworded(review: Review, reword: Callable[[str], str]) -> Review:
    def walked(value: Json, field: str = "") -> Json:
        if isinstance(value, dict):
            return {name: walked(member, name) for name, member in value.items()}
        if isinstance(value, list):
            return [walked(item) for item in value]
        return reword(value) if isinstance(value, str) and field in _WORDED_FIELDS else value

    return msgspec.convert(walked(msgspec.to_builtins(review)), Review)
