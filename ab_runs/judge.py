"""Check a text against a policy, with BLOCK or PASS.

To block, the judge must quote its evidence.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import msgspec

from ..integrity.dialects.scripts import Prompt
from ..integrity.errors import Unreadable
from ..integrity.evidence.answers import json_values, without_thinking
from ..integrity.evidence.grounding import has_only_reserved_addresses, is_grounded
from ..integrity.jsontext.values import as_object
from ..integrity.rules.pattern import Pattern
from .calls import schemas
from .calls.client import CallFailed, Client
from .prompts import fenced, prompt

_SCHEMA = schemas.record(verdict=schemas.choice("PASS", "BLOCK"), quote=schemas.text(200))


class Judgement(msgspec.Struct, frozen=True):
    verdict: Literal["PASS", "BLOCK"]
    quote: str | None

    grounded: bool
    """This is false for a block that no quote from the text backs."""

    model: str | None = None

    answer: str | None = None
    """This is the model's last answer, if the grounded judge could use neither of its two."""


@dataclass(frozen=True)
class Judge:
    policy: str
    instructions: str | None = None
    discount_reserved: bool = False
    discounts: Sequence[Pattern] = ()

    async def decide(self, client: Client, text: str, first_model: str | None = None) -> Judgement:
        """With a `first_model`, the grounded judge is asked only if that gives no verdict."""
        if first_model:
            with suppress(CallFailed):
                first = replace(self, instructions=None)
                if judgement := await first.in_one_word(client.using(first_model), text):
                    return judgement
        talk = self._question("judge-grounded", text, _SCHEMA)
        for _ in range(2):
            answer = await client.ask(talk)
            verdict, quote = _read(answer.text)
            if verdict == "PASS":
                return Judgement("PASS", None, True, answer.model)
            if not (objection := self._objection(verdict, quote, text)):
                return Judgement("BLOCK", quote, True, answer.model)
            again = [answer.text.strip() or "(nothing)", f"{objection} Answer again."]
            talk = replace(talk, turns=[*talk.turns, *again])
        return Judgement("BLOCK", None, False, answer.model, client.target.conceal(answer.text))

    async def in_one_word(self, client: Client, text: str) -> Judgement | None:
        answer = await client.ask(self._question("judge-one-word", text))
        word = re.fullmatch(r"\W*(?:(PASS)|BLOCK)\W*", without_thinking(answer.text).upper())
        if word is None:
            return None
        return Judgement("PASS" if word[1] else "BLOCK", None, bool(word[1]), answer.model)

    def _question(self, name: str, text: str, schema: object = None) -> Prompt:
        system = f"{self.instructions or prompt(name)}\n\nThe policy:\n{self.policy.strip()}"
        return Prompt([fenced("The text:", text)], system, schema=schema)

    def _objection(self, verdict: str, quote: str, text: str) -> str | None:
        if verdict != "BLOCK":
            return 'That is not JSON with a "verdict" of PASS or BLOCK.'
        if not is_grounded(quote, text):
            return "To block, you must quote words that are in the text."
        if self.discount_reserved and has_only_reserved_addresses(quote):
            return "That address is reserved for documentation, and does not break the policy."
        if any(any(pattern(quote)) for pattern in self.discounts):
            return "What you quoted is allowed, and does not break the policy."
        return None


def _read(answer: str) -> tuple[str, str]:
    """Two verdicts count as none, because one of them may be an echo of the text."""
    with suppress(Unreadable):
        given = [value for value in json_values(answer) if "verdict" in as_object(value)]
        if len(given) == 1:
            quote = given[0].get("quote")
            return str(given[0]["verdict"]).strip().upper(), quote if isinstance(quote, str) else ""
    return "", ""
