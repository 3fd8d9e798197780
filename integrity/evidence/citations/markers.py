"""Find citation markers in the styles that assistants and people write, and say what each cites.

Each pattern reads a bounded stretch from where it starts, so the search takes linear time.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

SourceName = int | str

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


class Marker(NamedTuple):
    start: int
    end: int
    cited: list[SourceName]

    could_be_an_index: bool
    """This is true of `[1]`, which code has too."""


class SourceNames:
    """Know each source by its number or name, and by its file's name."""

    def __init__(self, given: Collection[SourceName], files: Mapping[SourceName, str]) -> None:
        self.given = given
        self._named = {_folded(file): name for name, file in files.items()}
        self._named |= {_folded(name): name for name in given if isinstance(name, str)}

    def find(self, written: str) -> SourceName | None:
        return self._named.get(_folded(written))


def _folded(name: str) -> str:
    return "".join(re.findall(r"\w|(?<=\d):(?=\d)", name.casefold()))


def find_markers(answer: str, names: SourceNames) -> list[Marker]:
    candidates = list(_CANDIDATE.finditer(answer))
    reader = _Reader(names, _counts_results(candidates, names))
    return [
        Marker(*found.span(), cited, bool(re.fullmatch(r"\[[\d\s,:-]+\]+", found[0])))
        for found in candidates
        if (cited := reader.cited_by(found))
    ]


def _counts_results(candidates: list[re.Match[str]], names: SourceNames) -> bool:
    """In 【4:0†source】, 4 is a search and 0 is its result. Either may number the sources."""
    daggers = (_DAGGER.fullmatch(found["square"] or "") for found in candidates)
    pairs = [(int(dagger[1]), int(dagger[2])) for dagger in daggers if dagger and dagger[1]]
    return (
        0 in names.given
        or all(result in names.given for _, result in pairs)
        or not any(search in names.given for search, _ in pairs)
    )


class _Reader:
    def __init__(self, names: SourceNames, counts_results: bool) -> None:
        self._names, self._counts_results = names, counts_results

    def cited_by(self, found: re.Match[str]) -> list[SourceName]:
        style, written = next((k, text) for k, text in found.groupdict().items() if text)
        text = unicodedata.normalize("NFKC", written.replace("˒", ",").replace("⁻", "-"))
        text = _LEAD_IN.sub("", text.strip(" *_"), count=1)
        if style == "turns":
            return [
                self._names.find(t) or int(n) for t, n in re.findall(r"(turn\d+\D+(\d+))", text)
            ]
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
            return numbers if is_last and not is_a_call and numbers[0] in self._names.given else []
        return self._given_names(text) or self._others(text)

    def _after_a_dagger(self, text: str) -> list[SourceName]:
        if not (dagger := _DAGGER.fullmatch(text)):
            return []
        search, result, title = dagger.groups()
        named = self._names.find(f"{search}:{result}"), self._names.find(title)
        number = int(search if search and not self._counts_results else result)
        return [next((name for name in named if name is not None), number)]

    def _given_names(self, text: str) -> list[SourceName]:
        for parts in ([text], text.split(";"), re.split("[;,]", text)):
            bare = [_without_label(part) for part in parts]
            if any(self._names.find(name) is not None for name in bare):
                return [self._name(name) for name in bare]
        return []

    def _others(self, text: str) -> list[SourceName]:
        """What is plainly a citation must not pass unseen because its source is unknown."""
        if numbers := _numbers(text):
            return numbers
        is_a_citation = _NAMED.match(text) or _AUTHORS.fullmatch(_without_label(text))
        return [_without_label(part) for part in text.split(";")] if is_a_citation else []

    def _name(self, written: str) -> SourceName:
        name = self._names.find(written)
        return written.strip() if name is None else name


def _without_label(text: str) -> str:
    label = _NAMED.match(text := text.strip())
    return _TRAILING_LOCATOR.sub("", text[label.end() if label else 0 :])


def _numbers(text: str) -> list[SourceName]:
    """Read a whole list such as "Source 1, p. 4; 3-5". Anything else gives nothing."""
    numbers, cursor = list[SourceName](), 0
    while cursor < len(text):
        if not (item := _ITEM.match(text, cursor)):
            return []
        numbers += numbers_between(int(item["first"]), int(item["last"] or item["first"]))
        cursor = item.end()
    return numbers


def numbers_between(first: int, last: int) -> Iterator[int]:
    """A range that is too long to be meant is cut in the middle, and still has both its ends."""
    yield from range(first, min(last, first + _LONGEST_RANGE)) if last > first else [first]
    if last != first:
        yield last
