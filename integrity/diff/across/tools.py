"""Compare the tools that the model is offered, and the schema that its answer must fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...dialects.dialect import Place
from ...dialects.shape import OPAQUE, Role
from ...dialects.transcript import Tool, ToolKind
from ...jsontext.values import Json
from ...verdicts import Verdict
from ..differences import Difference, Happening, differences
from .joins import SEPARATORS
from .names import weigh_names
from .schemas import schema_differences
from .side import Side

_MOST_RENAMED = 200
"""If more tools than this are unpaired, none is looked for under a changed name."""

_Tools = dict[tuple[str, str, int], Tool]
"""A tool's key is its namespace, its name, and how many later tools have both of those too."""


def tool_differences(sent: Side, received: Side) -> Iterator[Difference]:
    offered, unmatched = _by_name(sent.transcript.tools), _by_name(received.transcript.tools)
    pairs = [(tool, unmatched.pop(name, None)) for name, tool in offered.items()]
    for tool, namesake in pairs:
        if counterpart := namesake or _take_renamed(tool, unmatched):
            yield from _compare(tool, counterpart)
        elif not received.transcript.stored_context:  # A cache holds the tools too.
            has_place = tool.kind is ToolKind.FUNCTION or (
                tool.kind is ToolKind.FREE_FORM and received.has_place_for(Place.FREE_FORM_TOOLS)
            )
            yield _whole(tool, "dropped", has_place, "tool", tool.name)
    has_built_in = any(tool.kind is ToolKind.BUILT_IN for tool in offered.values())
    for tool in unmatched.values():
        if tool is _format_as_a_tool(sent, received):
            continue
        is_own = tool.kind is not ToolKind.BUILT_IN and not has_built_in
        yield _whole(
            tool, "added", is_own and not sent.transcript.stored_context, "tool", tool.name
        )


def answer_format_differences(sent: Side, received: Side) -> Iterator[Difference]:
    before, after = sent.transcript.answer_format, received.transcript.answer_format
    if before and (tool := _format_as_a_tool(sent, received)):
        yield _setting(before, "output schema", "a schema", f"the tool {tool.name}")
    elif before and after:
        yield from schema_differences(
            before.schema, after.schema, after.keywords, before.schema.path
        )
        if before.description.text and not received.holds(before.description.text):
            yield _setting(before, "description", before.description.text, after.description.value)
        # An API with no such flag always holds the answer to the schema.
        if before.strict.value and after.strict.value is False:
            yield _setting(before, "strict", True, False)
    elif before:
        yield _whole(before, "dropped", True, "output schema", before.schema.value)
    elif after:
        yield _whole(after, "added", True, "output schema", after.schema.value)


def _format_as_a_tool(sent: Side, received: Side) -> Tool | None:
    """A model that takes no output schema is given it as a new tool, which it must call."""
    wanted, own = sent.transcript.answer_format, {tool.name for tool in sent.transcript.tools}
    if wanted is None or received.transcript.answer_format:
        return None
    for tool in (tool for tool in received.transcript.tools if tool.name not in own):
        changes = schema_differences(wanted.schema, tool.schema, tool.keywords, ())
        if all(change.verdict is not Verdict.CORRUPTED for change in changes):
            return tool
    return None


def _name(tool: Tool) -> tuple[str, str]:
    return tool.namespace.name if tool.namespace else "", tool.name


def _by_name(tools: Sequence[Tool]) -> _Tools:
    """An exact copy of the last tool of a name says nothing new, so it is left out."""
    keyed, namesakes = _Tools(), defaultdict[tuple[str, str], list[Json]](list)
    for tool in reversed(tools):
        later = namesakes[_name(tool)]
        if tool.node.value not in later[:1]:
            keyed[*_name(tool), len(later)] = tool
            later.append(tool.node.value)
    return dict(reversed(keyed.items()))


def _take_renamed(tool: Tool, unmatched: _Tools) -> Tool | None:
    names = unmatched if len(unmatched) <= _MOST_RENAMED else ()
    weights = {name: weigh_names(_name(tool), name[:2]) for name in names}
    fitting = [name for name, verdict in weights.items() if verdict is not Verdict.CORRUPTED]
    closest = min(
        fitting,
        key=lambda name: (
            weights[name].severity,
            unmatched[name].schema.value != tool.schema.value,
        ),
        default=None,
    )
    return unmatched.pop(closest) if closest else None


def _compare(before: Tool, after: Tool) -> Iterator[Difference]:
    if weigh_names(_name(before), _name(after)) is not Verdict.EQUIVALENT:
        yield _setting(before, "tool name", ".".join(filter(None, _name(before))), after.name)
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
        path = before.schema.path or before.node.path
        yield from schema_differences(before.schema, after.schema, after.keywords, path)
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
    return Difference(tool.node.path, "changed", Verdict.ALTERED, Role.SETTING, noun, before, after)


def _whole(tool: Tool, what: Happening, has_place: bool, noun: str, shown: Json) -> Difference:
    verdict = Verdict.CORRUPTED if has_place else Verdict.ALTERED
    before, after = (None, shown) if what == "added" else (shown, None)
    return Difference(tool.node.path, what, verdict, Role.OPAQUE, noun, before, after)
