"""Find keys, passwords in URLs and secrets that are given to a name, in one pass over a text."""

import re
from collections.abc import Callable
from urllib.parse import unquote

import re2

from . import chosen_passwords
from .chosen_passwords import BEFORE_A_PASSWORD, QUOTE, SPACE, VALUE_FIELD
from .ranges import NAME_PART, LinearRegex, Range, Ranges, merged
from .stand_ins import is_stood_in_for

# These RE2 patterns describe keys that can be told by their own form.
_PEM_LABEL = r" [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE_KEY_OPENING = f"-----BEGIN{_PEM_LABEL}"

# `\\n` is a line end inside JSON or source text.
_BLANK = r"(?:\s|\\+[rnt])"
# A tool may put a line's number before it, with its file's name, or the sign of a diff or comment.
_MARGIN = r"(?:(?:[\w./-]+[:-])?\d+(?: ?(?:[:|│→-]|\\+u2192|\\+u2502))?|[\w./-]+:|[-+<>#*|]|//)"
# In source, each line may be a literal of its own.
_CLOSES, _OPENS = r"""(?:\\*["'](?:,| ?[+.]| ?\\)?)""", r"""(?:b?\\*["'])"""
_BREAK = rf"(?:{_BLANK}*{_CLOSES})?{_BLANK}+(?:{_MARGIN}{_BLANK}*){{0,4}}{_OPENS}?"
# Some writers of JSON escape the three signs.
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\+(?:/|u002[bBfF]|u003[dD]))"
# A key that was cut short has no closing line.
_PRIVATE_KEY = (
    rf'{_PRIVATE_KEY_OPENING}(?:{_BREAK}[A-Za-z-]+: [^\n\\"]+){{0,6}}'
    rf"(?:{_BREAK}{_BASE64}{{16,}})+"
    rf"(?:(?:{_BREAK}{_BASE64}+){{0,2}}(?:{_BREAK})?-----END{_PEM_LABEL})?"
)

_GITLAB_KINDS = "pat|oas|dt|rt|rtr|cbt|ptt|ft|imt|agent|wt|soat|ffct"
# A routable token goes on with its version, and then its length and checksum.
_GITLAB_TAIL = r"(?:(?:\.[0-9a-z]{2})?\.[\w-]{7,})*"
_PREFIXED_KEYS = {
    "OpenAI, Anthropic, OpenRouter": r"sk-[\w-]{20,}",
    "Stripe": r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",
    "AWS": r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    "Bedrock": r"(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{40,}={0,2}",
    "Gemini": r"AIza[\w-]{30,}|AQ\.[\w-]{30,}(?:\.[\w-]{8,})*",
    "Google OAuth": r"ya29\.(?:[a-z]\.)?[\w-]{30,}|GOCSPX-[\w-]{24,}",
    "GitHub": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}",
    "GitHub App, stateless": r"ghs_[\w-]{8,}(?:\.[\w-]{8,}){2,}",
    "GitLab": rf"(?:gl(?:{_GITLAB_KINDS})-|GR1348941)[\w-]{{20,}}{_GITLAB_TAIL}",
    "Slack": r"x(?:ox[abeprs]|app)-[A-Za-z0-9-]{16,}",
    "Hugging Face, npm, Groq, Replicate": r"(?:hf|npm|gsk|r8)_[A-Za-z0-9]{30,}",
    "xAI, Perplexity": r"(?:xai|pplx)-[A-Za-z0-9]{40,}",
    "PyPI": r"pypi-AgE[\w-]{40,}",
    "SendGrid": r"SG\.[\w-]{20,}\.[\w-]{40,}",
    "JSON Web Token": r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
}


# No quote or backslash is part of it, so replacing a password inside raw JSON leaves valid JSON.
_NEVER = r"""\x00-\x20/"'`\\<>\[\]{}"""
_LOGIN = rf"://([^{_NEVER}:?#]*):([^{_NEVER}]+)@[\w\[${{-]"
"""Both RE2 and `re` read this pattern."""

