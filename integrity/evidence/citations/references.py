"""Leave out an answer's footnotes and its list of references, which name sources and claim nothing.

A line that cites in its midst is never left out, because it may hold a claim.
"""

import re
from itertools import islice

from .markers import SourceName
from .sentences import CITED
from .vocabulary import REPORTING_VERB

_TITLES = r"""(?:sources?|references?|citations?|footnotes|notes|bibliography|works\ cited|quellen
    |fuentes|références|参考文献|参考资料|出典)(?:\ (?:used|cited|consulted))?"""
_HEADING = re.compile(rf"\W*+{_TITLES}[^\w{CITED}]*+", re.IGNORECASE | re.VERBOSE)
_SUMMARY = re.compile(rf"[^\w{CITED}]*+{_TITLES}[*_]*+:[*_ ]*+{CITED}", re.IGNORECASE | re.VERBOSE)
_LIST_MARK = r"[ \t]*+(?:[-*+•>] |\d{1,3}[.)] )"
_ITEM = re.compile(_LIST_MARK)
_ENTRY = re.compile(
    rf"(?:{_LIST_MARK})?[ \t*_]*+{CITED}[*_]*+(?:(?P<colon>:)|[ \t]++(?!{REPORTING_VERB}|$))"
)


def without_references(
    marked: str, runs: list[list[SourceName]]
) -> tuple[str, list[list[SourceName]]]:
    """`marked` has one placeholder for each of the `runs`, and so has the text returned."""
    lines, kept_runs, remaining = list[str](), list[list[SourceName]](), iter(runs)
    reader = _Reader()
    for line in marked.split("\n"):
        own = list(islice(remaining, line.count(CITED)))
        kept = reader.claims_in(line, own)
        lines.append(kept)
        kept_runs += own[len(own) - kept.count(CITED) :]
    return "\n".join(lines), kept_runs


class _Reader:
    def __init__(self) -> None:
        self._cited = set[SourceName]()
        """These sources were cited by a claim, so a line that opens with one defines it."""

        self._is_under_the_heading = self._follows_an_entry = self._is_mid_sentence = False

    def claims_in(self, line: str, runs: list[list[SourceName]]) -> str:
        if not line.strip():
            self._is_mid_sentence = False
            return line
        names = {name for run in runs for name in run}
        if _HEADING.fullmatch(line):
            self._is_under_the_heading, self._is_mid_sentence = True, False
            return ""
        if _SUMMARY.match(line):
            return "" if names <= self._cited else f"\n{CITED * len(runs)}\n"
        entry = _ENTRY.match(line)
        if self._is_an_entry(line, entry, runs):
            self._follows_an_entry, self._is_mid_sentence = True, False
            return f"\n{line[entry.end() :]}\n" if entry and len(runs) > 1 else ""
        self._is_under_the_heading = self._follows_an_entry = False
        self._is_mid_sentence = line.rstrip()[-1].isalnum() and not line.startswith("#")
        self._cited |= set() if entry else names
        return line

    def _is_an_entry(
        self, line: str, entry: re.Match[str] | None, runs: list[list[SourceName]]
    ) -> bool:
        if entry:
            defines = self._cited.issuperset(runs[0]) and not self._is_mid_sentence
            continues = self._follows_an_entry or (entry["colon"] and self._cited)
            is_definition = line.startswith(CITED) and continues
            return bool(self._is_under_the_heading or defines or is_definition)
        is_indented = self._follows_an_entry and line.startswith(("  ", "\t"))
        is_listed = self._is_under_the_heading and _ITEM.match(line)
        is_only_a_name = not any(map(str.isalpha, line))
        return bool((is_indented or is_listed) and (not runs or is_only_a_name))
