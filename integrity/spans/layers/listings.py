"""Find source as tools print it: numbered lines, search hits, outlines and trees."""

import re
from collections.abc import Iterator

_NUMBERED = re.compile(r"^[ >]{0,12}L?(\d{1,7})(\t|→| ?[|│]|:|-(?!\d)).*", re.MULTILINE)
_TIME = re.compile(r"[ >]*\d\d?:\d\d\b")
# A person who numbers a line puts one space after the colon. grep puts the line's own indent there.
_LONE_HIT = re.compile(r"\d++:(?:[ \t]{2}|\t|[^\s\d])")
_HIT_OR_BRANCH = re.compile(
    r"^(?: ?(?![a-z]+://)(?=[^\s:]{0,200}[/\\.][A-Za-z_])(?:[A-Z]:)?[^\s:]{1,200}?"
    r"(?::\d+(?::|\r?$)|\.[a-z]\w{0,4}-\d+-|\(\d+,\d+\): )"
    r"|[ \t]*[│⋮├└]).*",
    re.MULTILINE,
)


def find_listings(text: str) -> Iterator[tuple[int, int]]:
    yield from (found.span() for found in _HIT_OR_BRANCH.finditer(text))
    run: list[re.Match[str]] = []
    for line in _NUMBERED.finditer(text):
        if run and not _continues(run[-1], line):
            yield from _if_listing(run)
            run = []
        run.append(line)
    yield from _if_listing(run)


def _continues(last: re.Match[str], line: re.Match[str]) -> bool:
    # grep puts "-" after the number of a line of context, and ":" after a hit's.
    same_style = last[2] == line[2] or {last[2], line[2]} == {":", "-"}
    return same_style and line.start() == last.end() + 1 and int(line[1]) > int(last[1])


def _if_listing(run: list[re.Match[str]]) -> Iterator[tuple[int, int]]:
    styles = {line[2] for line in run}
    if styles <= {"-"} or all(_TIME.match(line[0]) for line in run):
        return
    if len(run) > 1 or styles & {"→", "\t"} or _LONE_HIT.match(run[0][0]):
        yield run[0].start(), run[-1].end()