_MAY_BE_A_LOGIN = r"""://[^\x00-\x20/"]*:[^\x00-\x20/"]+@"""
"""Looser, since JSON may spell any character of a login as an escape."""

_READS_A_LOGIN = re.compile(_LOGIN, re.ASCII)
_STANDS_FOR_A_PASSWORD = re.compile(
    r"\$\(?[A-Za-z_]+\)?|\$[A-Z_0-9]+|%\(\w+\)s|%\w+%|[A-Z]+(_[A-Z]+)+|\d+[?#,].*|x-oauth-basic"
    r"|(?i:(pass(word|wd|phrase)?|pwd?|secret|token|key|api|access|auth|my|your|the|some|an?|db"
    r"|user|name|proxy|here|test|example|sample|dummy|fake|redacted|hidden|change|me|foo|ba[rz]"
    r"|tiger|x|[\W_]){1,12})|.{1,3}"
)


_KINDS_OF_KEY = "api|access|account|app|auth|client|encryption|master|private|secret|signing"
_NAME = (
    rf"(?:(?i:secret|token|bearer|pass(?:word|wd|phrase)|credentials?"
    rf"|(?:{_KINDS_OF_KEY}|subscription)[ _-]?key(?:_base)?)|_KEY|_PASS|_PWD)"
    r"(?:\d|_[A-Z0-9]{1,12})?|_AUTH|_auth"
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
_ASSIGNED = rf"(?:{_NAME}){_GIVES}(?:{_VALUE})"
_ASSIGNMENTS = rf"{_ASSIGNED}(?:{_GIVES}(?:{_VALUE}))*"
"""For RE2. A match runs on where the value is itself the name of a secret."""

_ASSIGNMENT = re.compile(rf"({_NAME}){_GIVES}(?!(?<=:)-)(?={_EXACT_VALUE})", re.ASCII)
_NAMES_NOTHING_SECRET = re.compile(
    r"((?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:(public|pub|publishable|site|cache|idempotency|sort"
    r"|partition|gpg|next|page|pagination|continuation|cursor|sync|csrf(middleware)?|xsrf)[_-]?(key|token))\Z"
    r"|_(ID|ARN|NAME|HASH|DIGEST|SHA\d*|MD5|FINGERPRINT|FILE|PATH|URL|ADDRESS|CHARS|PATTERN)\Z"
)
_REFERS_TO_A_VALUE = re.compile(
    r"[$%~]?[A-Za-z_]{2,}\d*(\.[A-Za-z_]\w{0,24})+|(\./|\.\./|~/|\$\().*"
)
_PIECE = re.compile(rf"{NAME_PART.pattern}|[0-9]+")
_SHAPED_LIKE_A_WORD = re.compile(r"(?=.*[AEIOUaeiou])[A-Za-z][a-z]{3,13}")
_ONE_SOUND = re.compile(r"[cgpstw]h|ck|ng|qu|ss|ll|st")
_UNPRONOUNCEABLE = re.compile(r"^[^aeiouy]{3}|[^aeiouy]{4}|[aeiou]{4}|q|[jvz][^aeiouy]|[^aeiouyn]x")
_HEX = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f-]+", re.IGNORECASE)
_JUDGED_CHARS = 200

_KEYS = "|".join([_PRIVATE_KEY, *_PREFIXED_KEYS.values()])
_KEY = LinearRegex(_KEYS, longest=True)
_CANDIDATE = LinearRegex(f"{_KEYS}|{_LOGIN}|{_ASSIGNMENTS}|{BEFORE_A_PASSWORD}", longest=True)
SECRET_SIGNS = (
    *(_PRIVATE_KEY_OPENING, *_PREFIXED_KEYS.values(), _LOGIN, _ASSIGNED, BEFORE_A_PASSWORD),
    # A field's name also speaks for a value on another line, and for each item of a list.
    rf'(?:{_NAME}|{chosen_passwords.NAME})(?:\W*value)?"\s*:',
)
"""For RE2. A text with a secret has one of these."""

