"""Get the JSON out of what a model wrote, or of a file that was saved from it."""

import json
import re
from collections.abc import Iterator

from ..errors import Unreadable
from ..jsontext.values import Json, not_json

_TAG = r"(?:think|thinking|thought|reasoning|scratchpad)"
# A server may have put the opening tag into the prompt, so that only the closing one is seen.
_THINKING = re.compile(
    rf"\A\s*<({_TAG})>.*?(?:</\1>|\Z)|\A(?:(?!<{_TAG}>).)*?^</{_TAG}>", re.DOTALL | re.MULTILINE
)
# Prose and code seldom look like this. An empty list counts if it has a line of its own.
_OPENS_JSON = re.compile(
    r'\{\s*+(?:"|\Z)|\[\s*+(?:\{|\Z)|^[ \t]*+(?=\[\s*+\][ \t\r]*$)', re.MULTILINE
)
_ANSWER_KEY = re.compile(r'(?i)"(?:findings|quote|claim|file|line|verdict|refutation)"')
_KEY_CHARS = 14
_DECLINES = re.compile(
    r"(?i)\bI(?: can(?:not|['’]t| not)| won['’]t| will not|(?:['’]m| am) (?:unable|not able) to)"
    r" (?:help|assist|comply|do th|provide|review|audit|answer|fulfil|process|continue|proceed)"
    r"|\bI (?:must|have to) (?:decline|refuse)"
)
_LONGEST_REFUSAL = 600
_decode = json.JSONDecoder(strict=False).raw_decode


def without_thinking(answer: str) -> str:
    return _THINKING.sub("", answer.removeprefix("\ufeff"))


def declines(answer: str) -> bool:
    """A refusal is short and comes first. "I can't find a bug" is an answer."""
    return len(answer) < _LONGEST_REFUSAL and _DECLINES.search(answer, 0, 200) is not None


def json_values(answer: str) -> Iterator[Json]:
    return (value for _, value in values_with_leads(answer))


def values_with_leads(answer: str) -> Iterator[tuple[str, Json]]:
    """Yield each top-level value with the prose before it, be it bare, fenced or in a sentence.

    Raises `Unreadable` at an answer that is broken or cut short. Its inner objects may well be
    whole, and would pass for the answer.
    """
    text, cursor, last_end = without_thinking(answer), 0, 0
    while opening := _OPENS_JSON.search(text, cursor):
        start = opening.start() if opening[0].strip() else opening.end()
        try:
            value, cursor = _decode(text, start)
        except json.JSONDecodeError as error:
            cursor = max(error.pos, start + 1)
            if _is_a_broken_answer(text, start, cursor):
                raise not_json(error) from None
            continue
        except (RecursionError, ValueError):
            raise Unreadable("JSON that is nested too deeply, or has too long a number") from None
        yield text[last_end:start], value
        last_end = cursor


def _is_a_broken_answer(text: str, start: int, broke_at: int) -> bool:
    """Prose may show a piece of code with braces, or the form that an answer should have."""
    if text.startswith(("...", "…", "<"), broke_at):
        return False
    is_cut_short = not text[broke_at:].strip()
    return is_cut_short or _ANSWER_KEY.search(text, start, broke_at + _KEY_CHARS) is not None
