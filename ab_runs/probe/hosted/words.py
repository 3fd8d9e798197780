"""Find words that a router removes, through what its model echoes and counts.

One echo of a word clears it. A miss proves nothing, so a word is convicted only by repeated
misses beside a control word that gets through.
"""

import re
from collections.abc import Sequence
from functools import partial

from ....integrity.dialects.transcript import Setting
from ....integrity.dialects.writing import ApiWriter, OfferedTool, Prompt
from ....integrity.verdicts import Verdict
from ...client import ModelAnswer
from ...experiment.statistics import ALPHA, Rate, exact_p
from ...prompts import record_schema
from .. import PRODUCT_WORDS
from .router import ECHO, ONLY_OK, Cost, Found, HostedCheck, Router

_CONTROLS = ("window", "garden", "pencil")
_REPEATS = 6
_COUNT_REPEATS = 2
_IN_CODE, _IN_PROSE = "if (x{n}) {word};", "alpha {word} beta {n} gamma"
_ASSIGNED = "connect(port={n}, KEY={word})"
_PASSWORD = "tulip7Harbor42x"
_PERSON = "Maria Schmidt"
_EXAMPLE = "x = f(a, 1);"
_NOTE = OfferedTool("note", "Store a note.", record_schema(text={"type": "string"}))


