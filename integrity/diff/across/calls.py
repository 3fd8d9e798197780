"""Compare tool calls by their names and arguments, and each result with that of the same call.

Ids may be rewritten or reused, so an id only ever leads from a result to a call on its own side.
A result answers the nearest earlier call with its id, so results may come in any order.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

from ...dialects import transcript as tr
from ...dialects.dialect import Feature
from ...dialects.shape import ARGUMENTS, TOOL_CALL, TOOL_RESULT, Noun
from ...jsontext.node import Node
from ...jsontext.values import Json, as_object, objects, parse_if_json, spell
from ...verdicts import Verdict
from ..differences import Difference, Happening, changed, differences, one_sided
from .habits import Aspect, is_habit, weigh
from .sides import Counterparts, Entry, Matching, Side
from .texts import SEPARATORS

_WRAPPERS = frozenset({"output", "result", "content", "response", "error"})
_WRAPPERS_OF_SUCCESS = frozenset({"output", "result"})
"""Gemini's manual and its SDK set these against "error". Any other key says nothing."""


def compare_calls(sent: Side, received: Side, found: Matching) -> dict[Entry, Entry]:
    """Return the call that each one became."""
    a, b = sent.entries.calls, received.entries.calls
    for entry in (*a, *b):
        entry.value = {"name": _call(entry).name.value, "arguments": _arguments(_call(entry))}
    became: dict[Entry, Entry] = dict(found.match(a, b))
    shared_before, shared_after = _with_shared_ids(a), _with_shared_ids(b)
    for before, after in became.items():
        old, new = _call(before), _call(after)
        names = [(call.namespace, call.name.text) for call in (old, new)]
        if (verdict := weigh(Aspect.TOOL_NAME, *names)) is not Verdict.EQUIVALENT:
            old_name, new_name = (".".join(filter(None, name)) for name in names)
            path = old.name.path or before.path
            found.differences.append(changed(path, Noun.TOOL_NAME, old_name, new_name, verdict))
        found.differences += _compare_arguments(old, new, received.is_reply)
        has_lost_its_id = not new.id and received.has_place_for(Feature.CALL_IDS)
        if has_lost_its_id or (after in shared_after and before not in shared_before):
            found.changed(before, Noun.CALL_ID, old.id, new.id)
    return became


def _call(entry: Entry) -> tr.ToolCall:
    assert isinstance(entry.part, tr.ToolCall)
    return entry.part


def _arguments(call: tr.ToolCall) -> Json:
    if call.kind is tr.ToolKind.FREE_FORM:
        return call.arguments.text
    return {} if call.arguments.value in (None, "") else parse_if_json(call.arguments.value)


def _compare_arguments(old: tr.ToolCall, new: tr.ToolCall, is_reply: bool) -> list[Difference]:
    before, after, path = _arguments(old), _arguments(new), old.arguments.path or old.node.path
    if tr.ToolKind.FREE_FORM in (old.kind, new.kind):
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


def _with_shared_ids(calls: list[Entry]) -> set[Entry]:
    """Return the calls that share an id within one turn, whose results cannot be told apart."""
    uses = Counter((call.run, _call(call).id) for call in calls)
    return {call for call in calls if _call(call).id and uses[call.run, _call(call).id] > 1}


def compare_results(
    sent: Side, received: Side, became: Mapping[Entry, Entry], found: Matching
) -> None:
    a, b = sent.entries.results, received.entries.results
    for entry in (*a, *b):
        entry.value = _content(_result(entry))
    answers = {entry.call: entry for entry in b if entry.call}
    pairs = [
        Counterparts(entry, answers[became[entry.call]])
        for entry in a
        if entry.call and became.get(entry.call) in answers
    ]
    pairs = _without_swapped(pairs)
    found.pairs += pairs
    paired = {entry for pair in pairs for entry in pair}
    # What is left answers a call that was lost, or one that only the server remembers.
    lost, gained = ([entry for entry in side if entry not in paired] for side in (a, b))
    for before, after in found.match(lost, gained):
        pairs.append(Counterparts(before, after))
        if before.call in became:
            old, new = _result(before).call_id, _result(after).call_id
            now = "no call" if not after.call else new if new != old else "another, by its order"
            found.changed(before, Noun.CALL_ANSWERED, old, now)
    for before, after in pairs:
        _compare_result(before, after, received, found)


