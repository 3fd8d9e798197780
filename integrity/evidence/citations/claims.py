"""Find an answer's citation markers, and say which words each stands for and what it cites.

Code, footnotes and the list of references make no claims, and are left out. Each pattern reads a
bounded stretch from where it starts, so the search takes linear time.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ...spans import find_spans
from .wording import CITED, phrases_of, sentences, terms_of

SourceName = int | str

_REPORTING_VERB = (
    r"(?:say|state|note|report|mention|show|indicate|add|confirm|explain|describe)s?(?=[ ,])"
)
# Some assistants wrap the words that they cite in a tag, which is no part of the claim.
_WRAPPING = re.compile(r"\[cite_start\]|</(?:cite|ref|source|citation|co(?:: ?[\d,]+)?)>")
_BETWEEN_MARKERS = re.compile(r"[ \t]{0,2}(?:[,;，、]|and|&|(?P<dash>[-–]))?[ \t]{0,2}")
_INDEXED_NAME = re.compile(r"(?:[A-Za-z_]\d{0,3}|[)\]])\Z")
_USED_AS_A_VALUE = re.compile(r" ?[-+*/<>!=]?=| [+*/<>] |[+*/]\w|[(\[]|\.[a-z_]")
# A marker after the full stop, or alone on the next line, belongs to the sentence before it.
_MARKER_AFTER_THE_STOP = re.compile(
    rf"""(?<![.!?。！？]) ([.!?。！？]++) ["'”’)*_]*+ [ \t]*+
    (?:\n[ \t]*+(?={CITED}\.?[ \t]*+$))? {CITED} (?!,|:|\ {_REPORTING_VERB}) \.?""",
    re.MULTILINE | re.VERBOSE,
)
_ATTRIBUTION = re.compile(
    rf"""(?:\b(?:according\ to|as\ (?:stated|noted|reported|shown|described|mentioned)\ (?:in|by)
               |based\ on|per|see|sources?:?)\ )? \(?{CITED}\)?
    (?:\ (?:also\ )?{_REPORTING_VERB}(?:\ that\b)?)?""",
    re.IGNORECASE | re.VERBOSE,
)

_TITLES = r"""(?:sources?|references?|citations?|footnotes|notes|bibliography|works\ cited|quellen
    |fuentes|références|参考文献|参考资料|出典)(?:\ (?:used|cited|consulted))?"""
_HEADING = re.compile(rf"\W*+{_TITLES}[^\w{CITED}]*+", re.IGNORECASE | re.VERBOSE)
_SUMMARY = re.compile(rf"[^\w{CITED}]*+{_TITLES}[*_]*+:[*_ ]*+{CITED}", re.IGNORECASE | re.VERBOSE)
_LIST_MARK = r"[ \t]*+(?:[-*+•>] |\d{1,3}[.)] )"
_LISTED = re.compile(_LIST_MARK)
_ENTRY = re.compile(
    rf"(?:{_LIST_MARK})?[ \t*_]*+{CITED}[*_]*+(?:(?P<colon>:)|[ \t]++(?!{_REPORTING_VERB}|$))"
)
_LONGEST_RANGE = 50
_LABEL = r"""(?:sources?|src|documents?|docs?|references?|refs?|citations?|cite|oaicite|passages?
    |context|chunks?|snippets?|excerpts?|(?:search\ )?results?|web(?:page)?|file|footnote|id
    |quellen?|dokument|fuentes?|fontes?|documento|источник|来源|來源|文档|资料|文献|出典|資料|출처)"""
_LOCATOR = r"""(?:pp?|pg|pages?|s|ch|chap|chapter|sec|sect|section|para|paragraph|fig|figure|table
    |lines?|l|slide|vol|eq|appendix|art|article)\b\.?|§+|¶+|L(?=\d)"""
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_FLAGS = re.IGNORECASE | re.VERBOSE
_CANDIDATE = re.compile(
    rf"""(?:<sup>|:contentReference|\^)? \\?[\[［【〔]{{1,2}}+
           (?P<square>[^\[\]［］【】〔〕\n]{{1,300}}?) \\?[\]］】〕]{{1,2}}+
           (?P<link>\((?:https?://|\#|[\w./-]+\.\w)(?:[^\s()]|\([^\s()]{{0,99}}\)){{0,999}}+
                      (?:\ "[^"\n]{{0,200}}")?\))?
           (?:\{{index=\d{{1,4}}\}}|</sup>)?
      | [(（] (?P<round>[^()（）\[\]\n]{{1,300}}+) [)）]
      | <(?:sup|cite|ref|source|citation)> (?P<tagged>[^<>\[\n]{{1,100}}+) </[a-z]{{3,8}}>
      | <(?:cite|ref|source|citation|co:)\ (?:[a-z_]{{2,12}}=)?["']?
           (?P<attribute>[^<>"'/\n]{{1,100}}+) [^<>\n]{{0,200}}+>
      | \\cite[pt]?(?:\[[^\]\n]{{0,40}}\])?\{{ (?P<keys>[^{{}}\n]{{1,200}}+) \}}
      | \ue200?(?:file)?cite(?P<turns>(?:\ue202?turn\d{{1,3}}[a-z]{{1,9}}\d{{1,4}}){{1,20}})\ue201?
      | (?:(?<=[^\W\d{_RAISED}]{{3}})|(?<=\d{{3}})|(?<=[.,;:!?%"”。\s]))
           (?P<raised>[{_RAISED}]{{1,3}}(?:[,˒⁻][{_RAISED}]{{1,3}}){{0,20}}) (?![{_RAISED}])
      | \^(?P<carets>\d{{1,3}})\^
      | (?:(?-i:\b(?=[SD]))|(?<=\bto\ )|(?<=\bper\ )|(?<=\bin\ )|(?<=\bsee\ )|(?<=\bfrom\ ))
           (?P<prose>(?:source|document|doc)s?\ \#?\d{{1,3}}
                     (?:(?<=s\ \d)(?:,\ \d{{1,3}}){{0,20}},?\ and\ \d{{1,3}})?) (?![.,]?\w|%)""",
    _FLAGS,
)
_ITEM = re.compile(
    rf"""[\#^]? (?P<label>{_LABEL}(?:[ _]?(?:id|no\.|number))?[ _:=.\#-]{{0,3}}|(?-i:[SD]))?
    (?P<first>\d{{1,9}}) (?:\ ?(?:[-–—~]|to)\ ?(?:{_LABEL}\ ?)?(?P<last>\d{{1,4}}))? (?!\w|\.\d)\^?
    (?: ,?\ ?(?:{_LOCATOR})\ ?[\w.–-]++ (?:,\ ?\d++(?:[-–]\d++)?(?=,|$))*+ | :[^;]*+ )*+
    (?(label) (?:(?:,|\ [-–—])\ (?!\d|and\b|{_LABEL}|[SD]\d)[^;]*+)? )
    (?P<joint>\ ?[,;、&|]\ ?(?:and\ )?|\ and\ |\ |$)""",
    _FLAGS,
)
_LEAD_IN = re.compile(r"(?:see(?: also)?|cf\.|per|from|according to|e\.g\.,?) ", re.IGNORECASE)
_NAMED = re.compile(rf"(?:[\^@]|{_LABEL}\ ?:\ ?)(?=\S)", _FLAGS)
_TRAILING_LOCATOR = re.compile(rf"(?:,\ ?|\ |\#)(?:{_LOCATOR})[ =]?\d[\w.,– -]*$", _FLAGS)
_DAGGER = re.compile(r"(?:(\d{1,4}):)?(\d{1,4})†([^†]*).*")
_AUTHORS = re.compile(r".+ et al\.?,? \d{4}[a-z]?")
_ENDS_A_SENTENCE = re.compile(r"[.。]?[ \t]*+(?:\n|\Z)|[.。]")


class _Marker(NamedTuple):
    start: int
    end: int
    cited: list[SourceName]

    could_be_an_index: bool
    """True of `[1]`, which code has too."""


def cited_sentences(
    answer: str, given: Collection[SourceName], files: Mapping[SourceName, str]
) -> Iterator[tuple[str, tuple[SourceName, ...]]]:
    """Yield each sentence, or each clause that has a marker of its own, with what it cites."""
    answer = answer.replace(CITED, "")
    marked, runs = _with_placeholders(answer, _MarkerReader(answer, given, files).markers)
    marked, runs = _without_references(_WRAPPING.sub("", marked), runs)
    remaining = iter(runs)
    for sentence in _with_lone_markers_joined(_MARKER_AFTER_THE_STOP.sub(rf"{CITED}\1 ", marked)):
        for clause in _clauses(sentence):
            cited = [name for run in islice(remaining, clause.count(CITED)) for name in run]
            text = _claim_in(clause)
            if cited or (any(map(str.isalpha, text)) and not text.startswith("#")):
                yield text, tuple(dict.fromkeys(cited))


def _claim_in(clause: str) -> str:
    text = _ATTRIBUTION.sub(CITED, " ".join(clause.split()))
    return text.replace(f" {CITED}", "").replace(CITED, "").lstrip(",;:，、 ")


def _with_lone_markers_joined(text: str) -> Iterator[str]:
    """Markers with no words of their own, as in "Sources: [1]", cite the sentence before them."""
    held = list[str]()
    for sentence in sentences(text):
        if held and CITED in sentence and not any(map(str.isalnum, _claim_in(sentence))):
            held.append(CITED * sentence.count(CITED))
            continue
        yield "".join(held)
        held = [sentence]
    yield "".join(held)


def _clauses(sentence: str) -> list[str]:
    """Return each clause with its own marker, if each says enough to be checked alone."""
    *marked, rest = sentence.split(CITED)
    if len(marked) < 2:
        return [sentence]
    clauses = [clause + CITED for clause in marked]
    clauses[-1] += rest
    said = (terms_of(phrases_of(_claim_in(clause))) for clause in clauses)
    says_enough = (len(terms) >= (2 if any(t.is_number for t in terms) else 3) for terms in said)
    return clauses if all(says_enough) else [sentence]


def _with_placeholders(
    answer: str, markers: Sequence[_Marker]
) -> tuple[str, list[list[SourceName]]]:
    """Return the answer without fenced code, and with one character for each run of markers."""
    runs = _runs(answer, markers)
    layer_at = _code_layers(answer, runs)
    characters = [c * (layer_at[at] != "fence" or c == "\n") for at, c in enumerate(answer)]
    citing = [run for run in runs if not _is_code(run, answer, layer_at)]
    for run in citing:
        characters[run.start : run.end] = [CITED] + [""] * (run.end - run.start - 1)
    return "".join(characters), [run.cited for run in citing]


def _code_layers(answer: str, runs: Sequence[_Marker]) -> list[str]:
    """Name the span layer that calls each character code. An indent alone is only a guess."""
    # With its markers in, "Paris[1]" would look like code itself.
    characters = list(answer)
    for run in runs:
        stands_alone = not answer[run.start - 1 : run.start].strip()
        # Spaces alone would indent the line that a marker opens.
        characters[run.start : run.end] = ("A" * stands_alone).ljust(run.end - run.start)
    layer_at = [""] * (len(answer) + 1)
    for start, end, layer in find_spans("".join(characters)):
        is_an_indent = layer == "markdown" and answer[start] not in "`~"
        layer_at[start:end] = ["lines" if is_an_indent else layer] * (end - start)
    return layer_at


def _runs(answer: str, markers: Sequence[_Marker]) -> list[_Marker]:
    """Join markers that stand together, as [1][2] and [1], [2] and [1]-[3] do."""
    runs = list[_Marker]()
    for marker in markers:
        joint = _BETWEEN_MARKERS.fullmatch(answer, runs[-1].end, marker.start) if runs else None
        if not joint:
            runs.append(marker._replace(cited=list(marker.cited)))
            continue
        cited = runs[-1].cited
        if joint["dash"] and isinstance(cited[-1], int) and isinstance(marker.cited[0], int):
            cited += _numbers_between(cited[-1], marker.cited[0])
        cited += marker.cited
        runs[-1] = runs[-1]._replace(end=marker.end)
    return runs


def _is_code(run: _Marker, answer: str, layer_at: list[str]) -> bool:
    if layer_at[run.start] in ("fence", "markdown"):
        return True
    follows_a_name = _INDEXED_NAME.search(answer[max(run.start - 4, 0) : run.start])
    if not (run.could_be_an_index and follows_a_name):
        return False
    is_amid_code = layer_at[run.start - 1] in ("lines", "fragment")
    return is_amid_code or bool(_USED_AS_A_VALUE.match(answer, run.end))


def _without_references(
    marked: str, runs: list[list[SourceName]]
) -> tuple[str, list[list[SourceName]]]:
    """`marked` has one placeholder for each of the `runs`, and so has the text returned.

    A line that cites in its midst is never left out, because it may hold a claim.
    """
    lines, kept_runs, remaining = list[str](), list[list[SourceName]](), iter(runs)
    reader = _ReferenceFilter()
    for line in marked.split("\n"):
        own = list(islice(remaining, line.count(CITED)))
        kept = reader.claims_in(line, own)
        lines.append(kept)
        kept_runs += own[len(own) - kept.count(CITED) :]
    return "\n".join(lines), kept_runs


class _ReferenceFilter:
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
        is_listed = self._is_under_the_heading and _LISTED.match(line)
        is_only_a_name = not any(map(str.isalpha, line))
        return bool((is_indented or is_listed) and (not runs or is_only_a_name))


class _MarkerReader:
    """Knows each source by its number or name, and by its file's name."""

    def __init__(
        self, answer: str, given: Collection[SourceName], files: Mapping[SourceName, str]
    ) -> None:
        self._given, self._named = given, {_folded(file): name for name, file in files.items()}
        self._named |= {_folded(name): name for name in given if isinstance(name, str)}
        candidates = list(_CANDIDATE.finditer(answer))
        # In 【4:0†source】, 4 is a search and 0 is its result. Either may number the sources.
        daggers = (_DAGGER.fullmatch(found["square"] or "") for found in candidates)
        pairs = [(int(dagger[1]), int(dagger[2])) for dagger in daggers if dagger and dagger[1]]
        has_results = 0 in given or all(result in given for _, result in pairs)
        self._counts_results = has_results or not any(search in given for search, _ in pairs)
        self.markers = [
            _Marker(*found.span(), cited, bool(re.fullmatch(r"\[[\d\s,:-]+\]+", found[0])))
            for found in candidates
            if (cited := self._cited_by(found))
        ]

    def _find(self, written: str) -> SourceName | None:
        return self._named.get(_folded(written))

    def _cited_by(self, found: re.Match[str]) -> list[SourceName]:
        style, written = next((k, text) for k, text in found.groupdict().items() if text)
        text = unicodedata.normalize("NFKC", written.replace("˒", ",").replace("⁻", "-"))
        text = _LEAD_IN.sub("", text.strip(" *_"), count=1)
        if style == "turns":
            return [self._find(t) or int(n) for t, n in re.findall(r"(turn\d+\D+(\d+))", text)]
        if style == "attribute":
            # Claude writes the document's number, a hyphen and the sentences that it means.
            text = re.sub(r"(?<=\d)-[\d:]+", "", text)
        if style in ("keys", "attribute"):
            return _numbers(text) or [self._name(key) for key in text.split(",")]
        if style == "round":
            return self._in_parentheses(text, found)
        return self._after_a_dagger(text) or self._given_names(text) or self._others(text)

    def _in_parentheses(self, text: str, found: re.Match[str]) -> list[SourceName]:
        """A bare (1) may well count something, so it must end a sentence and name a source."""
        if text[:1].isdigit() and (numbers := _numbers(text)):
            is_last = _ENDS_A_SENTENCE.match(found.string, found.end())
            is_a_call = found.string[found.start() - 1 : found.start()].isalpha()
            return numbers if is_last and not is_a_call and numbers[0] in self._given else []
        return self._given_names(text) or self._others(text)

    def _after_a_dagger(self, text: str) -> list[SourceName]:
        if not (dagger := _DAGGER.fullmatch(text)):
            return []
        search, result, title = dagger.groups()
        named = self._find(f"{search}:{result}"), self._find(title)
        number = int(search if search and not self._counts_results else result)
        return [next((name for name in named if name is not None), number)]

    def _given_names(self, text: str) -> list[SourceName]:
        for parts in ([text], text.split(";"), re.split("[;,]", text)):
            bare = [_without_label(part) for part in parts]
            if any(self._find(name) is not None for name in bare):
                return [self._name(name) for name in bare]
        return []

    def _others(self, text: str) -> list[SourceName]:
        """What is plainly a citation must not pass unseen because its source is unknown."""
        if numbers := _numbers(text):
            return numbers
        is_a_citation = _NAMED.match(text) or _AUTHORS.fullmatch(_without_label(text))
        return [_without_label(part) for part in text.split(";")] if is_a_citation else []

    def _name(self, written: str) -> SourceName:
        name = self._find(written)
        return written.strip() if name is None else name


def _folded(name: str) -> str:
    return "".join(re.findall(r"\w|(?<=\d):(?=\d)", name.casefold()))


def _without_label(text: str) -> str:
    label = _NAMED.match(text := text.strip())
    return _TRAILING_LOCATOR.sub("", text[label.end() if label else 0 :])


def _numbers(text: str) -> list[SourceName]:
    """Read a whole list such as "Source 1, p. 4; 3-5". Anything else gives nothing."""
    numbers, cursor = list[SourceName](), 0
    while cursor < len(text):
        if not (item := _ITEM.match(text, cursor)):
            return []
        numbers += _numbers_between(int(item["first"]), int(item["last"] or item["first"]))
        cursor = item.end()
    return numbers


def _numbers_between(first: int, last: int) -> Iterator[int]:
    """A range that is too long to be meant is cut in the middle, and still has both its ends."""
    yield from range(first, min(last, first + _LONGEST_RANGE)) if last > first else [first]
    if last != first:
        yield last
