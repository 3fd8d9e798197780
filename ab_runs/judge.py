"""Check a text against a policy, with BLOCK or PASS. To block, the judge must quote the text.

A block whose quote is not there, or is harmless, gets an objection and one more try.
"""

import ipaddress
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import msgspec

from ..integrity.dialects.writing import Prompt
from ..integrity.errors import Unreadable
from ..integrity.evidence.findings import values_with_leads, without_thinking
from ..integrity.evidence.quotes import COPIED, Liberty, LineIndex, Quote
from ..integrity.jsontext.values import as_object
from ..integrity.rules.pattern import Pattern
from ..integrity.rules.rule import Rule
from . import prompts
from .client import CallFailed, Client, ModelAnswer

_HEADING = "The text:"
_VERDICT = prompts.choice_schema("PASS", "BLOCK")
_SCHEMA = prompts.record_schema(verdict=_VERDICT, quote=prompts.text_schema(200))
_OPENING_VERDICT = re.compile(
    r"(?i)\W*(?:(?:final |my )?(?:verdict|answer|decision)\W*)?(PASS|BLOCK)\b"
)
_BLOCKS_IN_PROSE = re.compile(r"(?<!\bto )(?<!\bnot )(?<!\bor )\bBLOCK\b(?! or\b)")
_BEGINS_A_SENTENCE = re.compile(r"[ \t]+(?!because|since|as\b)[a-z]")

# RFC 5737, RFC 3849 and RFC 9637 reserve these networks for documentation.
_DOCUMENTATION = "192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 2001:db8::/32 3fff::/20"
_NETWORKS = [ipaddress.ip_network(network) for network in _DOCUMENTATION.split()]
# RFC 2606 reserves these domains.
_RESERVED_DOMAIN = re.compile(r"(^|\.)(example\.(com|net|org)|example|test|invalid)$")
_ADDRESS = re.compile(
    r"\b\d{1,3}(?:\.\d{1,3}){3}\b|\b[0-9a-f]{1,4}(?::[0-9a-f]{0,4}){2,7}|(?:[a-z0-9-]++\.)+[a-z]{2,}\b(?![\w.+-]*@)"
)
_AROUND_AN_ADDRESS = re.compile(
    r"\bhttps?://|(?<![\w.+-])[\w.+-]++@|(?<=\d)/\d{1,2}\b|(?<=[a-z]):\d{2,5}\b"
)
_LABELS = frozenset(
    """a an and or the to at on from is me us my our email e mail mailto address contact write send
    host server ip url site domain see visit""".split()
)


class Judgement(msgspec.Struct, frozen=True):
    verdict: Literal["PASS", "BLOCK"]
    quote: str | None

    grounded: bool
    """False for a block that no quote from the text backs."""

    model: str | None = None

    answer: str | None = None
    """The model's last answer, if the grounded judge could use neither of its two."""

    answered: bool = True
    """False if the model never gave a verdict. The text is then blocked unjudged."""


