"""What gateways are known to do to a name or a text, so that the other API takes it.

A change that no habit here explains is `corrupted`. To accept a new one, add a row to `HABITS`.
"""

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from ...jsontext.values import Json
from ...verdicts import Verdict

ToolName = tuple[str, str]
"""A namespace, which may be empty, and a name."""

_LONGEST_LABEL = 160
_LONGEST_NAME, _KEPT_OF_A_LONG_NAME = 64, 48


class Aspect(Enum):
    """What was changed. A label that is a text of its own is a change from the empty text."""

    TOOL_NAME = auto()
    SPEAKER = auto()
    MEDIA_TYPE = auto()
    SYSTEM_TEXT = auto()
    TEXT_BESIDE_MEDIA = auto()
    RESULT = auto()
    FAILED_RESULT = auto()


class Habit(NamedTuple):
    name: str
    aspect: Aspect
    verdict: Verdict
    reason: str

    case: tuple[Json, Json]
    """An example, as sent and as received. The tests put it through a whole comparison."""

    fits: Callable[[Json, Json], bool]


def weigh(aspect: Aspect, before: Json, after: Json) -> Verdict:
    """Return the verdict of the first habit that explains the change."""
    if before == after:
        return Verdict.EQUIVALENT
    fitting = (h.verdict for h in HABITS if h.aspect is aspect and h.fits(before, after))
    return next(fitting, Verdict.CORRUPTED)


def is_habit(aspect: Aspect, before: Json, after: Json) -> bool:
    return weigh(aspect, before, after) is not Verdict.CORRUPTED


def _labelled(naming: str) -> Callable[[str, str], bool]:
    """A label is one short line that names the thing, right before or after its text."""
    pattern = re.compile(naming, re.IGNORECASE)

    def fits(text: str, labelled: str) -> bool:
        rests = labelled.removesuffix(text), labelled.removeprefix(text)
        lines = (rest.strip() for rest in rests if len(rest) + len(text) == len(labelled))
        return any(len(s) <= _LONGEST_LABEL and "\n" not in s and pattern.search(s) for s in lines)

    return fits


_says_empty = _labelled(r"\A\W*(empty|no (output|content|result))( \w+)?\W*\Z")


@lru_cache(maxsize=1024)
def _flat(name: ToolName) -> str:
    return re.sub(r"[\W_]+", "_", "_".join(filter(None, name)))


def _was_shortened(a: ToolName, b: ToolName) -> bool:
    is_long = max(len("__".join(a)), len("__".join(b))) > _LONGEST_NAME
    return is_long and _flat(a)[:_KEPT_OF_A_LONG_NAME] == _flat(b)[:_KEPT_OF_A_LONG_NAME]


def _is_one_type(*media_types: str) -> bool:
    return len({t.replace("/jpg", "/jpeg") for t in media_types if t and "*" not in t}) <= 1


HABITS = (
    Habit(
        "namespace joined",
        Aspect.TOOL_NAME,
        Verdict.EQUIVALENT,
        "An API with no namespaces gets the namespace and the name as one name.",
        case=(("files", "read"), ("", "files__read")),
        fits=lambda a, b: bool(a[0] or b[0]) and _flat(a) == _flat(b),
    ),
    Habit(
        "namespace left out",
        Aspect.TOOL_NAME,
        Verdict.ALTERED,
        "An API with no namespaces may get the name alone.",
        case=(("files", "read"), ("", "read")),
        fits=lambda a, b: a[1] == b[1] and not (a[0] and b[0]),
    ),
    Habit(
        "punctuation replaced",
        Aspect.TOOL_NAME,
        Verdict.ALTERED,
        "APIs differ in which characters a name may have.",
        case=(("", "files.read"), ("", "files_read")),
        fits=lambda a, b: _flat(a) == _flat(b),
    ),
    Habit(
        "name shortened",
        Aspect.TOOL_NAME,
        Verdict.ALTERED,
        "OpenAI takes no name over 64 characters, so a gateway cuts it and ends it with a hash.",
        case=(("", "read" * 17), ("", "read" * 13 + "_9f86d081")),
        fits=_was_shortened,
    ),
    Habit(
        "media type respelled",
        Aspect.MEDIA_TYPE,
        Verdict.EQUIVALENT,
        "Some APIs have no field for the type, and some refuse image/jpg.",
        case=("image/jpg", "image/jpeg"),
        fits=_is_one_type,
    ),
    Habit(
        "system text given to the user",
        Aspect.SPEAKER,
        Verdict.ALTERED,
        "Many models take system text only at the start.",
        case=("system", "user"),
        fits=lambda a, b: a in ("system", "developer") and b == "user",
    ),
    Habit(
        "system text labelled",
        Aspect.SYSTEM_TEXT,
        Verdict.ALTERED,
        "Once it is in a user's message, only a label says whose text it was.",
        case=("", "System:"),
        fits=_labelled(r"\b(system|developer|operator)"),
    ),
    Habit(
        "moved attachment labelled",
        Aspect.TEXT_BESIDE_MEDIA,
        Verdict.ALTERED,
        "Where a result cannot hold an image, that follows it, and a label says so.",
        case=("Done.", "Done.\n(see the image below)"),
        fits=_labelled(r"(?<!:)\b(image|screenshot|document|file|pdf|attach|media|audio)"),
    ),
    Habit(
        "empty result labelled",
        Aspect.RESULT,
        Verdict.ALTERED,
        "Some APIs refuse an empty result.",
        case=("", "(no output)"),
        fits=lambda a, b: not a and _says_empty(a, b),
    ),
    Habit(
        "error flag spelled out",
        Aspect.FAILED_RESULT,
        Verdict.EQUIVALENT,
        "An API with no flag for a failed call can only say so in the result's text.",
        case=("No such file.", "Error: No such file."),
        fits=_labelled(r"\A\W*(tool[ _])?(call |use |execution )?(error|failed)\W*\Z"),
    ),
)
