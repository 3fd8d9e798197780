"""Probe a router whose far side cannot be tapped, through what its model echoes and counts.

One echo of a word clears it. A miss proves nothing, so a word is convicted only by repeated
misses beside a control word that gets through.
"""

import re
from collections.abc import Callable, Sequence

from ...integrity.dialects.scripts import Prompt
from ...integrity.verdicts import Verdict
from ..calls.client import CallFailed, Client, Target, open_client
from ..experiment.statistics import ALPHA, Rate, exact_p
from .scorecard import Result, Scorecard

_CONTROLS = ("window", "garden", "pencil")
_REPEATS = 6
_COUNT_REPEATS = 2
_FORMS = {"in code": "if (x{n}) {word};", "in prose": "alpha {word} beta {n} gamma"}
_ECHO = "Repeat the user message exactly. Output nothing else."
_EXAMPLE = "x = f(a, 1);"

CHECKS_OF_A_WORD = len(_FORMS) + 1


async def probe_statistically(
    target: Target, words: Sequence[str], progress: Callable[[int], None]
) -> Scorecard:
    """Raises `CallFailed` if not even a control word can be sent."""
    results = []
    async with open_client(target.for_an_experiment()) as client:
        control = next((word for word in _CONTROLS if word not in words), _CONTROLS[0])
        controls = {
            place: [await _echoes(client, form, control, n) for n in range(_REPEATS)]
            for place, form in _FORMS.items()
        }
        control_cost = await _token_cost(client, control, 0)
        for word in words:
            for place in [*_FORMS, None]:
                name = f"echo: {word} {place}" if place else f"token count: {word}"
                try:
                    found = await (
                        _check_echo(client, _FORMS[place], word, sum(controls[place]))
                        if place
                        else _check_count(client, word, control_cost)
                    )
                except CallFailed as error:
                    found = Verdict.UNVERIFIED, str(error)
                results.append(Result(name, *found))
                progress(1)
    return Scorecard("statistical", results)


async def _echoes(client: Client, form: str, word: str, number: int) -> bool:
    """Each try has its own number, so that a cache cannot repeat one miss."""
    turns = [_EXAMPLE, _EXAMPLE, form.format(word=word, n=number)]
    answer = await client.ask(Prompt(turns, _ECHO, sampling={"max_tokens": 200}))
    return re.search(rf"(?<![\w\\]){re.escape(word)}(?!\w)", answer.text) is not None


async def _check_echo(client: Client, form: str, word: str, control: int) -> tuple[Verdict, str]:
    for number in range(_REPEATS):
        if await _echoes(client, form, word, number):
            return Verdict.EQUIVALENT, f"echoed on try {number + 1}"
    p = exact_p([(Rate(0, _REPEATS), Rate(control, _REPEATS))])
    reason = f"echoed 0 of {_REPEATS} times, and the control word {control} (p = {p:.2g})"
    return Verdict.CORRUPTED if p < ALPHA else Verdict.UNVERIFIED, reason


async def _token_cost(client: Client, word: str, number: int) -> int | None:
    """Measure what the word adds to the prompt's count, against the same prompt with it deleted."""
    counts = []
    for said in (word, ""):
        text = f"if (x{number}) {said} {said};\n" * 8
        answer = await client.ask(Prompt([text], sampling={"max_tokens": 16}))
        counts.append(answer.transcript.usage.input_tokens)
    return None if counts[0] is None or counts[1] is None else counts[0] - counts[1]


async def _check_count(client: Client, word: str, control: int | None) -> tuple[Verdict, str]:
    if not control or control < 0:
        return Verdict.UNVERIFIED, "the reported counts do not follow the control word"
    for number in range(_COUNT_REPEATS):
        cost = await _token_cost(client, word, number)
        if cost is None or cost < 0:
            return Verdict.UNVERIFIED, "the reported counts are missing or unsteady"
        if cost:
            return Verdict.EQUIVALENT, f"it adds {cost} tokens; a replacement would too"
    return (
        Verdict.CORRUPTED,
        f"it adds no token in {_COUNT_REPEATS} tries, and the control word {control}",
    )
