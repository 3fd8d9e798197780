"""Cut what a tool printed into stretches of one kind, and find the files attached to a message."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..margins import HIT, NUMBERED, SIGN
from ..patches import hunk_at
from ..rules.views import View
from ..spans.delimited import without_heading
from .origins import DATA, NO_ORIGIN, Kind, Origin, kind_of_file, origin_of_file, stated_kind
from .recognition import Stretch, data_blocks, is_source, may_hold_any_line, sentences_in, without

_NO_MARGIN = re.compile(r"\A(?!)")

_FRAME = re.compile(
    r"(?:\s*+(?:Exit code:? \d++|(?:Command|Directory): .*+"
    r"|(?:<\w++>[^<\n]*+</\w++>|<\w++>)++)\r?\n)*+"
    r"(?:(?:Output|Stdout): )?\ufeff?"
)
_REMINDER = "\n<system-reminder>"

# These open a file of a patch, a commit, a line of `git blame`, a file of `head`, and its hits.
_HEADINGS = re.compile(
    r"^(?:--- (?P<old>.++)\n\+\+\+ (?P<new>.++)\n"
    r"|(?P<commit>commit [\da-f]{7,64}+\b.*+\n(?:[A-Z]\w++: .*+\n)++(?:\r?\n| {4}.*+\n?)*+)"
    r"|(?P<blame>\^?[\da-f]{7,40}+ (?:\S++ ++)?\(.{1,120}? \d++\) ?)"
    r"|(?:==>|[=-]{2,}+) *+(?P<file>[\w./~]\S{0,200}?(?:\.\w++|env)) *+(?:<==|[=-]{2,}+)\r?\n"
    r"|(?:File: |(?=\S+\.\w++\r?\n\d++[:-]))(?P<hits_in>[^\s:]++)\r?\n)",
    re.MULTILINE,
)
_BEFORE_A_HUNK = re.compile(r"[\r\n]*+(?=@@ -\d)")
_ONE_SPACE = re.compile(r" \S|\s*$").match
_LINE = re.compile(r".*+\n?")
_FRONT_MATTER = re.compile(r"\ufeff?---\r?\n((?:.*+\n){1,100}?)---\r?$", re.MULTILINE)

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


class Section(NamedTuple):
    char_start: int
    char_end: int
    kind: Kind
    margin: re.Pattern[str] = _NO_MARGIN
    may_have_header: bool = False

    def bare(self, text: str) -> View:
        """Return it without its margins. Offsets count from its start."""
        return View(text[self.char_start : self.char_end]).rewritten(self.margin, "")


def attachments_in(prose: str) -> Iterator[Attachment]:
    cursor, unclosed = 0 if any(sign in prose for sign in _SIGNS) else len(prose), set[str]()
    while opening := _OPENING.search(prose, cursor):
        cursor, tag = opening.end(), opening["tag"] or opening["tag_after"]
        names = opening.group("file", "file_before", "instructions", "changed")
        file = next(filter(None, names), "")
        # A tag's `name` may be anything, and an agent's instructions are prose already.
        is_prose = kind_of_file(file) in (Kind.UNKNOWN, Kind.DOCUMENT)
        if (opening["file"] and not stated_kind(file)) or (opening["instructions"] and is_prose):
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


def sections_of(text: str, origin: Origin) -> Iterator[Section]:
    """They come in order. The headings between them are in none."""
    if text.rstrip().endswith("</system-reminder>") and (end := text.rfind(_REMINDER)) >= 0:
        yield from _in_the_frame(text[:end], origin)
        yield from _unheaded(text, end, len(text), NO_ORIGIN)
    else:
        yield from _in_the_frame(text, origin)


def _in_the_frame(text: str, origin: Origin) -> Iterator[Section]:
    cursor, current = _end_of_frame(text), origin
    # A file may have lines that look like headings, and source must not be cut up at those.
    has_headings = not (origin.is_one_file or origin.kinds == {Kind.SOURCE})
    while has_headings and (heading := _HEADINGS.search(text, cursor)):
        name = heading["file"] or heading["hits_in"]
        yield from _unheaded(text, cursor, heading.start(), current)
        cursor, current = heading.end(), origin
        if name:
            current = origin_of_file(name)._replace(is_from_the_top=origin.is_from_the_top)
        elif heading["new"]:
            kind = _kind_of_patched(heading["old"], heading["new"])
            while (gap := _BEFORE_A_HUNK.match(text, cursor)) and (
                hunk := hunk_at(text, gap.end(), is_all_patch=True)
            ):
                cursor, is_top = hunk.char_end, hunk.old_start in (0, 1)
                yield from _cut_up(text, Section(hunk.rows_start, cursor, kind, SIGN, is_top))
        else:
            yield Section(*heading.span(), Kind.RECORDS)
            if heading["blame"]:
                kinds = origin.kinds - {Kind.RECORDS, Kind.UNKNOWN} or frozenset({Kind.SOURCE})
                current = Origin(kinds, is_one_file=True, is_from_the_top=False)
    yield from _unheaded(text, cursor, len(text), current)


def _end_of_frame(text: str) -> int:
    """An agent puts the exit code and the like above what was printed."""
    if (blanked := without_heading(text)) is not text:
        return blanked.rfind("\n", 0, len(text) - len(blanked.lstrip()) + 1) + 1
    return frame.end() if (frame := _FRAME.match(text)) else 0


def _kind_of_patched(old: str, new: str) -> Kind:
    """A hunk is too little to tell by, so a file whose name says nothing is source."""
    name = (old if new.startswith("/dev/null") else new).partition("\t")[0].strip('"\r')
    return stated_kind(name) or Kind.SOURCE


def _unheaded(text: str, start: int, end: int, origin: Origin) -> Iterator[Section]:
    """A search names the file in the margin of each hit."""
    if origin.is_one_file and origin.is_from_the_top:
        yield from _of_origin(text, start, end, origin)
        return
    for kind, run in groupby(_LINE.finditer(text, start, end), key=_kind_of_hit):
        lines = list(run)
        start, end = lines[0].start(), lines[-1].end()
        if kind is None or (origin.kinds == {Kind.SOURCE} and kind is not Kind.SOURCE):
            yield from _of_origin(text, start, end, origin)
        else:
            yield from _cut_up(text, Section(start, end, kind, HIT))


def _kind_of_hit(line: re.Match[str]) -> Kind | None:
    hit = HIT.match(line[0])
    # A program's message has one space after the colon, and so has a key in YAML.
    is_a_place = hit and (hit["numbered"] or "/" in hit["file"])
    if not hit or (not is_a_place and _ONE_SPACE(line[0], hit.end())):
        return None
    kind = stated_kind(hit["file"])
    return Kind.DOCUMENT if kind is Kind.UNKNOWN else kind


def _of_origin(text: str, start: int, end: int, origin: Origin) -> Iterator[Section]:
    numbers = [int(margin["number"]) for margin in NUMBERED.finditer(text[start:end])]
    kind = next(iter(origin.kinds)) if len(origin.kinds) == 1 else Kind.UNKNOWN
    is_most = 2 * len(numbers) >= text.count("\n", start, end)
    numbers = numbers if is_most or NUMBERED.match(text, start) else []
    if kind is Kind.UNKNOWN and origin.kinds.isdisjoint(DATA) and not _is_a_listing(numbers):
        numbers = []
    is_top = origin.is_from_the_top and numbers[:1] in ([], [0], [1])
    section = Section(start, end, kind, NUMBERED if numbers else _NO_MARGIN, is_top)
    yield from _cut_up(text, section, origin.kinds)


def _is_a_listing(numbers: Sequence[int]) -> bool:
    """Its numbers rise by one. The hits of a search skip lines, and keep the looks of code."""
    is_enough = len(numbers) > 2 or numbers[:1] == [1]
    return is_enough and numbers[-1] - numbers[0] == len(numbers) - 1


def _cut_up(
    text: str, section: Section, named: frozenset[Kind] = NO_ORIGIN.kinds
) -> Iterator[Section]:
    """Find the data in a document, or in a section whose kind is unknown."""
    if section.kind not in (Kind.UNKNOWN, Kind.DOCUMENT):
        yield section
        return
    bare, cursor = section.bare(text), section.char_start
    if section.kind is Kind.UNKNOWN:
        blocks, rest = _by_looks(bare.text, named)
    else:
        front = _FRONT_MATTER.match(bare.text)
        blocks, rest = [Stretch(*front.span(1), Kind.YAML)] if front else [], Kind.DOCUMENT
    for block in blocks:
        start, end = (section.char_start + at for at in bare.in_original(*block[:2]))
        start = max(cursor, text.rfind("\n", cursor, start) + 1)
        yield section._replace(char_start=cursor, char_end=start, kind=rest)
        yield section._replace(char_start=start, char_end=end, kind=block.kind)
        cursor = end
    yield section._replace(char_start=cursor, kind=rest)


def _by_looks(text: str, named: frozenset[Kind]) -> tuple[list[Stretch], Kind]:
    """Return the blocks of data, and the kind of what lies between them."""
    blocks = data_blocks(text, named)
    if named <= DATA:
        return blocks, Kind.YAML  # Read so, any line is a value.
    rest = without(text, (block[:2] for block in blocks))
    is_named = not named.isdisjoint({Kind.SOURCE, Kind.DOCUMENT})
    if not (Kind.SOURCE in named if is_named else is_source(rest.replace("\0", ""))):
        return blocks, Kind.DOCUMENT
    if may_hold_any_line(rest):
        return [block for block in blocks if block.kind in named], Kind.SOURCE
    blocks = [block for block in blocks if block.kind in {*named, Kind.JSON}]
    if Kind.DOCUMENT in named or not is_named:
        blocks += sentences_in(rest)
    return sorted(blocks, key=lambda block: block.char_start), Kind.SOURCE
