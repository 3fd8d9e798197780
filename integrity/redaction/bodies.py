"""Take keys out of a body that is about to be stored, and leave every other byte."""

import re
from collections.abc import Iterator, Sequence

from ..edits import Edit, apply_edits
from ..errors import Unreadable
from ..jsontext.parser import Located, Members, parse_located
from ..jsontext.pointers import Path
from ..jsontext.splice import respell
from ..jsontext.values import Json
from ..rules.secrets import may_hold_a_secret
from .credentials import SECRET, is_credential_field, secret_edits

# An escape could hide a key from a search of the raw bytes.
_WORTH_A_CLOSER_LOOK = (
    r'(?i:(?:authorization|key|secret|password|credentials?|headers|cookie|token)"\s*:)'
    r'|(?i:ur[il]"\s*:\s*"[^"]*[@?])'
    r"|\\/|\\u00[2-7]"
)
_is_suspect = may_hold_a_secret(_WORTH_A_CLOSER_LOOK)
_FIELD_IN_BROKEN_JSON = re.compile(r'"([\w-]+)"\s*:\s*"([^"]+)')
_LOGIN_IN_A_URL = re.compile(
    r"\A\w+://[^/:@]*:([^/@]+)@|[?&][\w-]{0,30}(?:key|token|secret|password|sig|signature)=([^&#]+)",
    re.IGNORECASE,
)


def conceal(raw: bytes, keys: Sequence[str], path: Path = ()) -> bytes:
    """`raw` is the JSON value at `path`, or anything else. `keys` came in the request's headers."""
    for key in keys:
        raw = raw.replace(key.encode(errors="surrogateescape"), SECRET.encode())
    if not _is_suspect(raw) and not (path and is_credential_field(path[0])):
        return raw
    source = raw.decode(errors="surrogateescape")
    try:
        edits = [
            edit
            for string, names in _strings(parse_located(source), path)
            for edit in respell(source, string.offset, _edits(string, names))
        ]
        source = apply_edits(source, edits)
    except (Unreadable, RecursionError):
        source = _FIELD_IN_BROKEN_JSON.sub(
            lambda field: f'"{field[1]}":"{SECRET}' if is_credential_field(field[1]) else field[0],
            source,
        )
    # A key can also be an object's key, or lie in text that is not JSON.
    return apply_edits(source, secret_edits(source)).encode(errors="surrogateescape")


def _edits(string: str, names: Sequence[str]) -> list[Edit]:
    """`names` are the keys that lead to it."""
    # A schema's property may well be called "password" or "headers".
    if string and "properties" not in names and any(map(is_credential_field, names[-2:])):
        return [Edit("", 0, len(string), SECRET)]
    is_url = names and names[-1].lower().endswith(("url", "uri"))
    logins = _LOGIN_IN_A_URL.finditer(string) if is_url else ()
    edits = [Edit("", *login.span(login.lastindex or 0), SECRET) for login in logins]
    return edits or secret_edits(string)


def _strings(value: Json, path: Path) -> Iterator[tuple[Located, list[str]]]:
    if isinstance(value, Located):
        yield value, [step for step in path if isinstance(step, str)]
    elif isinstance(value, Members):
        for key, member in value.pairs:
            yield from _strings(member, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _strings(item, (*path, index))