def _without_swapped(pairs: list[Counterparts]) -> list[Counterparts]:
    """If the differing results only changed places, drop their pairs.

    The caller then pairs them by content, so that they are reported as answering another call and
    not as rewritten.
    """
    differing = [pair for pair in pairs if pair.sent.key != pair.received.key]
    sent, received = (sorted(pair[side].key for pair in differing) for side in (0, 1))
    return [p for p in pairs if p.sent.key == p.received.key] if sent == received else pairs


def _compare_result(before: Entry, after: Entry, received: Side, found: Matching) -> None:
    old, new = _result(before), _result(after)
    forms = list(product(_forms(old), _forms(new)))
    kept = next(((a, b) for a, b in forms if _are_the_same(a, b)), None)
    a, b = kept or _closest(forms)
    is_marked = new.is_error or (old.is_error and "error" in as_object(a))
    if kept is None:
        texts = isinstance(a, str) and isinstance(b, str)
        aspect = Aspect.TEXT_BESIDE_MEDIA if _has(old, tr.Media) else Aspect.RESULT
        if texts and old.is_error and weigh(Aspect.FAILED_RESULT, a, b) is Verdict.EQUIVALENT:
            is_marked = True
        elif texts and is_habit(aspect, a, b):
            label = b.removesuffix(a) if b.endswith(a) else b.removeprefix(a)
            found.labelled(after, label.strip(), weigh(aspect, a, b))
        elif not (texts and ((_has(old, tr.Other) and a in b) or (_has(new, tr.Other) and b in a))):
            found.differences += _differences(old, new, a, b)
    if old.is_error and not is_marked:
        added = as_object(_content(new)).keys() - as_object(parse_if_json(_content(old))).keys()
        has_place = added & _WRAPPERS_OF_SUCCESS or received.has_place_for(Feature.ERROR_FLAG)
        verdict = Verdict.CORRUPTED if has_place else Verdict.ALTERED
        dropped = one_sided(Happening.DROPPED, before.path, "error flag", True, verdict)
        found.differences.append(dropped)
    elif new.is_error and not old.is_error and "error" not in as_object(b):
        found.changed(before, "error flag", False, True)
    if (called := _other_tool_called(after)) is not None and _other_tool_called(before) is None:
        found.changed(before, Noun.TOOL_NAME, called, new.name.text)
    for note in old.content:
        if isinstance(note, tr.Aside) and not received.holds(note.node.text):
            found.lost[replace(before, part=note, value=note.node.text)] = Verdict.ALTERED


def _result(entry: Entry) -> tr.ToolResult:
    assert isinstance(entry.part, tr.ToolResult)
    return entry.part


def _has(result: tr.ToolResult, kind: type) -> bool:
    return any(isinstance(part, kind) for part in result.content)


def _pieces(result: tr.ToolResult) -> list[Node]:
    return [p.node for p in result.content if isinstance(p, tr.Text | tr.Document | tr.Structured)]


def _content(result: tr.ToolResult, separator: str = "\n") -> Json:
    values = [piece.value for piece in _pieces(result)]
    if len(values) == 1:
        return values[0]
    return separator.join(value if isinstance(value, str) else spell(value) for value in values)


def _forms(result: tr.ToolResult) -> Iterator[Json]:
    """Yield all that a result could be a faithful translation of, or be translated into.

    Gemini takes only an object, so translators parse a text, or wrap it under a key.
    """
    if len(_pieces(result)) > 1:
        yield from (_content(result, separator) for separator in ("\n", *SEPARATORS))
        return
    yield (value := _content(result))
    while _has(result, tr.Structured) and isinstance(value, dict):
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


def _differences(old: tr.ToolResult, new: tr.ToolResult, a: Json, b: Json) -> list[Difference]:
    before, after = _pieces(old), _pieces(new)
    if len(before) == len(after) > 1:
        pairs = zip(before, after, strict=True)
        return [d for x, y in pairs for d in differences(x.value, y.value, TOOL_RESULT, x.path)]
    path = before[0].path if len(before) == 1 else old.node.path
    return differences(a, b, TOOL_RESULT, path)


def _other_tool_called(result: Entry) -> str | None:
    """Return the name in the result's call, if the result itself gives another."""
    if not result.call:
        return None
    called = _call(result.call).name.text
    return None if _result(result).name.text in ("", called) else called
