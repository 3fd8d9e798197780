"""Compare the tools that the model is offered, and the schema that its answer must fit.

Schemas are compared by what they ask for, since APIs spell one schema in several ways.
It is only `altered` to lose `strict`, `title`, `additionalProperties` or a keyword that the other
API lacks, or to change a provider's built-in tool. Any other loss is `corrupted`.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from ...dialects.dialect import Feature
from ...dialects.shape import OPAQUE, SCHEMA, Noun, Role
from ...dialects.transcript import Tool, ToolKind
from ...jsontext.node import Node, Path, steps_of
from ...jsontext.values import Json, Number, as_object, parse_if_json, spell
from ...verdicts import Verdict
from ..differences import Difference, Happening, changed, differences, one_sided
from .habits import Aspect, ToolName, weigh
from .sides import Side
from .texts import SEPARATORS

_MOST_RENAMED = 200
"""If more tools than this are unpaired, none is looked for under a changed name."""

_Tools = dict[tuple[str, str, int], Tool]
"""A tool's key is its namespace, its name, and how many later tools have both of those too."""

_DEFINITIONS = ("$defs", "definitions")
_NOT_ASKED_FOR = frozenset(
    {"$schema", "$id", "$comment", *_DEFINITIONS, "propertyOrdering", "property_ordering"}
)
_SLIGHT = frozenset({"additionalProperties", "title"})
"""A model that keeps to the listed properties answers the same without these."""

_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_MOST_EXPANSIONS = 2_000
_DEEPEST_EXPANSION = 100
"""References can nest a schema more deeply than any body that is parsed."""


def tool_differences(sent: Side, received: Side) -> Iterator[Difference]:
    offered, unmatched = _by_name(sent.transcript.tools), _by_name(received.transcript.tools)
    pairs = [(tool, unmatched.pop(name, None)) for name, tool in offered.items()]
    for tool, namesake in pairs:
        if counterpart := namesake or _take_renamed(tool, unmatched):
            yield from _compare(tool, counterpart)
        elif not received.transcript.stored_context:  # A cache holds the tools too.
            has_place = tool.kind is ToolKind.FUNCTION or (
                tool.kind is ToolKind.FREE_FORM and received.has_place_for(Feature.FREE_FORM_TOOLS)
            )
            yield _whole(tool, Happening.DROPPED, has_place, "tool", tool.name)
    has_built_in = any(tool.kind is ToolKind.BUILT_IN for tool in offered.values())
    as_a_tool = _format_as_a_tool(sent, received)
    for tool in (tool for tool in unmatched.values() if tool is not as_a_tool):
        is_own = tool.kind is not ToolKind.BUILT_IN and not has_built_in
        is_new = is_own and not sent.transcript.stored_context
        yield _whole(tool, Happening.ADDED, is_new, "tool", tool.name)


def answer_format_differences(sent: Side, received: Side) -> Iterator[Difference]:
    before, after = sent.transcript.answer_format, received.transcript.answer_format
    if before and (tool := _format_as_a_tool(sent, received)):
        yield _setting(before, "output schema", "a schema", f"the tool {tool.name}")
    elif before and after:
        yield from _schema_differences(before, after)
        if before.description.text and not received.holds(before.description.text):
            yield _setting(before, "description", before.description.text, after.description.value)
        # An API with no such flag always holds the answer to the schema.
        if before.strict.value and after.strict.value is False:
            yield _setting(before, "strict", True, False)
    elif before:
        yield _whole(before, Happening.DROPPED, True, "output schema", before.schema.value)
    elif after:
        yield _whole(after, Happening.ADDED, True, "output schema", after.schema.value)


def _format_as_a_tool(sent: Side, received: Side) -> Tool | None:
    """A model that takes no output schema is given it as a new tool, which it must call."""
    wanted, own = sent.transcript.answer_format, {tool.name for tool in sent.transcript.tools}
    if wanted is None or received.transcript.answer_format:
        return None
    for tool in (tool for tool in received.transcript.tools if tool.name not in own):
        changes = _schema_differences(wanted, tool)
        if all(change.verdict is not Verdict.CORRUPTED for change in changes):
            return tool
    return None


def _name(tool: Tool) -> ToolName:
    return tool.namespace.name if tool.namespace else "", tool.name


