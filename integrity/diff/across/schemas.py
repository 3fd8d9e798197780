"""Compare two JSON schemas by what they ask for, since APIs spell one schema in several ways."""

from collections import OrderedDict
from collections.abc import Iterator, Set
from urllib.parse import unquote

from ...dialects.shape import SCHEMA
from ...jsontext.node import Node
from ...jsontext.pointers import Path, steps_of
from ...jsontext.values import Json, Number, as_object, parse_if_json, spell
from ...verdicts import Verdict
from ..differences import Difference, differences

_DEFINITIONS = ("$defs", "definitions")
_NOT_ASKED_FOR = frozenset(
    {"$schema", "$id", "$comment", *_DEFINITIONS, "propertyOrdering", "property_ordering"}
)
_SLIGHT = frozenset({"additionalProperties", "title"})
"""A model that keeps to the listed properties answers the same without these."""

_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_MOST_EXPANSIONS = 2_000


def schema_differences(
    sent: Node, received: Node, keywords: Set[str] | None, path: Path
) -> Iterator[Difference]:
    """`keywords` are those that the received schema has a place for, if not all."""
    if sent.value == received.value:
        return
    # A function with no schema takes an empty object.
    schemas = (side.value or {"type": "object"} for side in (sent, received))
    before, after = (_Speller(schema).whole() for schema in schemas)
    for found in differences(before, after, SCHEMA):
        keyword = _keyword_at(found.path)
        has_no_place = keywords is not None and keyword is not None and keyword not in keywords
        is_slight = keyword in _SLIGHT or has_no_place
        yield found._replace(
            path=(*path, *_as_far_as_it_leads(sent.value, found.path)),
            verdict=Verdict.ALTERED if is_slight and found.what != "changed" else found.verdict,
        )


def _keyword_at(path: Path) -> str | None:
    """Return the last step if it is a keyword, and not a property's name or a list's index."""
    is_name = False
    for step in path[:-1]:
        is_name = step == "properties" and not is_name
    return path[-1] if path and isinstance(path[-1], str) and not is_name else None


def _as_far_as_it_leads(value: Json, path: Path) -> Path:
    """Cut a path into the normalised schema to the part that exists in the schema as sent."""
    for depth, step in enumerate(path):
        if step not in as_object(value):
            return path[:depth]
        value = value[step]
    return path


class _Speller:
    """It writes a schema in one way: references inlined, types in lower case, no `nullable`."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._expansions = 0
        self._followed = {"#"}

    def whole(self) -> dict[str, Json]:
        """Definitions are kept as they stand if a reference to one could not be inlined."""
        plain = self.plain(self._root)
        left = {string.text for string in Node(plain).strings() if string.path[-1] == "$ref"}
        root = {} if left <= self._followed else as_object(self._root)
        return plain | {key: root[key] for key in _DEFINITIONS if key in root}

    def plain(self, schema: Json, within: tuple[str, ...] = ()) -> dict[str, Json]:
        if not isinstance(schema, dict):
            return {"not a schema": schema}
        if (target := self._target(reference := schema.get("$ref"), within)) is not None:
            self._followed.add(str(reference))
            beside = {key: value for key, value in schema.items() if key != "$ref"}
            return self.plain(target | beside, (*within, str(reference)))
        plain: dict[str, Json] = {}
        for key, value in schema.items():
            if key == "const":
                plain["enum"] = [value]
            elif key not in _NOT_ASKED_FOR:
                name = "anyOf" if key in ("oneOf", "any_of") else key
                plain[name] = self._value(name, value, within)
        for key in ("properties", "required"):
            if not plain.get(key, True):
                del plain[key]
        return _with_one_list_of_types(plain)

    def _target(self, reference: Json, within: tuple[str, ...]) -> dict[str, Json] | None:
        """Return what a reference points to. One that is already being expanded is left alone."""
        if not isinstance(reference, str) or not reference.startswith("#/") or reference in within:
            return None
        self._expansions += 1
        target = Node(self._root).at(*steps_of(unquote(reference[1:]))).value
        return target if isinstance(target, dict) and self._expansions < _MOST_EXPANSIONS else None

    def _value(self, key: str, value: Json, within: tuple[str, ...]) -> Json:
        if key == "properties" and isinstance(value, dict):
            return OrderedDict((name, self.plain(inner, within)) for name, inner in value.items())
        if key in ("anyOf", "allOf", "prefixItems") and isinstance(value, list):
            return [self.plain(inner, within) for inner in value]
        if key in ("items", "additionalProperties", "not") and isinstance(value, dict):
            return self.plain(value, within)
        if key == "required" and isinstance(value, list):
            return sorted(value, key=spell)
        # Protobuf's JSON has a 64-bit number in a string.
        is_count = key in _COUNTS and isinstance(parse_if_json(value), Number)
        return parse_if_json(value) if is_count else value


def _with_one_list_of_types(schema: dict[str, Json]) -> dict[str, Json]:
    """`nullable`, a list of types, and `anyOf` with bare types all say the same."""
    types = {str(item.value).lower() for item in Node(schema.pop("type", None)).items()}
    if schema.pop("nullable", None) is True:
        types.add("null")
    if isinstance(choices := schema.get("anyOf"), list):
        is_bare = [isinstance(c, dict) and c.keys() == {"type"} for c in choices]
        rich = [choice for choice, bare in zip(choices, is_bare, strict=True) if not bare]
        if len(rich) <= 1 and all(isinstance(choice, dict) for choice in rich):
            types |= {i.text for choice in choices for i in Node(choice.get("type")).items()}
            schema = {**(rich[0] if rich else {}), **schema}
            del schema["anyOf"]
    return schema | ({"type": types.pop() if len(types) == 1 else sorted(types)} if types else {})
