"""Keep keys out of whatever is logged or stored. Every output goes through this one redaction.

A key is known by its format, by the field or the part of a URL that holds it, or because it is
among `keys`, the credentials that came with the request. Traffic is never changed here.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from urllib.parse import quote

from .edits import Edit, apply_edits
from .errors import Unreadable
from .jsontext.node import Path
from .jsontext.parser import Located, Members, parse_located
from .jsontext.splice import respell
from .jsontext.values import Json, well_formed
from .rules.ranges import merged
from .rules.secrets import find_secrets, may_hold_a_secret
from .rules.stand_ins import is_stood_in_for
from .rules.views import MAY_BE_COLOURED, uncoloured

SECRET = "[SECRET]"

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_CREDENTIAL_FIELD = re.compile(
    r"(^|_)(authorization|authentication|api_?key(_string)?|secrets?|password|passphrase"
    r"|credentials?|headers|cookie|connection_string)$"
    r"|(^|(auth|authorization|access|refresh|bearer|session|id|api|resumption|fallback|credit"
    r"|security|private)_?)token$"
    r"|(secret|access|private|subscription|virtual|master)_key$"
)
_LABELS = ("type", "name", "domain")
"""Inside an object of credentials, these fields say what it is for."""

_PASSWORD_IN_A_URL = re.compile(r"://[^\s/:@\"]*+:([^\s/\"]+)@")
_PARAMETER = re.compile(r"[?&]([\w-]{3,60}+)=([^\s&#\"'`\\<>(){}$=][^\s&#\"'`\\<>(){}]*+)")
_MAY_NAME_A_KEY = re.compile(r"(key|token|sig|signature|auth)$", re.IGNORECASE)
_SHORTEST_KEY, _LONGEST_KEY = 8, 1_000
# A tool's arguments are JSON inside a string, whose quotes may be escaped more than once.
_QUOTED_FIELD = re.compile(
    r"""(["'])([\w-]{3,60}+)\\*+\1\s*+:\s*+\\*+\1(?![$<{])((?:(?!\1)[^\\\n]|\\++(?!\1).)++)"""
)
_QUOTED_GROUP = re.compile(
    r"""["']([\w-]{3,60}+)\\*+["']\s*+:\s*+(?=(\{[^{}]*+|\[(?:\s|\\++n|,|\{[^{}]*+\})*+))"""
)
_ENDS_A_CREDENTIALS_NAME = (
    "auth(?:orization|entication)|key|secrets?|password|passphrase|credentials?|headers|cookie"
    "|token|string"
)
MAY_HOLD_A_CREDENTIAL = (
    rf"""(?i:(?:{_ENDS_A_CREDENTIALS_NAME})\\*["'](?:[\x00-\x20]|\\+[nt])*:)"""
    rf"|(?i:[?&][\w-]*(?:{_ENDS_A_CREDENTIALS_NAME}|sig|signature|auth)=)"
    r'|://[^\s/:@"]*:[^\s/"]+@'
)
"""In RE2, matches raw JSON in which a field or a URL may hold a credential."""


@lru_cache(maxsize=1024)
def is_credential_field(name: str) -> bool:
    return bool(_CREDENTIAL_FIELD.search(_HUMP.sub("_", name[-80:]).lower().replace("-", "_")))


def is_credential(path: Path) -> bool:
    """Say whether the value at `path` is a credential, or is one of an object of them."""
    names = [step for step in path if isinstance(step, str)]
    # A schema's property may well be called "password" or "headers".
    if not names or "properties" in names:
        return False
    is_in_one = len(names) > 1 and is_credential_field(names[-2]) and names[-1] not in _LABELS
    return is_in_one or is_credential_field(names[-1])


def is_distinctive(key: str) -> bool:
    """A short key, such as "dummy", is not searched for, because ordinary text would hold it."""
    return len(key) >= 12 or (len(key) >= _SHORTEST_KEY and not key.isalpha())


def secret_edits(text: str, keys: Sequence[str] = (), path: Path = ()) -> list[Edit]:
    """`path` is that of the JSON string which holds the text."""
    text = well_formed(text)
    secrets = [*_secrets_in(text, keys), *_secret_by_name(text, path)]
    if plain := uncoloured(text):
        secrets += [plain.in_original(*found) for found in _secrets_in(plain.text, keys)]
    return [
        Edit("secret", start, end, SECRET)
        for start, end in merged(secrets)
        if not is_stood_in_for(text[start:end])
    ]


def _secrets_in(text: str, keys: Sequence[str]) -> Iterator[tuple[int, int]]:
    in_a_url = [quote(well_formed(key), safe="") for key in keys] if "%" in text else []
    for spelling in {*keys, *in_a_url}:
        if spelling in text:
            yield from (found.span() for found in re.finditer(re.escape(spelling), text))
    if text.isascii() and not _is_suspect(text.encode()):
        return
    yield from find_secrets(text)
    yield from (found.span(1) for found in _PASSWORD_IN_A_URL.finditer(text))
    for found in _PARAMETER.finditer(text):
        is_likely = len(found[2]) >= _SHORTEST_KEY and _MAY_NAME_A_KEY.search(found[1])
        if is_likely or is_credential_field(found[1]):
            yield found.span(2)
    yield from (f.span(3) for f in _QUOTED_FIELD.finditer(text) if is_credential_field(f[2]))
    yield from _secrets_in_groups(text)


def _secret_by_name(text: str, path: Path) -> Iterator[tuple[int, int]]:
    """A field such as `DEPLOY_TOKEN` holds a secret only if its value looks like one."""
    if path and isinstance(path[-1], str) and len(text) <= _LONGEST_KEY:
        lead = f'{well_formed(path[-1][-80:])}: "'
        # A quote or a backslash in the text would end the value early.
        for start, end in find_secrets(lead + text.replace('"', "'").replace("\\", "/") + '"'):
            if start == len(lead):
                yield 0, min(end - len(lead), len(text))


def _secrets_in_groups(text: str) -> Iterator[tuple[int, int]]:
    """Most of what source has under "headers" is no key, so an inner name must suggest one."""
    for group in _QUOTED_GROUP.finditer(text):
        if is_credential_field(group[1]):
            for found in _QUOTED_FIELD.finditer(text, *group.span(2)):
                if found[2] == "value" or _MAY_NAME_A_KEY.search(found[2]):
                    yield found.span(3)


def without_secrets(value: Json, keys: Sequence[str] = (), path: Path = ()) -> Json:
    """Return a copy of a text, or of the JSON value at `path`, that is safe to show."""
    if is_credential(path) and not (isinstance(value, str) and is_stood_in_for(value)):
        return SECRET
    if isinstance(value, str):
        return apply_edits(value, secret_edits(value, keys, path))
    if isinstance(value, list):
        return [without_secrets(item, keys, path) for item in value]
    if isinstance(value, dict):
        return {
            without_secrets(name, keys): without_secrets(member, keys, (*path, name))
            for name, member in value.items()
        }
    return value


def safe_label(text: str, keys: Sequence[str] = ()) -> str:
    """Make a path or a name fit to log and store. PostgreSQL takes no NUL or lone surrogate."""
    # It is cut twice, so that a key which lies across the last cut is still known as one.
    return _safe_label(text[:4_000], tuple(keys))


@lru_cache(maxsize=256)
def _safe_label(text: str, keys: tuple[str, ...]) -> str:
    return well_formed(without_secrets(text, keys))[:500].replace("\0", "\ufffd")


# An escape could hide a key from a search of the raw bytes.
_is_suspect = may_hold_a_secret(rf"{MAY_HOLD_A_CREDENTIAL}|{MAY_BE_COLOURED}|\\/|\\u00[2-7]")
# A key can also be the name of a field.
_LONG_NAME = re.compile(r'(?<!\\)"([^"\\]{16,}+)"\s*:')


def conceal(raw: bytes, keys: Sequence[str], path: Path = ()) -> bytes:
    """Take the keys out of the JSON value at `path`, or of any bytes, and leave all else."""
    for key in keys:
        raw = raw.replace(key.encode(errors="surrogateescape"), SECRET.encode())
    if not _is_suspect(raw) and not is_credential(path):
        return raw
    source = raw.decode(errors="surrogateescape")
    try:
        edits = [
            edit
            for string, place in _strings(parse_located(source), path)
            for edit in respell(source, string.offset, edits_to_conceal(string, place, keys))
        ]
        source = apply_edits(source, edits)
        edits = [
            Edit("", name.start(1) + start, name.start(1) + end, SECRET)
            for name in _LONG_NAME.finditer(source)
            for _, start, end, _ in secret_edits(name[1])
        ]
    except Unreadable:
        edits = secret_edits(source)
    return apply_edits(source, edits).encode(errors="surrogateescape")


def credentials_in(raw: bytes) -> list[str]:
    """Return what the credential fields of a body hold, which an error may echo."""
    try:
        value = parse_located(raw.decode(errors="surrogateescape")) if _is_suspect(raw) else None
        return [str(string) for string, place in _strings(value, ()) if is_credential(place)]
    except Unreadable:
        return []


def edits_to_conceal(string: str, path: Path, keys: Sequence[str]) -> list[Edit]:
    if string and is_credential(path) and not is_stood_in_for(string):
        return [Edit("", 0, len(string), SECRET)]
    return secret_edits(string, keys, path)


def _strings(value: Json, path: Path) -> Iterator[tuple[Located, Path]]:
    if isinstance(value, Located):
        yield value, path
    elif isinstance(value, Members):
        for key, member in value.pairs:
            yield from _strings(member, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, path)
