"""Find code that says where it starts and ends: fences, tags, headings, patches and listings.

Each `find_` function is a layer, and runs in linear time.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..edits import Edit, apply_edits
from ..margins import NUMBERED
from ..patches import hunk_at
from ..rules.ranges import NAME_PART, Range
from .line_starts import LinePattern
from .tokens import WORDS

_RUN_AND_REST_OF_LINE = re.compile(r"(```+|~~~+)(.*)")
_CONTAINER = re.compile(r"[ \t>]*+(?:(?:[-*+]|\d{1,9}[.)])[ \t]++[ \t>]*+)*+")
_LANGUAGE = re.compile(r"[\w+#.-]*")
_IN_A_MARGIN = re.compile(r"\s*(\S+:)?L?\d+\s*[\t→:|-][^\w]*$|\s*(///?|//!|#|\*|\+|-|│)\s*$")
_OUTSIDE_QUOTE = re.compile(r"\n(?![ \t]*>)")
_CLOSING_TAG = re.compile(r"</[\w-]+>")


class _FenceMark(NamedTuple):
    """The first run of backticks or tildes on a line."""

    lead: str
    run: str
    info: str
    start: int
    line_end: int
    starts_line: bool

    def closes(self, opener: "_FenceMark") -> bool:
        return self.run.startswith(opener.run) and not _CLOSING_TAG.sub("", self.info)


def find_fences(text: str) -> Iterator[Range]:
    """Find fenced blocks as people type them, which is looser than CommonMark.

    A fence may open inside a tag, a list or a quote, or at the end of a sentence, and may close at
    the end of a line of code. One that is never closed runs to the end.
    """
    if "```" not in text and "~~~" not in text:
        return
    marks = [_fence_mark(found) for found in _RUN_AND_REST_OF_LINE.finditer(text)]
    cursor = 0
    for index, mark in enumerate(marks):
        if mark.start < cursor or (mark.run[0] == "`" and "`" in mark.info):
            continue
        end = _block_end(text, marks, index) if mark.starts_line else _loose_end(text, marks, index)
        if end:
            yield mark.start, end
            cursor = end


def _fence_mark(found: re.Match[str]) -> _FenceMark:
    text, (start, end) = found.string, found.span()
    lead = text[text.rfind("\n", 0, start) + 1 : start]
    starts_line = bool(_CONTAINER.fullmatch(lead))
    return _FenceMark(lead, found[1], found[2].strip(), start, end, starts_line)


def without_fences(text: str) -> str:
    return apply_edits(text, (Edit("", start, end, "\n") for start, end in find_fences(text)))


def _block_end(text: str, marks: list[_FenceMark], index: int) -> int:
    opener = marks[index]
    quoted = ">" in opener.lead
    reach, depth = opener.line_end, 0
    for position in range(index + 1, len(marks)):
        mark = marks[position]
        if quoted and (outside := _OUTSIDE_QUOTE.search(text, reach, mark.start + 1)):
            return outside.start()
        reach = mark.line_end
        following = marks[position + 1 : position + 3]
        if mark.closes(opener) and _is_level_with(mark, opener):
            if not depth:
                return mark.start + len(mark.run)
            depth -= 1
        elif mark.closes(opener):
            # This run is stuck to the last line of code. If a proper closing line follows, that one
            # counts.
            stuck = not mark.starts_line and not mark.lead[-1].isspace()
            if stuck and not (following and following[0].closes(opener)):
                return mark.start + len(mark.run)
        elif mark.starts_line and mark.run == opener.run:
            # This may be a block inside a block of the same length, as in a quoted README.
            nested = len(following) == 2 and following[0].closes(opener)
            depth += nested and (following[1].closes(opener) or opener.info in ("md", "markdown"))
    outside = _OUTSIDE_QUOTE.search(text, reach) if quoted else None
    return outside.start() if outside else len(text)


def _is_level_with(mark: _FenceMark, opener: _FenceMark) -> bool:
    return (
        not mark.lead.strip(" \t>")
        and mark.lead.count(">") == opener.lead.count(">")
        and len(mark.lead.expandtabs(4)) <= len(opener.lead.expandtabs(4)) + 3
    )


def _loose_end(text: str, marks: list[_FenceMark], index: int) -> int | None:
    """Find where a run in mid-line closes. It may as well be somebody talking about fences."""
    opener = marks[index]
    if opener.run[0] == "~" or _IN_A_MARGIN.match(opener.lead[-200:]):
        return None
    only_a_language = _LANGUAGE.fullmatch(opener.info)
    if index + 1 == len(marks):
        announced = opener.info or opener.lead.rstrip().endswith((":", ">"))
        return len(text) if only_a_language and announced else None
    closer = marks[index + 1]
    if not closer.run.startswith(opener.run) or not text[opener.line_end : closer.start].strip():
        return None
    is_its_own = closer.closes(opener) and (only_a_language or index + 2 == len(marks))
    return closer.start + len(closer.run) if is_its_own or not closer.starts_line else None


# Prompts wrap prose in tags too. Each agent makes up its own, so a tag is judged by the words in
# its name. One whose name says nothing is left to be judged by what it holds.
_OPENING_TAG = re.compile(
    r"<(?P<tag>[A-Za-z][\w:-]{0,40})(?P<attributes>\s[^<>\n]{0,300})?(?<!/)>"
    r"|\{(?P<jira>code|noformat)(?::[^{}\n]{0,80})?\}|\[(?P<forum>code)(?:=\w+)?\]"
)
_ANY_CLOSING_TAG = re.compile(r"</[A-Za-z][\w:-]{0,40}>|\{(?:code|noformat)\}|\[/code\]")
_HOLDS_CODE = re.compile(
    r"code(block|_snippet)?|sourcecode|pre|tt|kbd|samp|script|style|(\w+_)?file(_?contents?)?"
    r"|diff|patch",
    re.IGNORECASE,
)
_NAMES_A_FILE = re.compile(
    r"\b(file_?)?path\s*=|\bfile(name)?\s*=|\b(name|source)=[\"'][^\s\"']+\.\w{1,4}[\"']"
)
# opencode gives the name in a <path> tag before, and aider on the line before.
_AFTER_A_FILE_NAME = re.compile(r"(</path>\s*(<type>\w+</type>\s*)?|(^|\n)\S+[./]\w+\r?\n)$")
_OUTPUT_WORDS, _PROSE_WORDS = WORDS["output tag words"], WORDS["prose tag words"]
_LINE_ENDS = re.compile(r"[ \t\r]*\n")


def find_file_tags(text: str) -> Iterator[Range]:
    if any(sign in text for sign in ("</", "{code", "{noformat", "[/code]")):
        yield from _between_tags(text, _holds_a_file)


def find_output_tags(text: str) -> Iterator[Range]:
    """An agent may cut a long output short, so a tag on a line of its own need not be closed."""
    if "<" in text:
        yield from _between_tags(text, _holds_output, may_stay_open=True)


def find_unknown_tags(text: str) -> Iterator[Range]:
    if "<" in text and "</" in text:  # One character is far quicker to rule out.
        yield from _between_tags(text, _may_hold_anything)


def _between_tags(
    text: str, is_wanted: Callable[[re.Match[str]], bool], may_stay_open: bool = False
) -> Iterator[Range]:
    cursor, last_place = 0, _last_closings(text)
    while opening := _OPENING_TAG.search(text, cursor):
        cursor = opening.end()
        if text.endswith("`", 0, opening.start()) or not is_wanted(opening):
            continue
        closing, ends_its_line = _closing_for(opening), _LINE_ENDS.match(text, cursor)
        # What it holds may mention the tag itself, so prefer a closing tag that starts a line.
        for wanted in ["\n" + closing, closing] if ends_its_line else [closing]:
            if last_place.get(wanted, -1) >= cursor:
                cursor = text.index(wanted, cursor) + len(wanted)
                break
        else:
            if not (may_stay_open and ends_its_line and _starts_a_line(opening)):
                continue
            cursor = len(text)
        yield opening.start(), cursor


def _last_closings(text: str) -> dict[str, int]:
    """Return where each closing tag last occurs.

    A search for a closing tag that is not there would read to the end of the text. Skipping such
    searches keeps the time linear.
    """
    places = {}
    for closing in _ANY_CLOSING_TAG.finditer(text):
        places[closing[0]] = closing.start()
        if text.endswith("\n", 0, closing.start()):
            places["\n" + closing[0]] = closing.start() - 1
    return places


def _closing_for(opening: re.Match[str]) -> str:
    if opening["jira"]:
        return f"{{{opening['jira']}}}"
    return "[/code]" if opening["forum"] else f"</{opening['tag']}>"


def _starts_a_line(opening: re.Match[str]) -> bool:
    return opening.string[max(opening.start() - 1, 0) : opening.start()] in ("", "\n", ">")


def _holds_a_file(opening: re.Match[str]) -> bool:
    tag, before = opening["tag"], opening.string[max(opening.start() - 120, 0) : opening.start()]
    return bool(
        tag is None
        or _HOLDS_CODE.fullmatch(tag)
        or _NAMES_A_FILE.search(opening["attributes"] or "")
        or (tag in ("content", "source") and _AFTER_A_FILE_NAME.search(before))
    )


def _holds_output(opening: re.Match[str]) -> bool:
    """The last telling word decides, as in <output_format> and <user_shell_command>."""
    words = [word for word in _words_in(opening) if word in _OUTPUT_WORDS | _PROSE_WORDS]
    return bool(words) and words[-1] in _OUTPUT_WORDS and "example" not in words


def _may_hold_anything(opening: re.Match[str]) -> bool:
    return _starts_a_line(opening) and _PROSE_WORDS.isdisjoint(_words_in(opening))


def _words_in(opening: re.Match[str]) -> list[str]:
    words = NAME_PART.findall(opening["tag"] or "")
    return [word.lower().removesuffix("s") for word in words]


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


def find_headed_output(text: str) -> Iterator[Range]:
    """An agent may put output under a heading. Nothing marks its end, so it is the message."""
    if _HEADING.match(text):
        yield 0, len(text)


def without_heading(text: str) -> str:
    """Put spaces in its place, because the line model expects code after such a line."""
    heading = _STATUS_AND_HEADING.match(text)
    return re.sub(r".", " ", heading[0]) + text[heading.end() :] if heading else text


_PATCH_START = LinePattern(
    r"^(?:(?P<hunk>@@(?=\s))"
    r"|(?P<header>diff -[-u]|index [0-9a-f]+\.\.|(?:new|deleted) file mode |rename (?:from|to) \S+$"
    r"|--- \S.*\n\+\+\+ )"
    r"|[ \t]*(?P<marked>\*\*\* Begin Patch|<{5,9}(?: |\r?$)|-{5,9} SEARCH)).*"
)
_END_MARK = re.compile(r"^[ \t]*(\*\*\* End Patch|>{5,9}|\+{5,9} REPLACE).*", re.MULTILINE)
_SIGNS_OF_A_PATCH = ("@@", "+++ ", "diff -", "*** Begin", "<<<<<", "- SEARCH")


def find_patches(text: str) -> Iterator[Range]:
    """Find unified diffs, and the edit formats of coding agents."""
    if not any(sign in text for sign in _SIGNS_OF_A_PATCH):
        return
    cursor, has_end_marks = 0, True
    while start := _PATCH_START.search(text, cursor):
        cursor = start.end()
        if start["hunk"] and (hunk := hunk_at(text, start.start())):
            cursor = hunk.char_end - text.endswith("\n", 0, hunk.char_end)
        elif start["marked"] and has_end_marks:
            end = _END_MARK.search(text, cursor)
            cursor, has_end_marks = end.end() if end else cursor, end is not None
        yield start.start(), cursor


_NUMBERED_LINE = LinePattern(f"{NUMBERED.pattern}.*")
_TIME = re.compile(r"[ >]*\d\d?:\d\d\b")
# A person who numbers a line puts one space after the colon. grep puts the line's own indent there.
_LONE_HIT = re.compile(r"\d++:(?:[ \t]{2}|\t|[^\s\d])")
_HIT_OR_BRANCH = LinePattern(
    r"^(?: ?(?![a-z]+://)(?=[^\s:]{0,200}[/\\.][A-Za-z_])(?:[A-Z]:)?[^\s:]{1,200}?"
    r"(?::\d+(?::|\r?$)|\.[a-z]\w{0,4}-\d+-|\(\d+,\d+\): )"
    r"|[ \t]*[│⋮├└]).*"
)


def find_listings(text: str) -> Iterator[Range]:
    """Find source as tools print it: numbered lines, search hits, outlines and trees."""
    yield from (found.span() for found in _HIT_OR_BRANCH.finditer(text))
    run: list[re.Match[str]] = []
    for line in _NUMBERED_LINE.finditer(text):
        if run and not _continues(run[-1], line):
            yield from _if_listing(run)
            run = []
        run.append(line)
    yield from _if_listing(run)


def _continues(last: re.Match[str], line: re.Match[str]) -> bool:
    # grep puts "-" after the number of a line of context, and ":" after a hit's.
    same_style = last["mark"] == line["mark"] or {last["mark"], line["mark"]} == {":", "-"}
    rises = int(line["number"]) > int(last["number"])
    return same_style and rises and line.start() == last.end() + 1


def _if_listing(run: list[re.Match[str]]) -> Iterator[Range]:
    styles = {line["mark"] for line in run}
    if styles <= {"-"} or all(_TIME.match(line[0]) for line in run):
        return
    if len(run) > 1 or styles & {"→", "\t"} or _LONE_HIT.match(run[0][0]):
        yield run[0].start(), run[-1].end()
