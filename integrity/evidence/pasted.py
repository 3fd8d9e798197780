"""List what a pasted text may mean, once what copying added to it is taken off.

Any of those characters may also be the very damage. So nothing is decided here: the text as it was
pasted comes first, and each later reading says what it lacks.
"""

import html
import re
from collections.abc import Iterable, Iterator
from enum import Flag, auto
from itertools import pairwise
from typing import NamedTuple

from ..jsontext.node import Node
from ..jsontext.values import parse_if_json
from ..margins import plain_lines, read_copied, without_margin
from ..rules.views import uncoloured
from ..spans.delimited import find_fences
from .passages import Passage
from .quotes import ELISION, QUOTATION_MARKS, TRIMMED, LineIndex, Quote

_MOST_READINGS, _MOST_PARTS = 24, 4
_FEWEST_CHARS = 8
"""A shorter rest of a sentence or of a cut line would be found anywhere."""

_MARKS = f"{QUOTATION_MARKS}«»‹›「」『』＂"
_AFTER = r"[.,:!?。]?"
_QUOTED = re.compile(rf"\(?(\\?[{_MARKS}])(.+?)\\?[{_MARKS}]\)?{_AFTER}", re.S)
_TRIPLE = re.compile(rf"('''|\"\"\")(.+)\1{_AFTER}", re.S)
_STRESSED = re.compile(rf"(\*\*?|__?)(.+)\1{_AFTER}", re.S)
_AS_CODE = re.compile(rf"\(?(?:`++|<code>)(.+?)(?:`++|</code>)\)?{_AFTER}", re.S)
_MEMBER = re.compile(r'\{?\s*+"\w++":\s*+"((?:[^"\\]|\\.){12,}+)"\s*+[,}]?')
_LABEL = re.compile(rf"[A-Za-z_]\w*+:\s(?=.{{{_FEWEST_CHARS}}})", re.S)
_UNSEEN = re.compile("[\u200b\u2060\u00ad]")
_NO_LINE = re.compile(r"[ \t]*+(?:(?:```|~~~)[`~]*+[\w+#.-]*+\s*+$|@@ .*@@|(?:---|\+\+\+) \S)")
_BESIDE_A_LINE = re.compile(
    r"^[ \t]*+(?:>++ ?|[*•●⏺⎿│┃|$❯] |[a-z ]{0,17}▶ "
    r"|(?:sent|quoted|nearest|on disk|client sent|left hopdiff|left the gateway)  )"
    r"| [│┃]$|   (?:/[\w/]++(?:, line \d++)?|line \d++)$"
)
"""A quotation's, a list's or a terminal's signs, and hopdiff's own labels."""

_SIGN = re.compile(r"[ \t]*+(?:\d++ ++)?([+-])(?![+-])")
_HUNK = re.compile(r"^[ \t]*+(?:@@ .*@@|```diff)", re.M)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[nrt\"'\\/])|'(\\')'")
_ESCAPE_OF_MARKDOWN = re.compile(r"\\([!#()*+.<>\[\]_`{|}~-])")
_ENTITY = re.compile(r"&#?\w{2,8};")
_INLINE_CODE = re.compile(r"(?<!`)(`{1,2}+)(?!`)(.+?)\1")
_IN_MARKS = re.compile(r'(?<=\w )["“]([^"“”\n]++)["”](?=[ .,:]|$)')
_IN_A_CALL = re.compile(r".+/(?:input|args|arguments)(?:/|$)")


class Added(Flag):
    NOTHING = 0

    MARGIN = auto()
    """Backticks, fences, line numbers, and the signs of lists, diffs and terminals."""

    PUNCTUATION = auto()
    """Quotation marks, escapes, or the end of a sentence."""

    GAP = auto()
    """An ellipsis, or a field's name. A model puts these in a block that it quotes, too."""

    LABEL = auto()
    """An argument's name, as a page spells a call. It counts only if nobody wrote it so."""


class PastedLine(NamedTuple):
    parts: list[Quote]  # An ellipsis lay between each two.
    lacks: Added


def meanings_of(pasted: str) -> Iterator[PastedLine]:
    """Those that lack less come first."""
    texts, met = [(pasted, Added.NOTHING)], {pasted.strip()}
    for text, lacks in texts:
        yield PastedLine([Quote(text, is_literal=True)], lacks)
        for rest, added in _with_a_layer_off(text):
            if rest.strip() and rest.strip() not in met and len(texts) < _MOST_READINGS:
                met.add(rest.strip())
                texts.append((rest, lacks | added))
    for text, lacks in texts:
        if parts := _between_gaps(text):
            cut = [Quote(part, is_literal=True, is_cut=True) for part in parts]
            yield PastedLine(cut, lacks | Added.GAP)


