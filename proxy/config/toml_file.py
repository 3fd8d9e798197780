"""Read a TOML file into structs. Each mistake becomes one line: file, place, cause and fix."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from ...integrity.errors import InputError, errors_from
from ..text_files import read_text

Settings = TypeVar("Settings")

_TOML_TYPES = {
    "str": "a string in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list in [ ]",
    "object": "a table",
}


class SettingsTable(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Raise `InputError` from `__post_init__` to refuse one."""


def load_settings(path: Path, kind: type[Settings]) -> Settings:
    text = read_text(path)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}{_toml_hint(text, str(error))}") from None
    with errors_from(path):
        return convert_settings(document, kind, path.parent)


def convert_settings(document: dict[str, Any], kind: type[Settings], folder: Path) -> Settings:
    def beside_the_file(wanted: type, value: object) -> Path:
        if not isinstance(value, str):
            raise InputError("expected a file name in quotes")
        return folder.absolute() / Path(value).expanduser()

    try:
        _check_names(document, inspect.type_info(kind), "$")
        return msgspec.convert(document, kind, strict=False, dec_hook=beside_the_file)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `")
        raise InputError(f"{_place(document, place)}{_plain(cause)}") from None


def one_of(what: str, given: object, known: list[str]) -> str:
    if near := get_close_matches(str(given).lower(), known, n=1, cutoff=0.5):
        return f"unknown {what} {given!r}; did you mean {near[0]!r}?"
    return f"unknown {what} {given!r}; use one of: {', '.join(known)}"


def _check_names(value: Any, kind: inspect.Type, place: str) -> None:
    """msgspec would refuse these too, but without saying what is accepted."""

    def refuse(message: str) -> msgspec.ValidationError:
        return msgspec.ValidationError(f"{message} - at `{place}`")

    match kind:
        case inspect.UnionType(types=types):
            tagged = {t.tag: t for t in types if isinstance(t, inspect.StructType) and t.tag}
            if tagged and isinstance(value, dict) and str(value.get("kind")) not in tagged:
                raise refuse(one_of("kind", value.get("kind", ""), list(map(str, tagged))))
            for option in types:
                if not tagged or (isinstance(value, dict) and option is tagged[value["kind"]]):
                    _check_names(value, option, place)
        case inspect.StructType(fields=fields, tag_field=tag) if isinstance(value, dict):
            known = {field.encode_name: field.type for field in fields}
            for key, member in value.items():
                if key in known:
                    _check_names(member, known[key], f"{place}.{key}")
                elif key != tag:
                    homes = [name for name, table in known.items() if key in _keys_of(table)]
                    misplaced = homes and f"{key} belongs in the table {homes[0]}; move it there"
                    raise refuse(misplaced or one_of("key", key, list(known)))
        case inspect.VarTupleType(item_type=item) if isinstance(value, list):
            for index, member in enumerate(value):
                _check_names(member, item, f"{place}[{index}]")
        case inspect.VarTupleType() if isinstance(value, dict) and place.count(".") == 1:
            raise refuse(f"write [[{place[2:]}]], with two brackets")
        case inspect.LiteralType(values=values) if value not in values:
            raise refuse(one_of("value", value, list(map(str, values))))


def _keys_of(kind: inspect.Type) -> list[str]:
    kind = kind.item_type if isinstance(kind, inspect.VarTupleType) else kind
    return [f.encode_name for f in kind.fields] if isinstance(kind, inspect.StructType) else []


def _place(document: Any, path: str) -> str:
    """Write a place such as `$.rule[1].words` as `rule "clients": words: `."""
    steps: list[str] = []
    for key, index in re.findall(r"\.([\w-]+)|\[(\d+)\]", path):
        if key:
            document = document.get(key) if isinstance(document, dict) else None
            steps.append(key)
        else:
            document = document[int(index)]
            name = isinstance(document, dict) and (document.get("name") or document.get("prefix"))
            steps[-1] += f' "{name}"' if name else f" {int(index) + 1}"
    return "".join(f"{step}: " for step in steps)


def _plain(cause: str) -> str:
    cause = re.sub(r"Object missing required field `(\w+)`", r"\1 is missing", cause)
    cause = re.sub(
        r"`(\w+)(?: \| null)?`", lambda found: _TOML_TYPES.get(found[1], found[0]), cause
    )
    return cause.replace("Expected", "expected")


def _toml_hint(text: str, error: str) -> str:
    found = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    if re.search("[“”‘’]", line):
        return "; use straight quotes"
    if re.search("[\u00a0\u200b\u3000]", line):
        return "; that line holds a special space, so retype it"
    if "\\" in line:
        return "; put text with backslashes in single quotes"
    return "; a string needs quotes" if error.startswith("Invalid value") else ""
