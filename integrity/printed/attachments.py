"""Find the files that an agent has put into a message, under their names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .origins import Kind, Origin, kind_of_file, origin_of_file

# Most agents use a tag. Claude Code has a sentence for each way in which it comes by a file.
_OPENING = re.compile(
    r"<(?P<tag>[\w-]++) [^<>\n]{0,200}?\b(?:path|name|filename|source)=[\"'](?P<file>[^\"'\n]++)"
    r"[^<>\n]{0,200}+>\r?\n?"
    r"|<(?:path|source)>(?P<file_before>[^<\n]{1,300}+)</\w++>\s*+(?:<type>\w++</type>\s*+)?"
    r"<(?P<tag_after>\w*content)>\r?\n?"
    r"|^Contents of (?P<instructions>\S.{0,300}?)(?: \([^()\n]*+\))?:\r?\n"
    r"|^Note: (?P<changed>\S.{0,300}?) (?:changed|was modified).*+\n(?= *+\d++[\t→])"
    r"|^(?P<commits>Recent commits:)\r?\n"
    r"|^Result of calling the \w++ tool: ?\r?\n?",
    re.MULTILINE,
)
_MOST_UNCLOSED = 20
"""The search for each reads to the end of the text."""

_SIGNS = ("</", "Contents of ", "Note: ", "Recent commits:")
_END_OF_A_REMINDER = re.compile(r"</system-reminder>|^Contents of |\Z", re.MULTILINE)
_END_OF_A_LISTING = re.compile(r"^(?! *+\d++[\t→]|\.\.\.|[\da-f]{7,40} )|\Z", re.MULTILINE)
_COMMITS = Origin(frozenset({Kind.RECORDS}))


class Attachment(NamedTuple):
    char_start: int
    char_end: int

    origin: Origin | None
    """It is None where the message before names the file."""


def attachments_in(prose: str) -> Iterator[Attachment]:
    cursor, unclosed = 0 if any(sign in prose for sign in _SIGNS) else len(prose), set[str]()
    while opening := _OPENING.search(prose, cursor):
        cursor, tag = opening.end(), opening["tag"] or opening["tag_after"]
        names = opening.group("file", "file_before", "instructions", "changed")
        file = next(filter(None, names), "")
        # A tag's `name` may be anything, and an agent's instructions are prose already.
        is_unknown = kind_of_file(file) is Kind.UNKNOWN and not file.endswith(".txt")
        is_prose = kind_of_file(file) in (Kind.UNKNOWN, Kind.DOCUMENT)
        if (opening["file"] and is_unknown) or (opening["instructions"] and is_prose):
            continue
        if tag:
            is_hopeless = tag in unclosed or len(unclosed) > _MOST_UNCLOSED
            end = -1 if is_hopeless else prose.find(f"</{tag}>", cursor)
            unclosed |= {tag} if end < 0 else set()
        else:
            is_a_listing = opening["changed"] or opening["commits"]
            ending = _END_OF_A_LISTING if is_a_listing else _END_OF_A_REMINDER
            end = found.start() if (found := ending.search(prose, cursor)) else -1
        if end > cursor:
            origin = origin_of_file(file) if file else _COMMITS if opening["commits"] else None
            yield Attachment(cursor, end, origin)
            cursor = end
