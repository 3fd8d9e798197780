"""Read the value that a text gives to a name, and say if it is a password that a person chose.

One such as `DB_PASSWORD=Summer2026!` need not look random, so its place must make up for that. The
less a place could be anything but a setting, the plainer the value may be: `sunshine` is a password
in a `.env` file, and in `password = sunshine` among lines of code it is a variable.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from .ranges import NAME_PART, UNSPACED, Ranges

SPACE, QUOTE = r"(?:[ \t]|\\+t)", r"""(?:\\*["'`])"""
"""The escapes are there for text inside JSON or source. Both RE2 and `re` read these patterns."""

VALUE_FIELD = rf"{QUOTE}?,?(?:\s|\\+[rnt])*{QUOTE}?value{QUOTE}?[:=]{SPACE}*"
"""Kubernetes, ECS and XML settings list a variable's name and its value as two fields."""

_LONGEST_VALUE = 300
"""A longer value is found only if it looks random."""

_QUOTED_VALUE = re.compile(
    r'''[bru]?(?:"""(.+?)"""|"((?:[^"\\\n]|\\.)*+)"|`([^`\n]*+)`'''
    r"""|'((?:[^'\\\n]|\\.|'\\+''|'"'"'|(?<=\w)''(?=\w))*+)'"""
    r"""|(\\++["'])(.*?)(?<!\\)\5)(?!\w)"""
)
# Most signs may be a part of a password. They end it only where what follows shows that they do.
_END_OF_BARE = re.compile(
    r"""\s|\\+[nrt]|\\+u001[bB]|\x1b|\\*["'`](?![\w$])|&&|&[a-z]+;|\|\||</|[;&,][A-Za-z_][\w.-]*="""
    r"|;[A-Z][a-z]+(?: [A-Za-z]+){1,3}=|[，。；]|\Z"
)
_CLOSERS = {")": "(", "]": "[", "}": "{"}


_SUFFIX = (
    r"(?:[_.-]?(?:\d\d?|prod|production|dev|staging|test|local|old|new|r[ow]"
    r"|admin|root|db|smtp|mail|ftp|mysql|redis))?"
)
NAME = rf"(?i:(?:pass(?:word|wd|phrase)?|pwd?|secret(?:[_.-]?key)?){_SUFFIX}|_auth)"
_TYPE = r"(?:(?:: ?&?| )(?:str|string|String)|\[\])"
_SETS = rf"{QUOTE}?\]?{_TYPE}?{SPACE}*(?:[:?]?=|=>|:){SPACE}*"
_DEFAULTS_TO = rf":-|(?:{QUOTE}[\])])? (?:\|\||\?\?|or) "
_IN_CODE = rf"{QUOTE}, ?|\(|{QUOTE}?\]? ?[=!]==? ?"
_IN_A_SENTENCE = rf"(?: is:?)?{SPACE}+"
_ARGUMENTS = r"(?: [^\s|;&]+){0,16}? "
_COMMANDS = (
    rf"(?:mysql|mariadb)-?(?:dump|admin|import|check|sh)?{_ARGUMENTS}-p|sshpass -p ?"
    rf"|(?:(?:docker|podman|az) login|mongo(?:sh|dump|restore)?){_ARGUMENTS}-p "
    rf"|redis-cli{_ARGUMENTS}-a |sqlcmd{_ARGUMENTS}-P ?"
    rf"|curl{_ARGUMENTS}(?:-u ?|--user[ =]){QUOTE}?[\w.@-]+:"
    r"|(?i:(?:user|to) (?:if not exists )?[^\s;]+\s+identified (?:with \w+ )?by )|IDENTIFIED BY "
)
BEFORE_A_PASSWORD = (
    rf"{NAME}(?:{_SETS}|{VALUE_FIELD}|{_DEFAULTS_TO}|>|(?:{_IN_CODE}){QUOTE})"
    rf"|(?:(?i:pass(?:word|wd|phrase))|(?:[_-]|require|store|key){NAME}){_IN_A_SENTENCE}|{_COMMANDS}"
)
"""For RE2. A match stops short of the value, which may open a key of its own."""

_NAMES = re.compile(NAME, re.ASCII)
_COMMAND = re.compile(_COMMANDS, re.ASCII)
_GIVES = re.compile(
    rf"(?P<field>{VALUE_FIELD})|(?P<default>{_DEFAULTS_TO})|(?P<sets>{_SETS})(?![=>:])"
    rf"|>|{_IN_CODE}|(?P<sentence>{_IN_A_SENTENCE})"
)
# This reads backwards, and stops at an escape such as `\n`.
_REST_OF_NAME = re.compile(r"(?:(?![nrt]\\)[\w.-])+")

_ACCOUNTS = (
    "db|database|sql|mysql|pg|postgres|redis|mongo|rabbitmq|smtp|imap|e?mail|s?ftp|ssh|ldap|bind"
    "|vpn|wifi|user|admin|root|login|auth|key|store|require|master|app|api|client|jwt|session"
)
# These are the names that need no help from their value. "pass" alone also has other meanings.
_NAMES_A_PASSWORD = re.compile(
    rf"pass(?:word|wd|phrase)|(?:{_ACCOUNTS}) ?(?:pass|pwd?|secret)\b|secret ?key|\bauth$"
)
_OF_ONE_CALL = "ice-pwd"
"""WebRTC makes one up for each call. It opens nothing else, and the other side has to read it."""

_MAY_NAME_A_PASSWORD = re.compile(r"\b(?:pass|pwd?|secret)\b")
_SPEAKS_OF_A_PASSWORD = re.compile(
    r"\b(?:is|has|use|show|hide|ask|prompt|needs?|required?|allow|(?:en|dis)abled?|forgot|reset|change"
    r"|invalid|wrong|incorrect|bad|enter|confirm|missing|empty|no|label|err?|error|msg|field|param"
    r"|attr|prop|property|opt|option|env|type|icon|title|text|hashed|save|remember|set|get)\b"
)

_REFERENCE = re.compile(
    r"\$[({]|\{\{|[#%]\{|\{[\w.\[\]]*\}|%\(|%[sv]\b|<%|\$[A-Z]+_[A-Z]|://|\.\.\.|…|\*\*\*|\\[dwsx0]"
    r"|\[\w-\w|\.[*+]|^(?:\$\d\w?\$|\$argon|pbkdf2|\{[A-Z0-9]+\}|ENC[(\[]|[~.]{0,2}/|[A-Z]:\\|--"
    r"|(?:env|file|vault|arn|ssm|secret|sha\d*|md5):|[\s,;)\]}+|^<\[{(])"
    r"|^(?:0x[\da-fA-F]+|%\w+%|@\w+@|__\w+__|[!*&:@#.][A-Za-z_-]+|[\d.:]+[.:]\d+"
    r"|[A-Z]+\d*(?:_[A-Z]+\d*)+)$"
)
_VARIABLE = re.compile(r"(?:\$[\w:]+(?:(?:->|[./-])\$?\w+)*)+")
_EXPRESSION = re.compile(
    r"[!*&@:-]*[A-Za-z_$][\w$]*(?:(?:[?!]?\.|->|::)[A-Za-z_$#][\w$]*)*"
    r"(?:[(\[<{](?:.*[)\]>}][?!]?|[^)\]>}]*|.*[)\]][.\[].*)|(?:\?\?|[=!]==?|=>)\S*)"
)
_ATTRIBUTE = re.compile(r"[!*&@$]*[A-Za-z_]\w*(?:(?:[?!]?\.|->|::)[A-Za-z_#]\w*)+[?!]?")
_FILLER = (
    r"pass(?:word|wd|phrase)?|pwd?|secrets?|token|key|api|access|auth|my|the|some|an?|db|user|name"
    r"|proxy|here|change|me|it|this|to|new|old|current|real|actual|strong|secure|random|value|str"
    r"|string|text|bytes|bool|boolean|none|null|nil|undefined|true|false|yes|no|off|not|set|empty"
    r"|required|optional|hidden|masked|default|unknown|any|object|todo|tbd|root|admin|guest|tiger"
    r"|options?|flags?|arg(?:ument)?s?|param(?:eter)?s?"
    r"|postgres|mysql|redis|database|prompt|input|wrong|invalid|bad|other|enabled|disabled|x|[\W_]"
)
_PLACEHOLDER = re.compile(
    rf"(?:{_FILLER}){{1,12}}|(?:your|<).*|.*(?:[_ -]here|change[_ -]?(?:me|this)|replace|redacted"
    r"|placeholder|example|xxxx).*",
    re.IGNORECASE,
)
_DUMMY = re.compile(
    r"(?<![a-z])(?:test|dummy|fake|sample|mock|wrong|invalid|(?:foo|ba[rz])(?![a-z]))",
    re.IGNORECASE,
)
_TERM = re.compile(
    r"pass|pwd|secret|token|key|auth|cred|hash|crypt|login|sha\d|base\d\d|utf-?\d|argon2|md5"
    r"|^(?:u?int|bytes|float|latin)\d|wachtwoord|senha|parol|salasana|h[ae]slo|lozinka|contrase|kennwort",
    re.IGNORECASE,
)
"""Fields, types, algorithms and translations have names that hold one of these."""

_PLAIN_NAME = re.compile(r"[A-Za-z_-]+\d?")
_NAME_IN_CODE = re.compile(r"[A-Za-z]+(?:\d|\d+[A-Z][A-Za-z]+)?|[\w.:/-]+[_.:/-][\w.:/-]*")
_FEWEST_CHARS = 6
_MIXED = re.compile(r"(?=.*[^\W\d_])(?:.*\d|.*[!@#$%^&*+=?~]\w)|\d{4}.*[!@#$*?]")
_WORDS_AND_A_NUMBER = re.compile(r"(?:\S+ ){1,5}\S*\d[!?#]*")
# This leaves out `base64-encoded`, `SHA256` and `user_2`.
_TELLING_BY_ITSELF = re.compile(
    r"(?=.*\d)(?![a-z\d]+(?:-[a-z\d]+)+$|[A-Z\d-]+$|\w+_\w+$)[\w!@#$%^&*+?~-]+"
)
# A capitalised word is left out: `password: Sunshine` looks just like `password: Passwort`.
_LOWER_CASE_WORDS = re.compile(r"[a-z]{5,}|[a-z]+(?:-[a-z]+)+|[a-z]{3,}(?: [a-z]{3,}){3,}|\d{6,}")
_SENTENCE = re.compile(r"\b(?:the|not|must|for|with|and|your?|are|was|has|use|can|too)\b")
_NOT_CODE = re.compile(r"\$\{[^}\n]*\}|\{\{[^}\n]*\}\}|[#;] .*|\"[^\"\n]*\"|'[^'\n]*'")
_CODE = re.compile(
    r"\w\(|[({,;]\s*$|^\s*[)}]|\b(?:self|this)\.|\b(?:def|class|return|if|else|const|let|var|end)\b",
    re.MULTILINE,
)
_LINE_BREAK = re.compile(r"\n|\\+n")
_OPENS_A_LINE = re.compile(r"(?:\A|\n|\\n)(?:[\w./-]+[:-])?[\s\d:|│→+>#-]*(?:\\+t|\s)*\Z")
_ENDS_A_LINE = re.compile(r"""[ \t]*(?:\Z|[\r\n]|\\+[rn]|\\*"|[ \t][#;])""")
_IN_A_CONNECTION_STRING = re.compile(
    r"(?i:\b(?:server|host|data source|database|dbname|uid|user(?: id|name)?))=[^\s,;&()]+"
    r"(?:[;&][^;&\n]+?)*?[;& ] ?\Z"
)
_CONTEXT_CHARS = 160


class Value(NamedTuple):
    text: str
    start: int
    quote: str
    """It is empty for a bare value."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def value_at(text: str, start: int) -> Value | None:
    """Read a value whole and with nothing around it, in constant time.

    The text's language is unknown, and it may itself be quoted in JSON or in a command.
    """
    limit = start + _LONGEST_VALUE
    if quoted := _QUOTED_VALUE.match(text, start, limit):
        group = quoted.lastindex or 0
        return Value(quoted[group], quoted.start(group), quoted[0][-1])
    end = _END_OF_BARE.search(text, start, limit)
    if not end or end.start() == limit or text.startswith(tuple("\"'`\\"), start):
        return None
    bare = text[start : end.start()].rstrip(",;&\\")
    while (opener := _CLOSERS.get(bare[-1:])) and opener not in bare:
        bare = bare[:-1].rstrip(",;")
    return Value(bare, start, "")


class _Position(Enum):
    SETTING = auto()
    """Only a value can stand here: in a variable of the environment, or a command's option."""

    LITERAL = auto()
    """It is a value, though perhaps a label, a field's name or a translation."""

    BARE = auto()
    """It is a value in YAML or INI, and a variable or a type in source."""

    MENTION = auto()
    """It only follows the name, as in a sentence, a call or a comparison."""


def find_chosen_passwords(text: str, start: int, end: int) -> Ranges:
    """The name or the command lies between `start` and `end`. Its value may go on beyond."""
    for name in _NAMES.finditer(text, start, end):
        if value := _password_after_name(text, *name.span()):
            yield value.start, value.end
    for command in _COMMAND.finditer(text, start, end):
        value = _candidate_at(text, command.end())
        is_sql = command[0].lower().endswith("by ")
        if value and (value.quote == "'" or not is_sql) and _is_chosen(value, _Position.SETTING):
            yield value.start, value.end


def _candidate_at(text: str, start: int) -> Value | None:
    value = value_at(text, start)
    if not value or len(value.text) < 4 or len(set(value.text)) < 3:
        return None
    return None if _PLACEHOLDER.fullmatch(value.text) else value


def _password_after_name(text: str, start: int, end: int) -> Value | None:
    gives = _GIVES.match(text, end, end + _CONTEXT_CHARS)
    if not gives or not (value := _candidate_at(text, gives.end())):
        return None
    if rest := _REST_OF_NAME.match(text[max(start - 60, 0) : start][::-1]):
        start -= rest.end()
    name, before = text[start:end], text[max(start - _CONTEXT_CHARS, 0) : start]
    if name == _OF_ONE_CALL:
        return None
    after = text[value.end : value.end + _CONTEXT_CHARS]
    place_of = _place_if_set if gives["sets"] else _place_if_not_set
    place = place_of(name, gives, value, before, after)
    # Such a name as often holds a method, as in `SMTP_AUTH=plain`, so its place says nothing.
    if place and name.lower().endswith("_auth"):
        place = _Position.MENTION if gives["sets"] or gives["field"] or gives["default"] else None
    if place is _Position.MENTION and not value.quote:
        value = value._replace(text=value.text.rstrip(".:"))
    if not place or not _is_chosen(value, place) or not _suits_its_name(value, place, name):
        return None
    is_only_mentioned = place is _Position.MENTION and not gives["sets"]
    if is_only_mentioned and not _NAMES_A_PASSWORD.search(_words(name)):
        return None
    may_be_a_variable = place is _Position.BARE and _PLAIN_NAME.fullmatch(value.text)
    return None if may_be_a_variable and _is_among_code(text, start, value.end) else value


def _place_if_set(
    name: str, gives: re.Match[str], value: Value, before: str, after: str
) -> _Position | None:
    sign = gives[0]
    is_argument = _after_quote(after).startswith((",", ")")) and not before.endswith(("'", '"'))
    if sign == "=" and (name.isupper() or name.startswith("-")) and not is_argument:
        return _Position.SETTING
    if value.quote:
        return _Position.LITERAL
    if name.startswith(("self.", "this.")):
        return None
    if sign == "=" and _IN_A_CONNECTION_STRING.search(before):
        return _Position.SETTING
    if _ENDS_A_LINE.match(after) and _OPENS_A_LINE.search(before):
        is_a_variable = name.isupper() and "_" in name and sign == ": "
        return _Position.SETTING if is_a_variable else _Position.BARE
    if sign == "=" and not after[:1].strip():
        return _Position.BARE
    is_statement = sign != "=" and after.startswith(";") and value.text.isidentifier()
    return None if is_statement else _Position.MENTION


def _place_if_not_set(
    name: str, gives: re.Match[str], value: Value, before: str, after: str
) -> _Position | None:
    sign = gives[0]
    if sign == ":-" or (gives["field"] and name.isupper()):
        return _Position.SETTING
    if gives["field"] or (gives["default"] and value.quote):
        return _Position.LITERAL
    if sign == ">":
        return _Position.LITERAL if before.endswith("<") and after.startswith("</") else None
    if gives["sentence"]:
        is_last = value.quote or after.startswith(" -") or _ENDS_A_LINE.match(after)
        if is_last and (before.endswith("ENV ") or name == "requirepass"):
            return _Position.SETTING
        if (is_last and name.startswith("-")) or (value.quote == "'" and name == "PASSWORD"):
            return _Position.LITERAL
        return None if before.endswith("/") else _Position.MENTION
    if not value.quote or (sign == "(" and _after_quote(after).startswith(",")):
        return None
    if "," not in sign:
        return _Position.MENTION
    # Outside a call, two strings in a row are items of a list.
    if not before.rstrip("\\\"'").endswith("("):
        return None
    return _Position.LITERAL if name.isupper() else _Position.MENTION


def _after_quote(after: str) -> str:
    return after.lstrip("\\\"'")


def _words(name: str) -> str:
    return " ".join(NAME_PART.findall(name.removeprefix("process.env."))).lower()


def _suits_its_name(value: Value, place: _Position, name: str) -> bool:
    """A value that is only words needs a name that can mean nothing but a password."""
    words = _words(name)
    is_named = _NAMES_A_PASSWORD.search(words)
    if not is_named and not _MAY_NAME_A_PASSWORD.search(words):
        return False
    is_spoken_of = _SPEAKS_OF_A_PASSWORD.search(words)
    if _has_signs_of_a_password(value.text, place):
        return not (is_spoken_of and "/" in value.text)
    if is_spoken_of or value.text.lower() in words.split():
        return False
    if place is _Position.SETTING:
        return bool(is_named) or name != "PASS"
    return bool(is_named) and not name.istitle()


def _is_chosen(value: Value, place: _Position) -> bool:
    text = value.text
    if _stands_for_a_value(value, place):
        return False
    if place is _Position.SETTING:
        return not _SENTENCE.search(text) and not (text.isdigit() and len(text) < _FEWEST_CHARS)
    if _DUMMY.search(text) or UNSPACED.search(text):
        return False
    if _TERM.search(text) and (" " in text or _NAME_IN_CODE.fullmatch(text)):
        return False
    is_words = _LOWER_CASE_WORDS.fullmatch(text) and not _SENTENCE.search(text)
    return _has_signs_of_a_password(text, place) or bool(is_words and place != _Position.MENTION)


def _stands_for_a_value(value: Value, place: _Position) -> bool:
    text = value.text
    if _REFERENCE.search(text) or (value.quote != "'" and _VARIABLE.fullmatch(text)):
        return True
    if value.quote:
        return value.quote == "`" and place is _Position.SETTING
    if _ATTRIBUTE.fullmatch(text):
        return place is not _Position.SETTING or bool(_TERM.search(text))
    return bool(_EXPRESSION.fullmatch(text))


def _has_signs_of_a_password(text: str, place: _Position) -> bool:
    """It mixes letters with digits or symbols, as no label does."""
    if len(text) < _FEWEST_CHARS or not _MIXED.match(text):
        return False
    if " " in text:
        return bool(_WORDS_AND_A_NUMBER.fullmatch(text)) and not _SENTENCE.search(text)
    return place is not _Position.MENTION or bool(_TELLING_BY_ITSELF.fullmatch(text))


def _is_among_code(text: str, start: int, end: int) -> bool:
    # Settings that are indented have colons, or no spaces around their `=`.
    if " = " in text[start:end] and text.endswith("    ", 0, start):
        return True
    before = _LINE_BREAK.split(text[max(start - _CONTEXT_CHARS, 0) : start])[-4:]
    after = _LINE_BREAK.split(text[end : end + _CONTEXT_CHARS])[:4]
    lines = "\n".join(before) + text[start:end] + "\n".join(after)
    return bool(_CODE.search(_NOT_CODE.sub("", lines)))