def _by_name(tools: Sequence[Tool]) -> _Tools:
    """An exact copy of the last tool of a name says nothing new, so it is left out."""
    keyed, namesakes = _Tools(), defaultdict[ToolName, list[Json]](list)
    for tool in reversed(tools):
        later = namesakes[_name(tool)]
        if tool.node.value not in later[:1]:
            keyed[*_name(tool), len(later)] = tool
            later.append(tool.node.value)
    return dict(reversed(keyed.items()))


def _take_renamed(tool: Tool, unmatched: _Tools) -> Tool | None:
    names = unmatched if len(unmatched) <= _MOST_RENAMED else ()
    weights = {name: weigh(Aspect.TOOL_NAME, _name(tool), name[:2]) for name in names}
    fitting = [name for name, verdict in weights.items() if verdict is not Verdict.CORRUPTED]
    # Of names that fit equally well, one with the same schema is taken.
    fitting.sort(key=lambda name: unmatched[name].schema.value != tool.schema.value)
    return unmatched.pop(min(fitting, key=lambda name: weights[name].severity)) if fitting else None


def _compare(before: Tool, after: Tool) -> Iterator[Difference]:
    if weigh(Aspect.TOOL_NAME, _name(before), _name(after)) is not Verdict.EQUIVALENT:
        yield _setting(before, Noun.TOOL_NAME, ".".join(filter(None, _name(before))), after.name)
    if ToolKind.BUILT_IN in (before.kind, after.kind):
        if before.node.value != after.node.value:
            yield _setting(before, "built-in tool", before.node.value, after.node.value)
    elif before.kind is not after.kind:
        # The grammar of a free-form tool can only be added to a function's description.
        yield _setting(before, "kind of tool", _kind(before), _kind(after))
        if before.description.text not in after.description.text:
            yield from _description_differences(before, after)
    else:
        yield from _description_differences(before, after)
        yield from _schema_differences(before, after)
        if bool(before.strict.value) != bool(after.strict.value):
            yield _setting(before, "strict", before.strict.value, after.strict.value)


def _description_differences(before: Tool, after: Tool) -> Iterator[Difference]:
    """An API with no namespaces may get a namespace's description in front of each tool's."""
    old, new = before.description.text, after.description.text
    heading = before.namespace.description.text if before.namespace else ""
    if heading and new in (f"{heading}{separator}{old}" for separator in SEPARATORS):
        return
    if heading:
        yield _setting(before, "namespace", heading, None)
    yield from differences(old, new, OPAQUE, before.description.path or before.node.path)


def _kind(tool: Tool) -> str:
    return tool.kind.name.lower().replace("_", "-")


def _setting(tool: Tool, noun: str, before: Json, after: Json) -> Difference:
    return changed(tool.node.path, noun, before, after, Verdict.ALTERED, Role.SETTING)


def _whole(tool: Tool, what: Happening, has_place: bool, noun: str, shown: Json) -> Difference:
    verdict = Verdict.CORRUPTED if has_place else Verdict.ALTERED
    return one_sided(what, tool.node.path, noun, shown, verdict)


def _schema_differences(old: Tool, new: Tool) -> Iterator[Difference]:
    sent, received, keywords = old.schema, new.schema, new.keywords
    if sent.value == received.value:
        return
    # A function with no schema takes an empty object.
    schemas = (side.value or {"type": "object"} for side in (sent, received))
    before, after = (_Speller(schema).whole() for schema in schemas)
    for found in differences(before, after, SCHEMA):
        keyword = _keyword_at(found.path)
        has_no_place = keywords is not None and keyword is not None and keyword not in keywords
        is_slight = (keyword in _SLIGHT or has_no_place) and found.what is not Happening.CHANGED
        yield found._replace(
            path=(*(sent.path or old.node.path), *_as_far_as_it_leads(sent.value, found.path)),
            verdict=Verdict.ALTERED if is_slight else found.verdict,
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
    """Write a schema in one way: references inlined, types in lower case, no `nullable`."""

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
        """`within` has the keywords and the references that led here."""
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
                plain[name] = self._value(name, value, (*within, name))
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
        has_room = self._expansions < _MOST_EXPANSIONS and len(within) < _DEEPEST_EXPANSION
        return target if isinstance(target, dict) and has_room else None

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
