"""Recognise the few words that a translator adds to say what it had to move or to flatten.

A label is one short line that names the thing, and it counts only right beside that thing.
"""

import re

_MOST_CHARS = 160

SYSTEM = re.compile(r"\b(system|developer|operator)", re.IGNORECASE)
MEDIA = re.compile(
    r"(?<!:)\b(image|screenshot|document|file|pdf|attach|media|audio)", re.IGNORECASE
)
EMPTY = re.compile(r"\A\W*(empty|no (output|content|result))( \w+)?\W*\Z", re.IGNORECASE)
ERROR = re.compile(r"\A\W*(tool[ _])?(call |use |execution )?(error|failed)\W*\Z", re.IGNORECASE)


def is_label(text: str, naming: re.Pattern[str]) -> bool:
    line = text.strip()
    return len(line) <= _MOST_CHARS and "\n" not in line and bool(naming.search(line))


def label_around(text: str, labelled: str, naming: re.Pattern[str]) -> str | None:
    """Return the label, if all that `labelled` has beside `text` is one before or after it."""
    rests = (labelled.removesuffix(text), labelled.removeprefix(text))
    added = (rest for rest in rests if len(rest) + len(text) == len(labelled))
    return next((rest.strip() for rest in added if is_label(rest, naming)), None)
