"""Compare tool calls by their names and arguments. Their ids may be rewritten."""

from collections import Counter

from ...dialects.dialect import Place
from ...dialects.shape import ARGUMENTS, TOOL_CALL, Role
from ...dialects.transcript import ToolCall, ToolKind
from ...jsontext.values import Json, parse_if_json
from ...verdicts import Verdict
from ..differences import Difference, differences
from .entries import Entries, Entry, id_of
from .matching import Findings
from .names import weigh_names
from .side import Side


def compare_calls(
    sent: Entries, received: Entries, other: Side, found: Findings
) -> dict[Entry, Entry]:
    """Return the call that each one became."""
    for entry in (*sent.calls, *received.calls):
        entry.value = {"name": _call(entry).name.value, "arguments": _arguments(_call(entry))}
    became: dict[Entry, Entry] = dict(found.match(sent.calls, received.calls))
    shared_before, shared_after = _with_shared_ids(sent), _with_shared_ids(received)
    for before, after in became.items():
        old, new = _call(before), _call(after)
        names = [(call.namespace, call.name.text) for call in (old, new)]
        if (verdict := weigh_names(*names)) is not Verdict.EQUIVALENT:
            old_name, new_name = (".".join(filter(None, name)) for name in names)
            path = old.name.path or before.path
            found.differences.append(
                Difference(path, "changed", verdict, Role.OPAQUE, "tool name", old_name, new_name)
            )
        found.differences += _compare_arguments(old, new, other.is_reply)
        has_lost_its_id = not new.id and other.has_place_for(Place.CALL_IDS)
        if has_lost_its_id or (after in shared_after and before not in shared_before):
            found.changed(before, "call id", old.id, new.id)
    return became


def _call(entry: Entry) -> ToolCall:
    assert isinstance(entry.part, ToolCall)
    return entry.part


def _arguments(call: ToolCall) -> Json:
    if call.kind is ToolKind.FREE_FORM:
        return call.arguments.text
    return {} if call.arguments.value in (None, "") else parse_if_json(call.arguments.value)


def _compare_arguments(old: ToolCall, new: ToolCall, is_reply: bool) -> list[Difference]:
    before, after, path = _arguments(old), _arguments(new), old.arguments.path or old.node.path
    if ToolKind.FREE_FORM in (old.kind, new.kind):
        return differences(_only_text(before), _only_text(after), TOOL_CALL, path)
    if is_reply and new.arguments.value == "" != old.arguments.value:
        after = ""  # The client parses it, and an empty string is not JSON.
    # A string that holds the arguments' JSON is not those arguments, so none is parsed again.
    shape = ARGUMENTS if type(before) is type(after) else TOOL_CALL
    return differences(before, after, shape, path)


def _only_text(arguments: Json) -> Json:
    """An API with no free-form tools gets the text as a function's one argument."""
    is_wrapped = isinstance(arguments, dict) and len(arguments) == 1
    return next(iter(arguments.values())) if is_wrapped else arguments


def _with_shared_ids(entries: Entries) -> set[Entry]:
    """Return the calls that share an id within one turn, whose results cannot be told apart."""
    uses = Counter((call.run, id_of(call)) for call in entries.calls)
    return {call for call in entries.calls if id_of(call) and uses[call.run, id_of(call)] > 1}
