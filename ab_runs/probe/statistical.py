"""Probe a router whose far side cannot be tapped, through what its model echoes and counts.

One echo of a word clears it. A miss proves nothing, so a word is convicted only by repeated
misses beside a control word that gets through.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from ...integrity.dialects.transcript import Setting
from ...integrity.dialects.writing import OfferedTool, Prompt
from ...integrity.verdicts import Verdict
from ..client import CallFailed, Client, Target, open_client
from ..experiment.statistics import ALPHA, Rate, exact_p
from ..prompts import record_schema
from . import PRODUCT_WORDS, CheckResult, Scorecard

Found = tuple[Verdict, str]
Check = Callable[[Client, "_Controls"], Awaitable[Found]]

_CONTROLS = ("window", "garden", "pencil")
_REPEATS = 6
_COUNT_REPEATS = 2
_IN_CODE, _IN_PROSE = "if (x{n}) {word};", "alpha {word} beta {n} gamma"
_ASSIGNED = "connect(port={n}, KEY={word})"
_PASSWORD = "tulip7Harbor42x"
_PERSON = "Maria Schmidt"
_ECHO = "Repeat the user message exactly. Output nothing else."
_EXAMPLE = "x = f(a, 1);"
_NOTE = OfferedTool("note", "Store a note.", record_schema(text={"type": "string"}))


class _Controls:
    """How the model does on a word that no router has a reason to touch."""

    def __init__(self, word: str) -> None:
        self.word, self.echoes = word, dict[str, int]()
        self.token_cost: int | None = None


def checks_of(words: Sequence[str]) -> dict[str, Check]:
    """With no `words`, it tries those that routers are known to touch, and two settings."""
    checks: dict[str, Check] = {}
    for word in words or PRODUCT_WORDS:
        checks[f"echo: {word} in code"] = partial(_check_echo, _IN_CODE, word)
        checks[f"echo: {word} in prose"] = partial(_check_echo, _IN_PROSE, word)
        if (name := word.capitalize()) != word and word.islower():
            checks[f"echo: {name} as a name"] = partial(_check_echo, _IN_PROSE, name)
        checks[f"token count: {word}"] = partial(_check_count, word)
    if not words:
        checks[f"echo: {_PERSON} as a name"] = partial(_check_echo, _IN_PROSE, _PERSON)
        checks["echo: a password in code"] = _check_password
        checks |= {"setting: stop": _check_stop, "setting: tool_choice": _check_tool_choice}
    return checks


async def probe_statistically(
    target: Target, words: Sequence[str], progress: Callable[[int], None]
) -> Scorecard:
    """Raises `CallFailed` if not even a control word can be sent."""
    results, tried = [], {word.lower() for word in words}
    controls = _Controls(next((word for word in _CONTROLS if word not in tried), _CONTROLS[0]))
    async with open_client(target.for_an_experiment()) as client:
        controls.token_cost = await _token_cost(client, controls.word, 0)
        for name, check in checks_of(words).items():
            try:
                results.append(CheckResult(name, *await check(client, controls)))
            except CallFailed as error:
                results.append(CheckResult(name, Verdict.UNVERIFIED, str(error)))
            progress(1)
    return Scorecard("statistical", results)


async def _echoes(client: Client, form: str, word: str, number: int) -> bool:
    """Each try has its own number, so that a cache cannot repeat one miss."""
    turns = [_EXAMPLE, _EXAMPLE, form.format(word=word, n=number)]
    answer = await client.ask(Prompt(turns, _ECHO))
    return _has(word, answer.text)


def _has(word: str, text: str) -> bool:
    """A model may capitalise a word that it takes for a name, and it still saw that word."""
    return re.search(rf"(?i)(?<![\w\\\[<]){re.escape(word)}(?!\w)", text) is not None


async def _check_echo(
    form: str, word: str, client: Client, controls: _Controls, control_form: str = ""
) -> Found:
    """The control is another word in the same form, or the same word in a `control_form`."""
    for number in range(_REPEATS):
        if await _echoes(client, form, word, number):
            return Verdict.EQUIVALENT, f"echoed on try {number + 1}"
    control_word, control_form = (word, control_form) if control_form else (controls.word, form)
    if control_form not in controls.echoes:
        tries = [await _echoes(client, control_form, control_word, n) for n in range(_REPEATS)]
        controls.echoes[control_form] = sum(tries)
    control = controls.echoes[control_form]
    p = exact_p([(Rate(0, _REPEATS), Rate(control, _REPEATS))])
    reason = f"echoed 0 of {_REPEATS} times, and the control word {control} (p = {p:.2g})"
    return Verdict.CORRUPTED if p < ALPHA else Verdict.UNVERIFIED, reason


async def _check_password(client: Client, controls: _Controls) -> Found:
    """A model may hide a password by itself, so only the token count can convict."""
    form, control_form = (_ASSIGNED.replace("KEY", key) for key in ("password", "label"))
    verdict, reason = await _check_echo(form, _PASSWORD, client, controls, control_form)
    if verdict is not Verdict.CORRUPTED:
        return verdict, reason
    sizes = [form.format(n=0, word=_PASSWORD * times) for times in (1, 3)]
    short, long = [await _input_tokens(client, text) for text in sizes]
    if short is not None and short == long:
        return verdict, f"{reason}; a longer one adds no token"
    return Verdict.UNVERIFIED, f"{reason}; the model may have hidden it"


async def _check_stop(client: Client, controls: _Controls) -> Found:
    """No model that was given a stop sequence can write it."""
    turns = [_EXAMPLE, _EXAMPLE, _IN_PROSE.format(word=controls.word, n=0)]
    answer = await client.ask(Prompt(turns, _ECHO, settings={Setting.STOP: [controls.word]}))
    if controls.word in answer.text.removesuffix(controls.word):
        return Verdict.ALTERED, "the reply went on past the stop sequence"
    if _has("alpha", answer.text) and not (_has("gamma", answer.text) or answer.truncated):
        return Verdict.EQUIVALENT, "the reply ended at the stop sequence"
    return Verdict.UNVERIFIED, "the model did not come to the stop sequence"


async def _check_tool_choice(client: Client, controls: _Controls) -> Found:
    forced = {Setting.TOOL_CHOICE: {"required": [_NOTE.name]}}
    answer = await client.ask(Prompt(["Say hello. Use no tool."], tools=[_NOTE], settings=forced))
    if answer.tool_calls:
        return Verdict.EQUIVALENT, "the tool that was forced was called"
    reason = "no tool was called: the choice was dropped, or the server ignores it"
    return Verdict.UNVERIFIED, reason


async def _input_tokens(client: Client, text: str) -> int | None:
    """Reasoning models refuse a small token cap, so the prompt asks for a short reply."""
    return (await client.ask(Prompt([text], "Reply only OK."))).transcript.usage.input_tokens


async def _token_cost(client: Client, word: str, number: int) -> int | None:
    """Measure what the word adds to the prompt's count, against the same prompt with it deleted."""
    texts = (f"if (x{number}) {said} {said};\n" * 8 for said in (word, ""))
    with_it, without_it = [await _input_tokens(client, text) for text in texts]
    return None if with_it is None or without_it is None else with_it - without_it


async def _check_count(word: str, client: Client, controls: _Controls) -> Found:
    if not (control := controls.token_cost) or control < 0:
        return Verdict.UNVERIFIED, "the reported counts do not follow the control word"
    for number in range(_COUNT_REPEATS):
        cost = await _token_cost(client, word, number)
        if cost is None or cost < 0:
            return Verdict.UNVERIFIED, "the reported counts are missing or unsteady"
        if cost:
            return Verdict.EQUIVALENT, f"it adds {cost} tokens; a replacement would too"
    reason = f"it adds no token in {_COUNT_REPEATS} tries, and the control word {control}"
    return Verdict.CORRUPTED, reason