# Most candidates are only a name such as `password=`, which is too short to hold a key.
_FEWEST_CHARS_WITH_A_KEY = 20
# The "sk-" in "risk-assessment-…" is inside a word. One after an escape such as %20 is not.
_INSIDE_A_WORD = re.compile(r"(?<!\\)(?<!%\w)(?<!\\u\w{3})[A-Za-z0-9]")
_WORDS_AFTER_A_PREFIX = re.compile(r"(sk|gl[a-z]+)(-[a-z]{1,14})+|AQ\.[A-Za-z]+(_[A-Za-z]+){3,}")


def find_secrets(text: str) -> Ranges:
    """The ranges are sorted and disjoint."""
    found: list[Range] = []
    for start, end in _CANDIDATE(text):
        if end - start >= _FEWEST_CHARS_WITH_A_KEY:
            found += _find_keys(text, start, end)
            found += _find_assigned_secrets(text, start, end)
        found += _find_url_passwords(text, start, end)
        found += chosen_passwords.find_chosen_passwords(text, start, end)
    for start, end in merged(found) if found else ():
        if not is_stood_in_for(text[start:end]):
            yield start, end


def _find_keys(text: str, candidate_start: int, candidate_end: int) -> Ranges:
    for found in _KEY(text[candidate_start:candidate_end]):
        start, end = candidate_start + found[0], candidate_start + found[1]
        joined = start > 0 and text[start] != "-" and _INSIDE_A_WORD.match(text, start - 1)
        if not joined and not _WORDS_AFTER_A_PREFIX.fullmatch(text, start, end):
            yield start, end


def may_hold_a_secret(also: str) -> Callable[[bytes], bool]:
    """Make a quick first test of raw bytes, which also says yes to the pattern `also`.

    It says yes to every text in which `find_secrets` finds something, and to that text as JSON.
    """
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    patterns = re2.Set.SearchSet(options)
    patterns.Add("|".join([*SECRET_SIGNS, _MAY_BE_A_LOGIN, also]).encode())
    patterns.Compile()
    return lambda raw: bool(patterns.Match(raw))


def _find_url_passwords(text: str, start: int, end: int) -> Ranges:
    """Skip what only stands for a password, as in a manual or a template."""
    for login in _READS_A_LOGIN.finditer(text, start, end):
        user, password = login.groups()
        spellings = (password, unquote(password))
        is_a_dummy = (len(set(s)) == 1 or _STANDS_FOR_A_PASSWORD.fullmatch(s) for s in spellings)
        if password != user and not any(is_a_dummy):
            yield login.span(2)


def _find_assigned_secrets(text: str, start: int, end: int) -> Ranges:
    """Find a random-looking value that is given to a name such as `AWS_SECRET_ACCESS_KEY`.

    Neither sign is enough alone. Source is full of digests, and of lines like `token = next_token`.
    """
    for assignment in _ASSIGNMENT.finditer(text, start, end):
        value_start, value_end = assignment.span(assignment.lastindex or 0)
        value = text[value_start:value_end].rstrip(".")
        name = text[max(assignment.start() - 20, 0) : assignment.end(1)]
        is_called = text.startswith(("(", "["), value_end)
        if not is_called and not _NAMES_NOTHING_SECRET.search(name) and _looks_random(value):
            yield value_start, _end_of_value(text, assignment.end(), value_start + len(value))


def _end_of_value(text: str, start: int, random_end: int) -> int:
    """A key may go on past a sign that keys seldom hold, as `id:secret` and `id|token` do."""
    whole = chosen_passwords.value_at(text, start)
    goes_on = whole and (whole.quote or text.startswith((":", "|"), random_end))
    if not (whole and goes_on) or " " in whole.text:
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