def word_checks(words: Sequence[str], writer: ApiWriter) -> dict[str, HostedCheck]:
    """With no `words`, it tries those that routers are known to touch, and two settings."""
    checks, tried = dict[str, HostedCheck](), {word.lower() for word in words}
    control = next((word for word in _CONTROLS if word not in tried), _CONTROLS[0])

    def cost(calls: int, word: str = "", copies: int = 1) -> Cost:
        return Cost(calls, calls * (140 + copies * len(word.encode()) // 4))

    def echo(form: str, word: str) -> HostedCheck:
        run = partial(_check_echo, form, word, (form, control))
        return HostedCheck(run, cost(1, word), cost(2 * _REPEATS, word))

    for word in words or PRODUCT_WORDS:
        checks[f"echo: {word} in code"] = echo(_IN_CODE, word)
        checks[f"echo: {word} in prose"] = echo(_IN_PROSE, word)
        if (name := word.capitalize()) != word and word.islower():
            checks[f"echo: {name} as a name"] = echo(_IN_PROSE, name)
        # The first of these also measures the control, and the prompt with no word.
        usual = 1 if any(name.startswith("token count") for name in checks) else 3
        checks[f"token count: {word}"] = HostedCheck(
            partial(_check_count, word, control),
            cost(usual, word, 16),
            cost(2 * _COUNT_REPEATS + 1, word, 16),
        )
    if not words:
        checks[f"echo: {_PERSON} as a name"] = echo(_IN_PROSE, _PERSON)
        most = cost(2 * _REPEATS + 2)
        checks["echo: a password in code"] = HostedCheck(_check_password, cost(1), most)
        stopped = Prompt([_EXAMPLE], settings={Setting.STOP: [control]})
        if writer.request(stopped) != writer.request(Prompt([_EXAMPLE])):  # Responses has no stop.
            checks["setting: stop"] = HostedCheck(partial(_check_stop, control), cost(1), cost(1))
        checks["setting: tool_choice"] = HostedCheck(_check_tool_choice, cost(1), cost(2))
    return checks


async def _echo(router: Router, line: str) -> ModelAnswer:
    return await router.ask_once(Prompt([_EXAMPLE, _EXAMPLE, line], ECHO))


def _lines(form: str, word: str) -> list[str]:
    """Each try has its own number, so that a cache cannot repeat one miss."""
    return [form.format(word=word, n=number) for number in range(_REPEATS)]


def _has(word: str, text: str) -> bool:
    """A model may capitalise a word that it takes for a name, and it still saw that word."""
    return re.search(rf"(?i)(?<![\w\\\[<]){re.escape(word)}(?!\w)", text) is not None


async def _check_echo(form: str, word: str, harmless: tuple[str, str], router: Router) -> Found:
    """The `harmless` form and word are the control, which no router has a reason to touch."""
    for number, line in enumerate(_lines(form, word), 1):
        if _has(word, (answer := await _echo(router, line)).text):
            return Verdict.EQUIVALENT, f"echoed on try {number}"
        if answer.transcript.hit_token_cap:
            return Verdict.UNVERIFIED, "the reply met its token cap before the word"
    # A model that only picks up the control word, and cannot copy its line, may pass over another.
    lines = _lines(*harmless)
    control = sum([line.lower() in (await _echo(router, line)).text.lower() for line in lines])
    p = exact_p([(Rate(0, _REPEATS), Rate(control, _REPEATS))])
    reason = f"echoed 0 of {_REPEATS} times, and the control word {control} (p = {p:.2g})"
    return Verdict.CORRUPTED if p < ALPHA else Verdict.UNVERIFIED, reason


async def _check_password(router: Router) -> Found:
    """A model may hide a password by itself, so only the token count can convict."""
    form, control_form = (_ASSIGNED.replace("KEY", key) for key in ("password", "label"))
    verdict, reason = await _check_echo(form, _PASSWORD, (control_form, _PASSWORD), router)
    if verdict is not Verdict.CORRUPTED:
        return verdict, reason
    sizes = [form.format(n=0, word=_PASSWORD * times) for times in (1, 3)]
    short, long = [await _input_tokens(router, text) for text in sizes]
    if short is not None and short == long:
        return verdict, f"{reason}; a longer one adds no token"
    return Verdict.UNVERIFIED, f"{reason}; the model may have hidden it"


async def _check_stop(control: str, router: Router) -> Found:
    """No model that was given a stop sequence can write it."""
    turns = [_EXAMPLE, _EXAMPLE, _IN_PROSE.format(word=control, n=0)]
    answer = await router.ask_once(Prompt(turns, ECHO, settings={Setting.STOP: [control]}))
    if control in answer.text.removesuffix(control):
        return Verdict.ALTERED, "the reply went on past the stop sequence"
    if _has("alpha", answer.text) and not (_has("gamma", answer.text) or answer.truncated):
        return Verdict.EQUIVALENT, "the reply ended at the stop sequence"
    return Verdict.UNVERIFIED, "the model did not come to the stop sequence"


async def _check_tool_choice(router: Router) -> Found:
    forced = {Setting.TOOL_CHOICE: {"required": [_NOTE.name]}}
    answer = await router.ask_once(
        Prompt(["Say hello. Use no tool."], tools=[_NOTE], settings=forced)
    )
    if answer.tool_calls:
        return Verdict.EQUIVALENT, "the tool that was forced was called"
    reason = "no tool was called: the choice was dropped, or the server ignores it"
    return Verdict.UNVERIFIED, reason


async def _input_tokens(router: Router, text: str) -> int | None:
    return (await router.ask_once(Prompt([text], ONLY_OK))).transcript.usage.input_tokens


async def _token_cost(router: Router, word: str, number: int) -> int | None:
    """Measure what the word adds to the prompt's count, against the same prompt with it deleted."""
    texts = (f"if (x{number}) {said} {said};\n" * 8 for said in (word, ""))
    with_it, without_it = [await _input_tokens(router, text) for text in texts]
    return None if with_it is None or without_it is None else with_it - without_it


async def _check_count(word: str, harmless: str, router: Router) -> Found:
    if not (control := await _token_cost(router, harmless, 0)) or control < 0:
        return Verdict.UNVERIFIED, "the reported counts do not follow the control word"
    for number in range(_COUNT_REPEATS):
        cost = await _token_cost(router, word, number)
        if cost is None or cost < 0:
            return Verdict.UNVERIFIED, "the reported counts are missing or unsteady"
        if cost:
            return Verdict.EQUIVALENT, f"it adds {cost} tokens; a replacement would too"
    reason = f"it adds no token in {_COUNT_REPEATS} tries, and the control word {control}"
    return Verdict.CORRUPTED, reason
