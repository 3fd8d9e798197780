"""Find inline and indented code, as CommonMark defines them."""

import re
from collections.abc import Iterator

import pyromark

# CommonMark sees no code inside HTML, but tags around a prompt are not HTML. Links hold no code
# that matters, and are where parsers get slow.
_WITHOUT_HTML_OR_LINKS = bytes.maketrans(b"<[", b"((")
_OPENS_AS_A_SENTENCE = re.compile(r"\r?\n( {4,}+|\t++)[A-Z][a-z]*(?: [^\s=(){}]++){4}")


def prompt_margin(text: str) -> int:
    """Return the indent of a prompt that was written as an indented, triple-quoted string, or 0."""
    opening = _OPENS_AS_A_SENTENCE.match(text)
    return len(opening[1].expandtabs(4)) if opening else 0


def find_markdown_code(text: str) -> Iterator[tuple[int, int]]:
    if "`" not in text and "    " not in text and "\t" not in text:
        return
    # pyromark counts bytes. With one byte for each character, its offsets are ours.
    source = text.encode("ascii", "replace").translate(_WITHOUT_HTML_OR_LINKS).decode()
    if prompt_margin(text):
        source = source.replace("\n ", "\n.").replace("\n\t", "\n.")
    for event, place in pyromark.events_with_range(source):
        match event:
            case {"Code": _} | {"Start": {"CodeBlock": _}}:
                yield place["start"], place["end"]
