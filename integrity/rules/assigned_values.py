"""Read the value that a text gives to a name, whole and with nothing around it.

The text's language is unknown, and it may itself be quoted in JSON or in a command. Every search
is bounded, so reading a value takes constant time.
"""

import re
from typing import NamedTuple

from .stand_ins import CODE, LONGEST_LABEL

SPACE, QUOTE = r"(?:[ \t]|\\+t)", r"""(?:\\*["'`])"""
"""The escapes are there for text inside JSON or source. Both RE2 and `re` read these patterns."""

VALUE_FIELD = rf"{QUOTE}?,?(?:\s|\\+[rnt])*{QUOTE}?value{QUOTE}?[:=]{SPACE}*"
"""Kubernetes, ECS and XML settings list a variable's name and its value as two fields."""

_LONGEST_VALUE = 300
_QUOTED = re.compile(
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
_BETWEEN_TOKENS = r"""(?:\\+[nr]|["'`\\$\r\n])"""
_STAND_INS = re.compile(
    rf"{_BETWEEN_TOKENS}*+(?:[A-Z]{{2,{LONGEST_LABEL}}}{CODE}{_BETWEEN_TOKENS}*+)++"
)


class Value(NamedTuple):
    text: str
    start: int
    quote: str
    """It is empty for a bare value."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def value_at(text: str, start: int) -> Value | None:
    limit = start + _LONGEST_VALUE
    if quoted := _QUOTED.match(text, start, limit):
        group = quoted.lastindex or 0
        return Value(quoted[group], quoted.start(group), quoted[0][-1])
    end = _END_OF_BARE.search(text, start, limit)
    if not end or end.start() == limit or text.startswith(tuple("\"'`\\"), start):
        return None
    bare = text[start : end.start()].rstrip(",;&\\")
    while (opener := _CLOSERS.get(bare[-1:])) and opener not in bare:
        bare = bare[:-1].rstrip(",;")
    return Value(bare, start, "")


def is_stood_in_for(value: str) -> bool:
    """A value's quotes, backslashes, `$` and line breaks stay between its stand-ins."""
    return _STAND_INS.fullmatch(value) is not None
