"""Look for a text in stored bodies without parsing them, however their JSON spells it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain

import re2

from ...integrity.evidence.quotes import QUOTATION_MARKS, Quote
from ...integrity.rules.ranges import Range
from .search import Needle

_MOST_CHARS = 200
"""A longer text is looked for in parts, because RE2 limits the size of a pattern."""

_MOST_LINES = 8
_SHORT_ESCAPES = {"\b": "b", "\t": "t", "\n": "n", "\f": "f", "\r": "r", '"': '"', "/": "/"}
_SHORT_ESCAPES |= {"'": "'", "\\": r"\\"}
_WORD = re.compile(r"[A-Za-z0-9_]+")

# A quote is compared without regard to spaces, backticks, or the margin of a numbered listing.
_SPACE = r"[\s\x0b\x1c-\x1f`]|\\+[fnrt]|\\+u(?i:00[0-26][0-9a-f]|0085|00a0|[12][0-9a-f]{3}|3000)"
_SPACE += r"|\xc2[\x85\xa0]|[\xe1-\xe3][\x80-\x94\x9a][\x80-\xbf]"
_MARGIN = rf"(?:\\+(?:[nr]|u000[aAdD])|[\n\r`])(?:{_SPACE}|[\w./\\:|+\x80-\xff-])*"
_GAP = rf"(?:{_SPACE}|{_MARGIN})*"
_BEFORE_A_WORD = r"(?:^|\W|\\[bfnrt]|\\u[0-9a-fA-F]{4})"
_EDGE_OF_A_LINE = r'(?:^|$|["`\n\r]|\\+[nr"]|\\+u00(?i:0a|0d|22|60))'

_Search = Callable[..., "re2._Match | None"]


def any_case(texts: Sequence[str]) -> Needle:
    """Find one of the texts, in any case of any script, with accents composed or not."""
    wanted = _caseless_patterns(texts)
    searches = [list(map(_compiled, patterns)) for patterns in wanted]
    return Needle(
        lambda content: any(all(search(content) for search in one) for one in searches),
        partial(_finder, _compiled("|".join(patterns[0] for patterns in wanted))),
    )


def places_in_any_case(texts: Sequence[str]) -> Callable[[str], Iterator[Range]]:
    """Return a function that says where a text has what `any_case` looks for, in characters."""
    search = _compiled("|".join(chain.from_iterable(_caseless_patterns(texts))))

    def places(text: str) -> Iterator[Range]:
        content, byte_end, end = text.encode(errors="surrogatepass"), 0, 0
        while found := search(content, byte_end):
            start = end + len(content[byte_end : found.start()].decode(errors="surrogatepass"))
            byte_end, end = found.end(), start + len(found[0].decode(errors="surrogatepass"))
            yield start, end

    return places


def may_carry(quote: Quote) -> Needle:
    """Find every piece in which `blame` could sight the quote, and few others."""
    lines = sorted({line.strip() for line in quote.bare.split("\n")} - {""}, key=len, reverse=True)
    searches = [_compiled(_with_edges(line, quote)) for line in lines[:_MOST_LINES]]
    longest, word = _compiled(_spaced_anyhow(lines[0])), quote.longest_word.encode()

    def finder(text: bytes) -> Callable[[int], int]:
        return _finder(longest, text) if word in text else lambda start: -1

    return Needle(lambda content: all(search(content) for search in searches), finder)


def all_words_but_one(quote: Quote) -> Needle:
    words = sorted({word.encode() for word in _WORD.findall(quote.bare)}, key=len, reverse=True)

    def finder(text: bytes) -> Callable[[int], int]:
        """A piece that lacks at most one word has one of the two longest."""
        upcoming = {word: text.find(word) for word in (words[:2] if words[1:] else [b""])}

        def find(start: int) -> int:
            upcoming.update(
                {w: text.find(w, start) for w, at in upcoming.items() if 0 <= at < start}
            )
            return min((at for at in upcoming.values() if at >= 0), default=-1)

        return find

    return Needle(lambda content: sum(word not in content for word in words[:50]) <= 1, finder)


def _compiled(pattern: str) -> _Search:
    options = re2.Options()
    options.encoding, options.never_capture = re2.Options.Encoding.LATIN1, True
    options.log_errors, options.max_mem = False, 64 * 1024 * 1024
    search: _Search = re2.compile(pattern.encode(), options).search
    return search


def _finder(search: _Search, text: bytes) -> Callable[[int], int]:
    return lambda start: found.start() if (found := search(text, start)) else -1


def _spaced_anyhow(line: str) -> str:
    tokens = re.findall(rf"{_WORD.pattern}|\S", line[:_MOST_CHARS])
    return _GAP.join(token if _WORD.match(token) else _sign(token) for token in tokens)


def _sign(char: str) -> str:
    """A quote may have another kind of quotation mark than its source."""
    return _spelled(*QUOTATION_MARKS) if char in QUOTATION_MARKS else _spelled(char)


def _with_edges(line: str, quote: Quote) -> str:
    """A quote never begins or ends inside a word. One with no word counts only as a whole line."""
    core, is_whole = _spaced_anyhow(line), len(line) <= _MOST_CHARS
    if quote.is_cut:
        return core
    if not quote.has_word:
        return f"{_EDGE_OF_A_LINE}(?:{_SPACE}|[\\w./\\\\:|+\\x80-\\xff-])*{core}" + (
            _GAP + _EDGE_OF_A_LINE if is_whole else ""
        )
    before = _BEFORE_A_WORD if _WORD.match(line) and quote.bare.startswith(line) else ""
    ends_in_a_word = is_whole and _WORD.match(line[-1]) and quote.bare.endswith(line)
    return before + core + (r"(?:$|\W)" if ends_in_a_word else "")


def _spelled(*chars: str) -> str:
    """Match one of the characters, bare or escaped, in JSON that is inside JSON to any depth."""
    return f"(?:{'|'.join(spelling for char in chars for spelling in _spellings(char))})"


def _spellings(char: str) -> Iterator[str]:
    yield "".join(f"\\x{byte:02x}" for byte in char.encode(errors="surrogatepass"))
    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    # No encoder escapes a letter or a digit of ASCII, and leaving those out makes RE2 quicker.
    if not (char.isascii() and char.isalnum()):
        yield "".join(rf"\\+u(?i:{unit})" for unit in units)
    if char in _SHORT_ESCAPES:
        yield rf"\\+{_SHORT_ESCAPES[char]}"


def _caseless_patterns(texts: Sequence[str]) -> list[list[str]]:
    """Each spelling of a text gets a pattern for each of its parts."""
    forms = {unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD")}
    return [
        [_caseless(text[at : at + _MOST_CHARS]) for at in range(0, len(text), _MOST_CHARS)]
        for text in map(_folded, {*texts, *forms})
    ]


def _caseless(folded: str) -> str:
    """One character may fold to several, as `ß` does to `ss`."""
    unfolded, steps, at = _unfolded(), [], 0
    while at < len(folded):
        run = next(
            folded[at : at + n] for n in (3, 2, 1) if n == 1 or folded[at : at + n] in unfolded
        )
        by_char = "".join(_spelled(char, *unfolded.get(char, ())) for char in run)
        steps.append(f"(?:{by_char}|{_spelled(*unfolded[run])})" if run[1:] else by_char)
        at += len(run)
    return "".join(steps)


def _folded(text: str) -> str:
    """Turkish pairs İ with i and I with ı. The language is unknown, so all four become i."""
    return text.replace("İ", "i").casefold().replace("ı", "i")


@cache
def _unfolded() -> dict[str, list[str]]:
    """List, for each text that a character folds to, the characters that fold to it."""
    unfolded = defaultdict[str, list[str]](list)
    cased = (char for char in map(chr, range(0x1E922)) if char.casefold() != char)
    for char in ("ı", *cased):
        unfolded[_folded(char)].append(char)
    return dict(unfolded)
