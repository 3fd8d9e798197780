"""Find a random-looking value that is given to a name such as `AWS_SECRET_ACCESS_KEY`.

Neither sign is enough alone. Source is full of digests, and of lines such as `token = next_token`.
"""

import re

from .assigned_values import QUOTE, SPACE, VALUE_FIELD, value_at
from .ranges import Ranges

_KINDS_OF_KEY = "api|access|account|app|auth|client|encryption|master|private|secret|signing"
_NAME = (
    rf"(?:(?i:secret|token|bearer|pass(?:word|wd|phrase)|credentials?"
    rf"|(?:{_KINDS_OF_KEY}|subscription)[ _-]?key(?:_base)?)|_KEY|_PASS|_PWD)"
    r"(?:\d|_[A-Z0-9]{1,12})?"
)
_GIVES = (
    rf"(?:{QUOTE}?\]?{SPACE}*(?:(?:: ?&?(?:str|string|String) ?)?=|:[=-]?|=>|>){SPACE}*"
    rf"|{QUOTE}, ?| is |{SPACE}+|{VALUE_FIELD})"
)
_FEWEST_CHARS = 16
_CHAR = r"[\w+/.~!@#$%^*-]"
_QUOTED = rf"b?{QUOTE}((?:{_CHAR}|[&()=?]){{{_FEWEST_CHARS},}})"
_VALUE = rf"{_QUOTED}|((?:{_CHAR}|&){{{_FEWEST_CHARS},}}={{0,2}}[;\[]?)"
# An ampersand is a part of a password, unless it begins a parameter, an entity or a command.
_AMPERSAND = rf"&(?={_CHAR})(?![\w.%-]*+[=;\[])"
_EXACT_VALUE = rf"{_QUOTED}|((?:{_CHAR}|{_AMPERSAND}){{{_FEWEST_CHARS},}}={{0,2}})"
ASSIGNMENTS = rf"{_NAME}{_GIVES}(?:{_VALUE})(?:{_GIVES}(?:{_VALUE}))*"
"""This is for RE2. A match runs on where the value is itself the name of a secret."""

_ASSIGNMENT = re.compile(rf"({_NAME}){_GIVES}(?!(?<=:)-)(?={_EXACT_VALUE})", re.ASCII)
_NAMES_NOTHING_SECRET = re.compile(
    r"((?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:(public|pub|publishable|site|cache|idempotency|sort"
    r"|partition|gpg|next|page|pagination|continuation|cursor|sync|csrf(middleware)?|xsrf)[_-]?(key|token))\Z"
    r"|_(ID|ARN|NAME|HASH|DIGEST|SHA\d*|MD5|FINGERPRINT|FILE|PATH|URL|ADDRESS|CHARS|PATTERN)\Z"
)
_REFERS_TO_A_VALUE = re.compile(
    r"[$%~]?[A-Za-z_]{2,}\d*(\.[A-Za-z_]\w{0,24})+|(\./|\.\./|~/|\$\().*"
)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_SHAPED_LIKE_A_WORD = re.compile(r"(?=.*[AEIOUaeiou])[A-Za-z][a-z]{3,13}")
_ONE_SOUND = re.compile(r"[cgpstw]h|ck|ng|qu|ss|ll|st")
_UNPRONOUNCEABLE = re.compile(r"^[^aeiouy]{3}|[^aeiouy]{4}|[aeiou]{4}|q|[jvz][^aeiouy]|[^aeiouyn]x")
_HEX = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f-]+", re.IGNORECASE)
_JUDGED_CHARS = 200


def find_assigned_secrets(text: str, start: int, end: int) -> Ranges:
    for assignment in _ASSIGNMENT.finditer(text, start, end):
        value_start, value_end = assignment.span(assignment.lastindex or 0)
        value = text[value_start:value_end].rstrip(".")
        name = text[max(assignment.start() - 20, 0) : assignment.end(1)]
        is_called = text.startswith(("(", "["), value_end)
        if not is_called and not _NAMES_NOTHING_SECRET.search(name) and _looks_random(value):
            yield value_start, _end_of_value(text, assignment.end(), value_start + len(value))


def _end_of_value(text: str, start: int, random_end: int) -> int:
    """A key may go on past a sign that keys seldom hold, as `id:secret` and `id|token` do."""
    whole = value_at(text, start)
    if (
        not whole
        or " " in whole.text
        or (not whole.quote and not text.startswith((":", "|"), random_end))
    ):
        return random_end
    return max(random_end, whole.end if whole.quote else whole.start + len(whole.text.rstrip(".:")))


def _looks_random(value: str) -> bool:
    value = value[:_JUDGED_CHARS]
    if len(value) < _FEWEST_CHARS or len(set(value)) < 8 or _REFERS_TO_A_VALUE.fullmatch(value):
        return False
    if _HEX.fullmatch(value):
        return True
    pieces = _PIECE.findall(value)
    # Chance seldom keeps to the case and the length of words, even words that are hard to say.
    if len(pieces) > 1 and all(map(_SHAPED_LIKE_A_WORD.fullmatch, pieces)):
        return False
    letters = sum(len(piece) for piece in pieces if piece.isalpha())
    in_words = sum(len(piece) for piece in pieces if _is_word(piece.lower()))
    # Names seldom hold numbers, so with each one it takes more words to pass for a name.
    share_for_a_name = 0.5 + 0.2 * sum(map(str.isdigit, pieces))
    return letters >= 6 and in_words < min(share_for_a_name, 0.99) * letters


def _is_word(piece: str) -> bool:
    sounds = _ONE_SOUND.sub("c", piece)
    has_a_vowel = not set(sounds).isdisjoint("aeiouy")
    return len(piece) >= 3 and has_a_vowel and not _UNPRONOUNCEABLE.search(sounds)
