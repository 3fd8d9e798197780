"""Find the text that an edit must find, in the forms of edit that are written as text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SEARCH_BLOCK = re.compile(r"^[ \t]*(?:<{5,9}|-{5,9}) ?SEARCH>?[ \t]*\n", re.MULTILINE)
_DIVIDER = re.compile(r"^[ \t]*={5,9}[ \t]*$", re.MULTILINE)
_BLOCK_END = re.compile(r"^[ \t]*(?:>{5,9}|\+{5,9}) ?REPLACE.*", re.MULTILINE)
_BLOCK_SETTINGS = re.compile(r"\A(?::\w+_line: ?\d+\n)++-{5,9}\n")
_HUNK = re.compile(r"@@(?: -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@)?|\*\*\* Update File:")
_FILE_HEADER = re.compile(r"(?:---|\+\+\+) \S|diff |index \w+\.\.")


class Replacement(NamedTuple):
    old: str
    new: str


class SearchBlock(NamedTuple):
    char_start: int
    char_end: int
    replacement: Replacement


def search_blocks(text: str) -> Iterator[SearchBlock]:
    cursor = 0
    while (opening := _SEARCH_BLOCK.search(text, cursor)) and (
        divider := _DIVIDER.search(text, opening.end())
    ):
        closing = _BLOCK_END.search(text, divider.end())
        new_end, cursor = closing.span() if closing else (len(text), len(text))
        old = _BLOCK_SETTINGS.sub("", text[opening.end() : divider.start()])
        yield SearchBlock(opening.start(), cursor, Replacement(old, text[divider.end() : new_end]))


def hunks(patch: str, is_bare: bool = False) -> Iterator[Replacement]:
    """With `is_bare`, the text is known to be a diff, and so a hunk needs no heading."""
    old, new, room = list[str](), list[str](), float("inf") if is_bare else 0
    for line in [*patch.split("\n"), "end"]:
        sign, is_header = line[:1], _FILE_HEADER.match(line)
        if not is_header and ((sign == "+" and (room or old)) or (room and sign in " -")):
            (new if sign == "+" else old).append(line[1:])
            room -= 0 if sign == "+" else 1
        elif sign != "\\":
            if old or new:
                yield Replacement("\n".join(old), "\n".join(new))
            old, new = [], []
            if heading := _HUNK.match(line):
                # Models miscount, but a count still keeps what follows a patch out of it.
                room = int(heading[1][:9]) if heading[1] and not is_bare else float("inf")
            elif not is_bare:
                room = 0
