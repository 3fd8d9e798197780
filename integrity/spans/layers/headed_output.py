"""Find a message in which an agent hands over a program's output under a heading, with no tags."""

import re
from collections.abc import Iterator

_HEADING = re.compile(
    r"\s*(?:"
    r"(?i:(?:(?:tool|command|code|shell|terminal|execution)[ _])?"
    r"(?:observation|output|result|stdout|logs)(?: (?:of|for|from) [^\n:]{1,80})?):[ \t]*\r?\n"
    r"|(?:OBSERVATION|Observation|STDOUT):"
    r"|\[\w+(?: for [^\n]{1,500})?\] Result:"
    r"|(?i:(?:exit|return)[ _]?code):? -?\d+(?:\r?\n| \()"
    r")"
)


def find_headed_output(text: str) -> Iterator[tuple[int, int]]:
    """Nothing marks where such output ends, so it is the whole message."""
    if _HEADING.match(text):
        yield 0, len(text)
