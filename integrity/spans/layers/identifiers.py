"""Find paths, URLs, file names and identifiers in a sentence. An email address is prose."""

import re
from collections.abc import Iterator

# Names are ASCII here, because text in a script without spaces touches them on both sides.
_PRINTABLE = re.compile(r"[!-~]++")
_LOOKS_LIKE_MORE_THAN_A_WORD = re.compile(
    # Starting with a set of characters lets `re` skip quickly to the next of them.
    r"[/\\_.:A-Z-](?:(?<=[/\\_])|(?<=[.:])[A-Za-z]|(?<=[a-z][A-Z])|(?<=--)[A-Za-z])"
)
_NAME = re.compile(
    r"(?P<email>(?<![\w.+%-])[\w.+%-]++@[\w-]++(?:\.[\w-]++)++(?!:[\w~/]))"
    # This is a URL.
    r"|(?<![\w+-])[a-z][a-z+]{1,15}://[^\s\])]*+(?:\)(?=\w)[^\s\])]*+)*+"
    # This is a path.
    r"|(?<![\w.~@$%:+-])[\w.~@$%:+-]*+(?:[/\\][\w.~@$%*+=?&#-]*+)++"
    # This is a file name or a dotted name.
    r"|(?<![\w.-])[\w-]*+(?:(?:\.|::)[A-Za-z_][\w-]*+)++"
    # This is a name in snake_case or camelCase.
    r"|(?<!\w)(?:_*+[^\W_]++_++[^\W_]\w*+|__\w++|[a-z]{2,}+[A-Z]\w*+)"
    # This is a flag.
    r"|(?<![\w-])--[A-Za-z][\w-]*+",
    re.ASCII,
)
_TAG = re.compile(r"</?[A-Za-z][\w:.-]*+(?: [\w:-]++=[^<>\n]{0,300}+)?/?>")


def find_identifiers(text: str) -> Iterator[tuple[int, int]]:
    if "<" in text:
        yield from (tag.span() for tag in _TAG.finditer(text))
    cursor = 0
    while hint := _LOOKS_LIKE_MORE_THAN_A_WORD.search(text, cursor):
        start = hint.start()
        while start > cursor and "!" <= text[start - 1] <= "~":
            start -= 1
        cursor = _PRINTABLE.match(text, hint.start()).end()  # type: ignore[union-attr]  # the hint
        for name in _NAME.finditer(text, start, cursor):
            if not name["email"] and any(map(str.isalpha, name[0])):
                yield name.start(), name.start() + len(name[0].rstrip(".,:;!?*\"'>"))
