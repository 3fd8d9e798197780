"""Compare tool calls by their names and arguments. Their ids may be rewritten."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product

from ...dialects.dialect import Place
from ...dialects.shape import ARGUMENTS, TOOL_CALL, TOOL_RESULT, Role
from ...dialects.transcript import (
    Aside,
    Document,
    Media,
    Other,
    Structured,
    Text,
    ToolCall,
    ToolKind,
    ToolResult,
)
from ...jsontext.node import Node
from ...jsontext.values import Json, as_object, objects, parse_if_json, spell
from ...verdicts import Verdict
from ..differences import Difference, differences
from . import labels
from .names import weigh_names
from .sides import Entries, Entry, Findings, Pair, Side, id_of
from .texts import SEPARATORS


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


_WRAPPERS = frozenset({"output", "result", "content", "response", "error"})


def compare_results(
    sent: Entries, received: Entries, became: Mapping[Entry, Entry], other: Side, found: Findings
) -> None:
    for entry in (*sent.results, *received.results):
        entry.value = _content(_result(entry))
    answers = {entry.call: entry for entry in received.results if entry.call}
    pairs = [
        Pair(entry, answers[became[entry.call]])
        for entry in sent.results
        if entry.call and became.get(entry.call) in answers
    ]
    pairs = _without_swapped(pairs)
    found.pairs += pairs
    paired = {entry for pair in pairs for entry in pair}
    # What is left answers a call that was lost, or one that only the server remembers.
    lost, gained = ([e for e in side.results if e not in paired] for side in (sent, received))
    for before, after in found.match(lost, gained):
        pairs.append(Pair(before, after))
        if before.call in became:
            old, new = _result(before).call_id, _result(after).call_id
            now = "no call" if not after.call else new if new != old else "another, by its order"
            found.changed(before, "call answered", old, now)
    for before, after in pairs:
        _compare(before, after, other, found)


def _without_swapped(pairs: list[Pair]) -> list[Pair]:
    """If the differing results only changed places, drop their pairs.

    The caller then pairs them by content, so that they are reported as answering another call and
    not as rewritten.
    """
    differing = [pair for pair in pairs if pair.sent.value != pair.received.value]
    sent, received = (sorted(pair[side].key for pair in differing) for side in (0, 1))
    return [pair for pair in pairs if pair not in differing] if sent == received else pairs


def _compare(before: Entry, after: Entry, other: Side, found: Findings) -> None:
    old, new = _result(before), _result(after)
    forms = list(product(_forms(old), _forms(new)))
    kept = next(((a, b) for a, b in forms if _are_the_same(a, b)), None)
    a, b = kept or _closest(forms)
    is_marked = new.is_error or (old.is_error and "error" in as_object(a))
    if kept is None:
        texts = isinstance(a, str) and isinstance(b, str)
        naming = labels.MEDIA if _has(old, Media) else labels.EMPTY
        if texts and old.is_error and labels.label_around(a, b, labels.ERROR):
            is_marked = True
        elif texts and (label := labels.label_around(a, b, naming)) and (_has(old, Media) or not a):
            found.differences.append(
                Difference(after.path, "added", Verdict.ALTERED, Role.PROSE, "label", after=label)
            )
        elif not (texts and ((_has(old, Other) and a in b) or (_has(new, Other) and b in a))):
            found.differences += _differences(old, new, a, b)
    if old.is_error and not is_marked:
        has_place = other.has_place_for(Place.ERROR_FLAG)
        verdict = Verdict.CORRUPTED if has_place else Verdict.ALTERED
        found.differences.append(
            Difference(before.path, "dropped", verdict, Role.OPAQUE, "error flag", True)
        )
    elif new.is_error and not old.is_error and "error" not in as_object(b):
        found.changed(before, "error flag", False, True)
    if _names_another_tool(after) and not _names_another_tool(before):
        found.changed(before, "tool name", _name_called(after), new.name.text)
    for note in (part for part in old.content if isinstance(part, Aside)):
        if not other.holds(note.node.text):
            found.lost[Entry(note, before.speaker, before.run, before.position, note.node.text)] = (
                Verdict.ALTERED
            )


def _result(entry: Entry) -> ToolResult:
    assert isinstance(entry.part, ToolResult)
    return entry.part


def _has(result: ToolResult, kind: type) -> bool:
    return any(isinstance(part, kind) for part in result.content)


def _pieces(result: ToolResult) -> list[Node]:
    return [p.node for p in result.content if isinstance(p, Text | Document | Structured)]


def _content(result: ToolResult, separator: str = "\n") -> Json:
    values = [piece.value for piece in _pieces(result)]
    if len(values) == 1:
        return values[0]
    return separator.join(value if isinstance(value, str) else spell(value) for value in values)


def _forms(result: ToolResult) -> Iterator[Json]:
    """Yield all that a result could be a faithful translation of, or be translated into.

    Gemini takes only an object, so translators parse a text, or wrap it under a key.
    """
    if len(_pieces(result)) > 1:
        yield from (_content(result, separator) for separator in ("\n", *SEPARATORS))
        return
    yield (value := _content(result))
    while _has(result, Structured) and isinstance(value, dict):
        keys = value.keys() - {"name"}
        if len(keys) != 1 or not keys <= _WRAPPERS:
            return
        yield (value := value[keys.pop()])
        blocks = objects(value) if isinstance(value, list) else []
        if blocks and len(blocks) == len(value) and all(map(_is_a_text_block, blocks)):
            yield "\n".join(block["text"] for block in blocks)


def _is_a_text_block(block: dict[str, Json]) -> bool:
    return block.keys() == {"type", "text"} and isinstance(block["text"], str)


def _are_the_same(a: Json, b: Json) -> bool:
    """Two texts must be equal to the letter, even if they hold JSON."""
    if isinstance(a, str) == isinstance(b, str):
        return bool(a == b)
    text, value = (a, b) if isinstance(a, str) else (b, a)
    return bool(parse_if_json(text) == value) or (text == "" and value in ({}, None))


def _closest(forms: list[tuple[Json, Json]]) -> tuple[Json, Json]:
    """Return the forms in which a change is easiest to read."""
    texts = [(a, b) for a, b in forms if isinstance(a, str) and isinstance(b, str)]
    parsed = [(parse_if_json(a), parse_if_json(b)) for a, b in reversed(forms)]
    alike = [(a, b) for a, b in parsed if isinstance(a, dict | list) and type(a) is type(b)]
    return (texts or alike or forms)[0]


def _differences(old: ToolResult, new: ToolResult, a: Json, b: Json) -> list[Difference]:
    before, after = _pieces(old), _pieces(new)
    if len(before) == len(after) > 1:
        pairs = zip(before, after, strict=True)
        return [d for x, y in pairs for d in differences(x.value, y.value, TOOL_RESULT, x.path)]
    path = before[0].path if len(before) == 1 else old.node.path
    return differences(a, b, TOOL_RESULT, path)


def _names_another_tool(result: Entry) -> bool:
    return bool(result.call) and _result(result).name.text not in ("", _name_called(result))


def _name_called(result: Entry) -> str:
    call = result.call and result.call.part
    return call.name.text if isinstance(call, ToolCall) else ""
