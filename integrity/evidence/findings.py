"""Read findings, and other JSON, out of what a model wrote or a file that was saved from it."""

import json
import re
from collections.abc import Iterator

import msgspec

from ..errors import Unreadable
from ..jsontext.values import Json, as_object, not_json, parse_at, well_formed

_SUPERSEDES = re.compile(
    r"(?i)\b(?:final|revised|corrected|updated|actual)(?:\W*:| (?:answer|findings?|json|version"
    r"|output|result|list))|\bactually,|\bretract|\bon (?:re-?reading|closer|reflection)"
    r"|\b(?:is|was)(?: not (?:right|correct)| wrong| incorrect)\W*(?:here|the|let|$)"
    r"|\blet me (?:re|correct)|\b(?:wait\b[,.!…—-]|my mistake|I was wrong|actually,? no\b|oops"
    r"|on second (?:look|thought)|ignore (?:that|the above)|disregard|never mind|correction:|sorry)"
)
_ADDS = re.compile(
    r"(?i)\b(?:also|another|one more|additional(?:ly)?|as well|(?:second|further) (?:bug|finding"
    r"|issue|problem))\b[^.!?]*[.:]?\W*(?:json\s*)?$"
)
_CALLS_IT_A_DRAFT = re.compile(r"(?i)\b(?:draft|first (?:try|attempt))\W*(?:json\s*)?$")
_WITHDRAWS = re.compile(r"(?i)\b(?:I (?:retract|withdraw|misread)|scratch that|I take that back)\b")
_LEAD_CHARS = 300
_FIELDS = {"quote", "claim", "file", "line"}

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
_DECODER = json.JSONDecoder(strict=False)


class Finding(msgspec.Struct, frozen=True):
    """One claim about a file, with a quote from it."""

    file: str = ""
    line: int | None = None
    quote: str = ""
    claim: str = ""

    missing: str | None = None
    """The claim says that the quoted place lacks this word."""

    category: str | None = None
    severity: str | None = None
    reasoning: str | None = None


def read_findings(text: str) -> list[Finding]:
    """Read one finding, a list, {"findings": [...]}, or one a line. Raises `Unreadable`.

    A draft that the prose takes back is left out.
    """
    items: list[Json] = []
    is_answer, was_a_draft, lead = False, False, ""
    for prose, value in values_with_leads(text):
        lead += prose
        if (found := _items_in(value)) is not None:
            is_a_new_answer = _replaces(lead, was_a_draft)
            was_a_draft = bool(_CALLS_IT_A_DRAFT.search(lead[-_LEAD_CHARS:]))
            items[0 if is_a_new_answer else len(items) :] = found
            is_answer, lead = True, ""
    if not is_answer:
        raise Unreadable(
            'no findings in it; expected JSON with "file", "line", "quote" and "claim"'
        )
    if items and _WITHDRAWS.search(text, max(text.rfind("}"), 0)):
        raise Unreadable("it takes a finding back, and gives no answer after that")
    return [_finding(_fields(item)) for item in items]


def _replaces(lead: str, follows_a_draft: bool) -> bool:
    """Say whether the prose in `lead` makes the next findings replace the earlier ones.

    A finding that is replaced is never checked, so prose that also adds, as in "sorry, one more",
    replaces nothing.
    """
    if _WITHDRAWS.search(lead):
        return True
    is_replaced = follows_a_draft or _SUPERSEDES.search(lead)
    return bool(is_replaced) and not _ADDS.search(lead[-_LEAD_CHARS:])


def _fields(value: Json) -> dict[str, Json]:
    return {key.lower(): member for key, member in as_object(value).items()}


def _items_in(value: Json) -> list[Json] | None:
    """Return None for JSON that is no answer, such as a sample input in the prose."""
    if isinstance(listed := _fields(value).get("findings"), list):
        return listed
    if isinstance(value, list):
        return value if not value or any(_fields(item).keys() & _FIELDS for item in value) else None
    one = listed or value
    return [one] if _fields(one).keys() & {"quote", "claim"} else None


def _finding(fields: dict[str, Json]) -> Finding:
    def text(name: str) -> str:
        value = fields.get(name)
        if isinstance(value, list) and all(isinstance(line, str) for line in value):
            value = "\n".join(value)
        return well_formed(value) if isinstance(value, str) else ""

    number = re.match(r"(?i)\s*(?:L|line |\[)?(\d{1,9})", str(fields.get("line")))
    optional = ("missing", "category", "severity", "reasoning")
    others = (text(name).strip() or None for name in optional)
    line = int(number[1]) or None if number else None
    return Finding(text("file").strip(), line, text("quote"), text("claim"), *others)


def without_thinking(answer: str) -> str:
    answer = answer.removeprefix("\ufeff")
    thinking = ("</" in answer or answer.lstrip().startswith("<")) and _THINKING.match(answer)
    return answer[thinking.end() :] if thinking else answer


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
            value, cursor = parse_at(text, start, _DECODER)
        except json.JSONDecodeError as error:
            cursor = max(error.pos, start + 1)
            if _is_a_broken_answer(text, start, cursor):
                raise not_json(error) from None
            continue
        except ValueError:
            raise Unreadable("JSON that is nested too deeply, or has too long a number") from None
        yield text[last_end:start], value
        last_end = cursor


def _is_a_broken_answer(text: str, start: int, broke_at: int) -> bool:
    """Prose may show a piece of code with braces, or the form that an answer should have."""
    if text.startswith(("...", "…", "<"), broke_at):
        return False
    is_cut_short = not text[broke_at:].strip()
    return is_cut_short or _ANSWER_KEY.search(text, start, broke_at + _KEY_CHARS) is not None
