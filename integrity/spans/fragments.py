"""Find code in the middle of a sentence: `if (x) continue;`, `pip install x`, a path or a name.

A token that prose never holds is a seed. A fragment grows from it over brackets, quotes and
operators, and then over the words on each side for as long as they read as code.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from string import ascii_lowercase, ascii_uppercase

from ahocorasick_rs import BytesAhoCorasick

from .tokens import WORDS, bare, kind_of

_TOKEN = re.compile(r"([!-~]+|[^\s!-~]+)")
_SIGNS = "=;([{$&|<>"
_SIGN = re.compile(f"[{re.escape(_SIGNS)}]")
_SEED = re.compile(
    r"[\w>\]]\((?!e?s\))|\w!\(|\w\[|\)\{|\$[A-Za-z_{(]|[\w\])]->\w|\w[-+*/|&!<>:]?=|^[{}];?$"
    r"|^(?:[-+*/|&:.!<>=]?==?|=>|=~|&&|\|\||<<|<-)$|\w(?:\+\+|--)[;)]|\(\)"
)
_NOT_A_SEED = re.compile(r"://|\]\(")
_OPERATOR = re.compile(r"[-+*/%|&:.!<>=^?~]{1,3}")
_CONTROL = frozenset("if for while switch catch foreach elif elsif unless".split())
_STATEMENTS = WORDS["statements"]
_LEADING = _STATEMENTS | WORDS["declarations"] | _CONTROL
_LEADING |= frozenset("my our use using new else case".split())
_BEFORE_A_VERB = frozenset("us to we i you they please will can should not let's may must".split())
_ENGLISH = frozenset("stop_word personal_word shared_keyword foreign_word unspaced_script".split())
_PLAIN = frozenset("word capitalised hyphenated complaint abbreviation email dash".split())
_STOPS = tuple(".:;?!")
_ARGUMENTS = ("path", "dotted", "url")
_IN_A_SENTENCE = _PLAIN | {"number", "capitals", "pascal_case", "url", "version", "string"}
_NEVER_ENGLISH = frozenset("sudo cd ssh mkdir rm ls grep chmod chown npx".split())
_WORD_COMMANDS = WORDS["commands"] | {"go", "import"}
_COMMANDS = _WORD_COMMANDS | _NEVER_ENGLISH
_QUERIES = frozenset("SELECT INSERT UPDATE DELETE CREATE ALTER DROP GRANT".split())
_TELLING_WORDS = _WORD_COMMANDS | _QUERIES
_OPENING_WORDS = _TELLING_WORDS | _CONTROL | {"from"}

_REACH = 12
"""A fragment grows by at most this many tokens, which bounds the work for each seed."""


class _Signs:
    """Finds literals in a text whose characters have each been replaced by their sort.

    Printable ASCII is a sort of its own unless `sorts` lists it, and all else is a space.
    """

    _CHARS_AT_A_TIME = 64 * 1024  # Every sign is listed, which could take much memory for more.

    def __init__(self, signs: Iterable[str], sorts: dict[str, str]) -> None:
        sort_of = {char: sort for sort, chars in sorts.items() for char in chars} | {"?": " "}
        chars = map(chr, range(256))
        self._table = "".join(sort_of.get(c, c if "!" <= c <= "~" else " ") for c in chars).encode()
        literals = [sign.encode() for sign in signs]
        self._longest = max(map(len, literals))
        self._automaton = BytesAhoCorasick(literals)

    def sorts_of(self, text: str) -> bytes:
        """What is not ASCII is encoded as a question mark, so a real one must give way."""
        return text.replace("?", "!").encode("ascii", "replace").translate(self._table)

    def places_in(self, sorts: bytes) -> Iterator[int]:
        """Yield the middle of each sign, which lies past any space that it opens with."""
        for offset in range(0, len(sorts), self._CHARS_AT_A_TIME):
            part = sorts[offset : offset + self._CHARS_AT_A_TIME + self._longest]
            for _, start, end in self._automaton.find_matches_as_indexes(part, overlapping=True):
                yield offset + (start + end) // 2


_OF_A_FRAGMENT = _Signs([";", " -", *(f" {word} " for word in _TELLING_WORDS)], {";": _SIGNS})
_OF_A_NAME = _Signs(
    [".a", ".A", "aA", "--a", "--A", "/"],
    {"a": ascii_lowercase, "A": ascii_uppercase, "/": "/\\_", ".": ".:"},
)

# Names are ASCII here, because text in a script without spaces touches them on both sides.
_NAME = re.compile(
    r"(?P<email>(?<![\w.+%-])[\w.+%-]++@[\w-]++(?:\.[\w-]++)++(?!:[\w~/]))"
    # A URL.
    r"|(?<![\w+-])[a-z][a-z+]{1,15}://[^\s\])]*+(?:\)(?=\w)[^\s\])]*+)*+"
    # A path.
    r"|(?<![\w.~@$%:+-])[\w.~@$%:+-]*+(?:[/\\][\w.~@$%*+=?&#-]*+)++"
    # A file name or a dotted name.
    r"|(?<![\w.-])[\w-]*+(?:(?:\.|::)[A-Za-z_][\w-]*+)++"
    # A name in snake_case or camelCase.
    r"|(?<!\w)(?:_*+[^\W_]++_++[^\W_]\w*+|__\w++|[a-z]{2,}+[A-Z]\w*+)"
    # A flag.
    r"|(?<![\w-])--[A-Za-z][\w-]*+",
    re.ASCII,
)
_TAG = re.compile(r"</?[A-Za-z][\w:.-]*+(?: [\w:-]++=[^<>\n]{0,300}+)?/?>")


def find_identifiers(text: str) -> Iterator[tuple[int, int]]:
    """Find paths, URLs, file names and identifiers. An email address is prose."""
    if "<" in text:
        yield from (tag.span() for tag in _TAG.finditer(text))
    for start, end in _more_than_words(text):
        for name in _NAME.finditer(text, start, end):
            if not name["email"] and any(map(str.isalpha, name[0])):
                yield name.start(), name.start() + len(name[0].rstrip(".,:;!?*\"'>"))


def _more_than_words(text: str) -> Iterator[tuple[int, int]]:
    """Find the runs of printable ASCII that have a sign of a name in them."""
    sorts, end = _OF_A_NAME.sorts_of(f"{text} "), 0
    for at in _OF_A_NAME.places_in(sorts):
        if at >= end:
            end = sorts.index(b" ", at)
            yield sorts.rfind(b" ", 0, at) + 1, end


def _lines_with_signs(text: str) -> Iterator[tuple[int, int]]:
    padded, end = f"\n{text}\n", 0
    for at in _OF_A_FRAGMENT.places_in(_OF_A_FRAGMENT.sorts_of(padded)):
        if at > end:
            end = padded.index("\n", at)
            yield padded.rfind("\n", 0, at), end - 1


def find_fragments(text: str) -> Iterator[tuple[int, int]]:
    for offset, end in _lines_with_signs(text):
        if _SIGN.search(line := text[offset:end]) or _has_telling_word(line):
            parts = _TOKEN.split(line)  # Gaps and tokens come by turns.
            if fragments := list(_Sentence(parts[1::2]).fragments()):
                ends = list(accumulate(map(len, parts)))
                for first, last in fragments:
                    yield offset + ends[2 * first], offset + ends[2 * last + 1]


def _has_telling_word(line: str) -> bool:
    return " -" in line or not _TELLING_WORDS.isdisjoint(line.split())


class _Sentence:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = tokens

    def fragments(self) -> Iterator[tuple[int, int]]:
        floor = 0
        for index in self._possible_seeds():
            if index < floor:
                continue
            found = self._expression(index, floor) or self._statement(index, floor)
            if found := found or self._command(index):
                yield found
                floor = found[1] + 1

    def _possible_seeds(self) -> list[int]:
        pairs = zip(self._tokens, [*self._tokens[1:], " "], strict=False)
        return [
            index
            for index, (token, following) in enumerate(pairs)
            if not token.rstrip(".,").isalpha() or token in _OPENING_WORDS or following[0] == "-"
        ]

    def _at(self, index: int) -> str:
        return self._tokens[index] if 0 <= index < len(self._tokens) else ""

    def _is_english(self, index: int) -> bool:
        token = self._at(index)
        return not token or (kind_of(token) in _ENGLISH and len(token) != 1) or token in ("a", "I")

    def _ends_clause(self, index: int) -> bool:
        return self._at(index).endswith((",", *_STOPS))

    def _is_bound(self, index: int) -> bool:
        """An operator holds this token and the next together."""
        return any(map(_OPERATOR.fullmatch, self._tokens[index : index + 2]))

    def _expression(self, index: int, floor: int) -> tuple[int, int] | None:
        token = self._tokens[index]
        is_condition = token in _CONTROL and self._at(index + 1).startswith("(")
        if is_condition and not self._is_english(index + 1):
            return self._grow_left(index, floor), self._grow_right(index, index + 1)
        if token.isalpha() or not _SEED.search(token[:200]) or _NOT_A_SEED.search(token):
            return None
        first = self._grow_left(index, floor)
        return first, self._grow_right(first, index)

    def _statement(self, index: int, floor: int) -> tuple[int, int] | None:
        """Find a statement that only its semicolon gives away, such as `color: red;`."""
        token = self._tokens[index]
        if not (token.rstrip(".,?!").endswith(";") and (word := token.rstrip(".,?!;"))):
            return None
        if word in _STATEMENTS:
            is_verb = self._at(index - 1).lower() in _BEFORE_A_VERB
            return None if is_verb else (index, index)
        first = None
        for at in range(index, max(index - 6, floor - 1), -1):
            before = self._tokens[at]
            is_property = at < index and before.endswith(":") and before.islower()
            if at < index and (before in _LEADING or is_property) and not self._is_english(at + 1):
                first = at
            elif self._is_english(at) or (at < index and before.endswith(_STOPS)):
                break
            elif kind_of(before) not in _IN_A_SENTENCE:
                first = at
        if first is None and index + 1 == len(self._tokens) and word.endswith(")"):
            first = index
        return None if first is None else (self._grow_left(first, floor), index)

    def _command(self, index: int) -> tuple[int, int] | None:
        token, following = self._tokens[index].lstrip("(\"'"), self._at(index + 1)
        if token in _QUERIES:
            return self._query(index)
        if token == "from" and self._at(index + 2) == "import" and not self._is_english(index + 1):
            return index, min(index + 3, len(self._tokens) - 1)
        may_be_a_command = token.islower() and (token in _COMMANDS or "-" in following)
        if not may_be_a_command or (self._is_english(index + 1) and following != "i"):
            return None
        if token == "import":
            is_code = self._ends_clause(index + 1) or self._is_english(index + 2)
            is_a_module = following.islower() and "'" not in following
            return (index, index + 1) if is_code and is_a_module else None
        takes_anything = token in _NEVER_ENGLISH
        has_flag = kind_of(following) == "flag" and token.isalpha() and not self._is_english(index)
        has_argument = following in WORDS["subcommands"] or kind_of(following) in _ARGUMENTS
        if not (has_flag or takes_anything or (token in _WORD_COMMANDS and has_argument)):
            return None
        reach = range(index + 1, index + _REACH)
        ends = (at for at in reach if self._ends_clause(at) or self._is_english(at + 1))
        return index, next(ends, reach.stop)

    def _query(self, index: int) -> tuple[int, int] | None:
        last, keywords = index, 0
        for at in range(index + 1, min(index + 4 * _REACH, len(self._tokens))):
            if at > last + 4 or self._at(at - 1).endswith((";", ".", "?")):
                break
            word = bare(self._tokens[at])
            is_keyword = word.isupper() and word.lower() in WORDS["sql"]
            keywords += is_keyword
            joined = self._at(at - 1).endswith(",") or _OPERATOR.fullmatch(self._at(at - 1))
            follows_keyword = at == last + 1 and self._tokens[last].isupper()
            if is_keyword or joined or follows_keyword or _OPERATOR.fullmatch(self._tokens[at]):
                last = at
        return (index, last) if keywords else None

    def _grow_left(self, index: int, floor: int) -> int:
        first, depth = index, _depth(self._tokens[index])
        for at in range(index - 1, max(index - _REACH, floor - 1), -1):
            token = self._tokens[at]
            depth += _depth(token)
            bound = at + 1 == first and self._is_bound(at)
            opens_it = _depth(token) > 0 and depth >= 0 and (at + 1 == first or "(" in token[1:])
            leads = token in _LEADING and at + 2 >= first and not self._is_english(at + 1)
            if leads or opens_it or (bound and token not in ("-", "--", ":")):
                first = at
            elif self._is_english(at) or self._ends_clause(at):
                if depth >= 0:
                    break
            elif at + 1 == first and kind_of(token) not in _PLAIN:
                first = at
        return first

    def _grow_right(self, first: int, last: int) -> int:
        depth = sum(map(_depth, self._tokens[first : last + 1]))
        quotes = sum(token.count('"') for token in self._tokens[first : last + 1])
        reached = last
        for at in range(last + 1, min(last + 3 * _REACH, len(self._tokens))):
            token, before = self._tokens[at], self._tokens[at - 1]
            is_open = depth > 0 or quotes % 2
            if not is_open and (before.endswith((";", ".", "?")) or at > reached + 3):
                break
            bound = at == reached + 1 and self._is_bound(at - 1)
            is_code = token.rstrip(".,?").endswith(";") or token == "(" or token.startswith("{")
            if not (is_open or bound or is_code) and self._is_english(at) and token not in _LEADING:
                break
            depth, quotes = depth + _depth(token), quotes + token.count('"')
            closes = is_open and depth <= 0 and not quotes % 2
            may_continue = at == reached + 1 and not self._is_english(at)
            continues = may_continue and (kind_of(token) not in _PLAIN or token in _STATEMENTS)
            if closes or is_code or continues or (bound and token not in ("-", "--")):
                reached = at
        return reached


def _depth(token: str) -> int:
    if token.isalnum():
        return 0
    return sum(map(token.count, "([{")) - sum(map(token.count, ")]}"))
