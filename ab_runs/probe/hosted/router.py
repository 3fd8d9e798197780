"""The router under test, and the measure of its token counts that the checks share."""

import random
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ....integrity.dialects.writing import Prompt
from ....integrity.token_counts import prompt_size
from ....integrity.verdicts import Verdict
from ...client import Client, ModelAnswer

Found = tuple[Verdict, str]

ONLY_OK = "Reply only OK."
"""Reasoning models refuse a small token cap, so a prompt asks for a short reply."""

ECHO = "Repeat the user message exactly. Output nothing else."
NO_COUNTS = "the reported counts are missing, or do not follow the text"

_COMMONEST = "the and for you not are but was all can one out has had her his".split()
_STEP_WORDS = 128


class Cost(NamedTuple):
    calls: int
    tokens: int


class HostedCheck(NamedTuple):
    run: Callable[["Router"], Awaitable[Found]]

    reserved: Cost
    """No check before it may spend this."""

    most: Cost


class Scale(NamedTuple):
    """A line through the counts of three prompts that differ only in their length."""

    base: int
    tokens_a_word: float

    is_steady: bool
    """False if the counts are off the line, as when several providers take turns."""


SCALE_COST = Cost(3, 3 * _STEP_WORDS + 400)


def filler(words: int) -> str:
    """Each word is one token, by a real tokenizer or at four characters to a token.

    The order is random, so that no cache has seen the text, and every run of 16 costs the same.
    """
    size = len(_COMMONEST)
    runs = (random.sample(_COMMONEST, min(left, size)) for left in range(words, 0, -size))
    return "".join(f" {word}" for run in runs for word in run)


def size_of(answer: ModelAnswer) -> int:
    """Return the reported size of the prompt, or 0."""
    return prompt_size(answer.transcript.usage)


def _padded(padding: str) -> Prompt:
    return Prompt([f"Here are some words to ignore:{padding}", "OK", "That is all."], ONLY_OK)


class Router:
    def __init__(self, client: Client) -> None:
        self.client = replace(client, on_answer=lambda answer: self.models.add(answer.model or ""))
        self.target, self.models = client.target, set[str]()
        self._answers: dict[str, ModelAnswer] = {}
        self._steps = [_padded(filler(_STEP_WORDS * step)) for step in range(3)]

    def using(self, **changes: Any) -> Client:
        return replace(self.client, target=replace(self.target, **changes))

    async def ask_once(self, prompt: Prompt) -> ModelAnswer:
        """Checks share their controls, so a prompt that was answered is not sent again."""
        if (key := repr(prompt)) not in self._answers:
            self._answers[key] = await self.client.ask(prompt)
        return self._answers[key]

    async def greet(self) -> None:
        await self.ask_once(self._steps[0])

    async def scale(self) -> Scale | None:
        """Return None if the counts say nothing of what the model was given."""
        none, one, two = [size_of(await self.ask_once(step)) for step in self._steps]
        if min(one - none, two - one) < _STEP_WORDS / 2:
            return None
        is_steady = abs(two - 2 * one + none) <= 4
        base = min(none, one - _STEP_WORDS, two - 2 * _STEP_WORDS)
        return Scale(base, (two - none) / (2 * _STEP_WORDS), is_steady)