def quoted_in(sentence: str) -> list[Quote]:
    """Return what a pasted sentence sets off as code or in quotation marks."""
    spans = [found[2] for found in _INLINE_CODE.finditer(sentence)]
    spans += (found[1] for found in _IN_MARKS.finditer(_INLINE_CODE.sub("", sentence)))
    telling = dict.fromkeys(span for span in spans if len(span.strip()) >= _FEWEST_CHARS)
    return [Quote(span, is_literal=True) for span in telling][:_MOST_PARTS]


def is_in_its_code(quote: Quote, added: Added, texts: Iterable[Passage]) -> bool:
    """Say whether a model wrote the `added` characters as code, and not around what it quotes."""
    for passage in (passage for passage in texts if passage.by_model):
        is_a_call = _IN_A_CALL.match(passage.pointer)
        is_json = not is_a_call or passage.pointer.endswith("/arguments")
        for string in Node(parse_if_json(passage.text) if is_json else passage.text).strings():
            text, code = string.text, list[str]()
            if is_a_call and added & (Added.PUNCTUATION | Added.GAP):
                code.append(text)
            if Added.PUNCTUATION in added:
                code += (text[start:end] for start, end in find_fences(text))
                code += (found[2] for found in _INLINE_CODE.finditer(text))
            both = (spelling for one in code for spelling in (one, without_margin(one)))
            if any(LineIndex(one).find(quote, TRIMMED) for one in both):
                return True
    return False


def _with_a_layer_off(text: str) -> Iterator[tuple[str, Added]]:
    yield from ((rest, Added.MARGIN) for rest in _without_margins(text))
    text = text.strip()
    if member := _MEMBER.fullmatch(text):
        yield _unescaped(member[1]), Added.GAP
    if label := _LABEL.match(text):
        yield text[label.end() :], Added.LABEL
    yield from ((rest, Added.PUNCTUATION) for rest in _without_punctuation(text))


def _without_margins(text: str) -> Iterator[str]:
    plain = uncoloured(text)
    yield _UNSEEN.sub("", plain.text if plain else text).replace(" ⏎ ", "\n")
    yield Quote(text).bare
    if code := _AS_CODE.fullmatch(text.strip()):
        yield code[1]
    elif text.count("`") == 1:
        yield text.strip().strip("`")
    lines = [line for line in text.split("\n") if not _NO_LINE.match(line)]
    yield "\n".join(_BESIDE_A_LINE.sub("", line.rstrip()) for line in lines)
    # What a diff says is there is its old side.
    signs = [sign[1] if (sign := _SIGN.match(line)) else "" for line in lines]
    if any(signs):
        # A sum that runs over lines has such signs too, and no term of it may be left out.
        is_a_diff = bool(_HUNK.search(text)) or any(pair == ("-", "+") for pair in pairwise(signs))
        old = (line for line, s in zip(lines, signs, strict=True) if s != "+" or not is_a_diff)
        yield "\n".join(read_copied(line).text for line in old)


def _without_punctuation(text: str) -> Iterator[str]:
    lines = [line.strip() for line in text.split("\n")]
    if wrapped := _TRIPLE.fullmatch(text) or _QUOTED.fullmatch(text) or _STRESSED.fullmatch(text):
        yield wrapped[2]
    elif sum(map(text.count, _MARKS)) % 2:  # The selection caught only one of the two.
        yield text[1:] if text[0] in _MARKS else re.sub(rf"[{_MARKS}]{_AFTER}\Z", "", text)
    if lines[1:] and all(each := [_QUOTED.fullmatch(line) for line in lines]):
        yield "\n".join(line[2] for line in each if line)
    yield _unescaped(text)
    yield _ESCAPE_OF_MARKDOWN.sub(r"\1", text)
    yield _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if len(text) > _FEWEST_CHARS and text[-1] in ".,。" and not text.endswith(".."):
        yield text[:-1]


def _unescaped(text: str) -> str:
    def meaning(escape: re.Match[str]) -> str:
        return "'" if "'" in escape[0] else str(parse_if_json(f'"{escape[0]}"'))

    halves = _ESCAPE.sub(meaning, text).encode("utf-16", "surrogatepass")
    return plain_lines(halves.decode("utf-16", "replace"))


def _between_gaps(text: str) -> list[str]:
    parts = ELISION.split(re.sub(r"\A\s*+\.\.\.|\(\.\.\.\)(?=\s|\Z)", "…", text))
    if len(parts) == 1:
        return []
    parts = [re.sub(r"(?://|#)\s*\Z", "", part).strip() for part in parts]
    parts = [part for part in parts if any(map(str.isalnum, part))]
    is_telling = max(map(len, parts), default=0) >= _FEWEST_CHARS
    return parts if is_telling and len(parts) <= _MOST_PARTS else []
