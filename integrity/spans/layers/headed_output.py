"""Find a message in which an agent hands over a program's output under a heading, with no tags."""

import re
from collections.abc import Iterator

_HEADING = re.compile(
    r"\s*(?:"
    r"(?i:(?:(?:tool|command|code|shell|terminal|execution)[ _])?"
    r"(?:observation|output|result|stdout|logs)(?: (?:of|for|from) [^\n:]{1,80})?):[ \t]*\r?\n"
    r"|Command: [^\n]{1,500}\n(?:[A-Z][\w ]{2,20}: [^\n]{0,200}\n){0,4}(?:Output|Stdout):"
    r"|(?:OBSERVATION|Observation|STDOUT):"
    r"|\[\w+(?: for [^\n]{1,500})?\] Result:"
    r"|(?i:(?:exit|return)[ _]?code):? -?\d+(?:\r?\n| \()"
    r")"
)
# Codex puts lines such as "Wall time: 0.1 seconds" above its heading.
_STATUS_AND_HEADING = re.compile(r"(?:[A-Z][\w :]{2,40}\d[\w .]{0,20}\r?\n){0,6}Output:(?=\r?\n)")


def find_headed_output(text: str) -> Iterator[tuple[int, int]]:
    """Nothing marks where such output ends, so it is the whole message."""
    if _HEADING.match(text):
        yield 0, len(text)


def without_heading(text: str) -> str:
    """Put spaces in its place, because the line model expects code after such a line."""
    heading = _STATUS_AND_HEADING.match(text)
    return re.sub(r".", " ", heading[0]) + text[heading.end() :] if heading else text