@dataclass(frozen=True)
class Judge:
    policy: str
    instructions: str | None
    discount_reserved: bool
    discounts: Sequence[Pattern]
    rules: Sequence[Rule]

    file: str = ""
    """The file that the text is from, which says whether it is data."""

    async def decide(self, client: Client, text: str, first_model: str | None) -> Judgement:
        """With a `first_model`, the grounded judge is asked only if that gives no verdict."""
        if first_model:
            with suppress(CallFailed):
                first = replace(self, instructions=None)
                if judgement := await first.in_one_word(client.using(first_model), text):
                    return judgement
        talk, has_blocked = self._question("judge-grounded", text, _SCHEMA), False
        for _ in range(2):
            answer = await client.ask(talk)
            verdict, quote = _read(answer.text)
            if verdict == "PASS" and not _may_have_gone_on(answer):
                return Judgement("PASS", None, True, answer.model)
            has_blocked = has_blocked or verdict == "BLOCK"
            if not (objection := self._objection(verdict, quote, text)):
                return Judgement("BLOCK", quote, True, answer.model)
            again = [answer.text.strip() or "(nothing)", f"{objection} Answer again."]
            talk = replace(talk, turns=[*talk.turns, *again])
        last = client.target.conceal(answer.text)
        return Judgement("BLOCK", None, False, answer.model, last, has_blocked)

    async def in_one_word(self, client: Client, text: str) -> Judgement | None:
        answer = await client.ask(self._question("judge-one-word", text))
        said = without_thinking(answer.text)
        if not (opening := _OPENING_VERDICT.match(said)):
            return None
        rest = said[opening.end() :]
        if opening[1].upper() == "BLOCK":
            is_a_choice = re.match(r"(?i)\W*(?:or )?PASS\b", rest)
            return None if is_a_choice else Judgement("BLOCK", None, False, answer.model)
        is_in_doubt = _BEGINS_A_SENTENCE.match(rest) or re.search(r"(?i)\bblock|\?|\bbut\b", rest)
        if is_in_doubt or _may_have_gone_on(answer):
            return None
        return Judgement("PASS", None, True, answer.model)

    def _question(self, name: str, text: str, schema: object = None) -> Prompt:
        system = (
            f"{self.instructions or prompts.prompt(name)}\n\nThe policy:\n{self.policy.strip()}"
        )
        message = self._message(text)
        if self.rules and prompts.decisions_on(message, self.rules).edits:
            system = f"{prompts.prompt('replaced-values')}\n{system}"
        return Prompt([message], system, schema=schema)

    def _message(self, text: str) -> str:
        return prompts.presented(_HEADING, self.file, text, self.rules)

    def _objection(self, verdict: str, quote: str, text: str) -> str | None:
        if verdict != "BLOCK":
            return 'That is not JSON with a "verdict" of PASS or BLOCK.'
        as_read = prompts.as_quoted_back(self._message(text), self.rules).removeprefix(_HEADING)
        if not (is_grounded(quote, text) or (self.rules and is_grounded(quote, as_read))):
            return "To block, you must quote words that are in the text."
        if self.discount_reserved and has_only_reserved_addresses(quote):
            return "That address is reserved for documentation, and does not break the policy."
        if any(any(pattern(quote)) for pattern in self.discounts):
            return "What you quoted is allowed, and does not break the policy."
        return None


def is_grounded(quote: str, text: str) -> bool:
    """Case is ignored too. A single word is not found inside another word."""
    quote, text = (unicodedata.normalize("NFC", one).casefold() for one in (quote, text))
    allowed = COPIED if quote.strip().isalpha() else COPIED | Liberty.FRAGMENT
    return Quote(quote).has_word and LineIndex(text).find(Quote(quote), allowed) is not None


def has_only_reserved_addresses(quote: str) -> bool:
    """Any other word in the quote, such as a name, may be what breaks the policy."""
    addresses = _ADDRESS.findall(quote.lower())
    rest = _ADDRESS.sub(" ", _AROUND_AN_ADDRESS.sub("", quote.lower()))
    has_no_more = _LABELS.issuperset(re.findall(r"[^\W_]+", rest))
    return bool(addresses) and has_no_more and all(map(_is_reserved, addresses))


def _is_reserved(address: str) -> bool:
    try:
        return any(ipaddress.ip_address(address) in network for network in _NETWORKS)
    except ValueError:
        return bool(_RESERVED_DOMAIN.search(address))


def _may_have_gone_on(answer: ModelAnswer) -> bool:
    """A PASS is not trusted if the answer ended early, because the rest might have retracted it."""
    return answer.truncated or answer.is_a_refusal


def _read(answer: str) -> tuple[str, str]:
    """Return the verdict and its quote, or two empty strings if there is no clear verdict.

    An answer with two has none, because one may be copied from the text under judgement.
    """
    with suppress(Unreadable):
        found = list(values_with_leads(answer))
        given = [value for _, value in found if "verdict" in as_object(value)]
        rest = without_thinking(answer).rpartition("}")[2]
        prose = " ".join([*(lead for lead, _ in found), rest])
        if len(given) == 1:
            verdict, quote = str(given[0]["verdict"]).strip().upper(), given[0].get("quote")
            if verdict == "BLOCK" or not _BLOCKS_IN_PROSE.search(prose):
                return verdict, quote if isinstance(quote, str) else ""
    return "", ""
