"""Take keys out of a body that is about to be stored, and leave every other byte."""

import re
from collections.abc import Iterator, Sequence

from ..edits import Edit, apply_edits
from ..errors import Unreadable
from ..jsontext.parser import Located, Members, parse_located
from ..jsontext.pointers import Path
from ..jsontext.splice import respell
from ..jsontext.values import Json
from ..rules.assigned_values import is_stood_in_for
from ..rules.rewording import MAY_BE_COLOURED
from ..rules.secrets import may_hold_a_secret
from .credentials import MAY_HOLD_A_CREDENTIAL, SECRET, is_credential, secret_edits

# An escape could hide a key from a search of the raw bytes.
_is_suspect = may_hold_a_secret(rf"{MAY_HOLD_A_CREDENTIAL}|{MAY_BE_COLOURED}|\\/|\\u00[2-7]")
# A key can also be the name of a field.
_LONG_NAME = re.compile(r'(?<!\\)"([^"\\]{16,}+)"\s*:')


def conceal(raw: bytes, keys: Sequence[str], path: Path = ()) -> bytes:
    """`raw` is the JSON value at `path`, or anything else. `keys` came with the request."""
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
