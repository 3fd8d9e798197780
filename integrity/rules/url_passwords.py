"""Find the password in a URL, unless it only stands for one, as in a manual or a template."""

import re
from urllib.parse import unquote

from .ranges import Ranges

# No quote or backslash is part of it, so replacing a password inside raw JSON leaves valid JSON.
_NEVER = r"""\x00-\x20/"'`\\<>\[\]{}"""
LOGIN = rf"://([^{_NEVER}:?#]*):([^{_NEVER}]+)@[\w\[${{-]"
"""Both RE2 and `re` read this pattern."""

MAY_BE_A_LOGIN = r"""://[^\x00-\x20/"]*:[^\x00-\x20/"]+@"""
"""This is looser, since JSON may spell any character of a login as an escape."""

_LOGIN = re.compile(LOGIN, re.ASCII)
_STANDS_FOR_A_PASSWORD = re.compile(
    r"\$\(?[A-Za-z_]+\)?|\$[A-Z_0-9]+|%\(\w+\)s|%\w+%|[A-Z]+(_[A-Z]+)+|\d+[?#,].*|x-oauth-basic"
    r"|(?i:(pass(word|wd|phrase)?|pwd?|secret|token|key|api|access|auth|my|your|the|some|an?|db"
    r"|user|name|proxy|here|test|example|sample|dummy|fake|redacted|hidden|change|me|foo|ba[rz]"
    r"|tiger|x|[\W_]){1,12})|.{1,3}"
)


def find_url_passwords(text: str, start: int, end: int) -> Ranges:
    for login in _LOGIN.finditer(text, start, end):
        user, password = login.groups()
        spellings = (password, unquote(password))
        if password != user and not any(map(_stands_for_a_password, spellings)):
            yield login.span(2)


def _stands_for_a_password(password: str) -> bool:
    return len(set(password)) == 1 or _STANDS_FOR_A_PASSWORD.fullmatch(password) is not None
