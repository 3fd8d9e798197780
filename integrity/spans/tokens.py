"""Say what one whitespace-separated token looks like."""

import re
from functools import lru_cache
from importlib.resources import files

from ..rules.ranges import UNSPACED

_VOCABULARY = (files(__package__) / "vocabulary.txt").read_text(encoding="utf-8")
WORDS = {
    name: frozenset(words.split())
    for name, words in re.findall(r"^([a-z ]+):((?:\n .*)+)", _VOCABULARY, re.MULTILINE)
}

_LONGEST = 80
_OPENS, _CLOSES = "([\"'*“‘„«¿¡", ".,:;!?)]\"'*”’»…"

# These are tried in order on the whole token.
_SYMBOL_SHAPES = {
    "backticked": r"\W*``\W*",
    "quotation": r"\W*\"…\"\W*",
    "string": r"\W*\"\"\W*",
    "tag": r"<>",
    "bracket": r"[(){}\[\];,]+",
    "dash": r"[-–—]|--",
    "arrow": r"->|→",
    "rule": r"[-=*_#+~.^|:]{3,}",
    "bar": r"\|",
    "assignment_sign": r"[-+*/|&:.?]?=",
    "operator": r"[=!<>]=+|=>|=~|&&|\|\||<<|>>|<-|\+\+|::|\?\?|\\",
    "sign": r"[-+*/%<>&?:!.#@~^$]{1,2}",
    "call": r".*[\w>\]!]\((?!s\)).*",
    "index": r".*\w\[.*",
}
# These are tried in order on the token without the punctuation of a sentence around it.
_WORD_SHAPES = {
    "word": r"[a-z]+(?:['’][a-z]+)?",
    "capitalised": r"[A-Z][a-z]*(?:['’][A-Za-z]+)?",
    "capitals": r"[A-Z]+s?",
    "hyphenated": r"[A-Za-z]+(?:-[A-Za-z]+)+",
    "abbreviation": r"(?:[A-Za-z]\.)+[A-Za-z]",
    "number": r"[-+#$€£~]?\d[\d,]*(?:\.\d+)?(?:%|st|nd|rd|th)?",
    "version": r"v?\d+(?:\.[\dx]+)+(?:[-+_][\w.]+)?",
    "time": r"[\d/-]*T?\d\d?:\d\d\S*|\d+[-/]\d+[-/]\d+",
    "quantity": r"[\d.]+[A-Za-z]{1,3}",
    "hex": r"0x[\da-fA-F]+|[\da-f-]{7,}",
    "url": r"<?(?:\w+://|www\.)\S+|.*\]\(\S+",
    "email": r"<?[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}>?",
    "mention": r"@[\w-]+",
    "flag": r"--?[A-Za-z][\w-]*(?:=.*)?",
    "variable": r".*\$[{(\w@].*|[%&]\w+",
    "assignment": r"[^=]+=.*",
    "alternatives": r"[A-Za-z]+/[A-Za-z]+",
    "path": r"[\w.~:@*+-]*[/\\][\w.~:@*+/\\-]*",
    "scoped": r".*\w(?:::|->)\w.*",
    "dotted": r"\.?[\w-]+(?:\.[\w*-]+)+|\.\w+",
    "constant": r"[A-Z\d]*_[A-Z\d_]*",
    "snake_case": r"\w*_\w*",
    "camel_case": r"[a-z]+[A-Z][A-Za-z\d]*",
    "pascal_case": r"[A-Z][A-Za-z]+",
    "alphanumeric": r"[A-Za-z\d-]+",
    "foreign_word": r"[^\W\d_]+(?:['’-][^\W\d_]+)*",
    "braced": r".*[{}].*",
}
_VOCABULARIES = {
    "personal_word": WORDS["personal"],
    "stop_word": WORDS["stop"],
    "shared_keyword": WORDS["shared"],
    "statement_keyword": WORDS["statements"],
    "declaration_keyword": WORDS["declarations"],
    "command": WORDS["commands"],
    "complaint": WORDS["complaints"],
}
_KIND_OF_WORD = {word: kind for kind, words in reversed(_VOCABULARIES.items()) for word in words}
_IN_ANY_CASE = frozenset({"personal_word", "stop_word", "complaint"})


_SYMBOL, _WORD = (
    re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in shapes.items()))
    for shapes in (_SYMBOL_SHAPES, _WORD_SHAPES)
)


def bare(token: str) -> str:
    return token.lstrip(_OPENS).rstrip(_CLOSES)


def kind_of(token: str) -> str:
    return _kind_of(token[:_LONGEST])


def kinds_of(line: str) -> tuple[str, ...]:
    """Quicker than a token at a time. The line must be short, because tokens are remembered."""
    return tuple(map(_kind_of, line.split()))


@lru_cache(maxsize=16_384)
def _kind_of(token: str) -> str:
    token = token[:_LONGEST]
    word = bare(token)
    if word.isupper() and word.lower() in WORDS["sql"]:
        return "sql_keyword"
    kind = _KIND_OF_WORD.get(word.lower().replace("’", "'"))
    if kind and (word.islower() or kind in _IN_ANY_CASE):
        return kind
    if not token.isascii() and UNSPACED.search(token):
        return "unspaced_script"
    found = (not token.isalnum() and _SYMBOL.fullmatch(token)) or _WORD.fullmatch(word)
    if found:
        return str(found.lastgroup)
    return "symbols" if token.isascii() else "foreign_word"
