"""Find where a payload has the form of another API, which its own API's servers or clients refuse.

The readers are lenient, so that a payload means what its writer meant. These checks keep that
leniency from hiding a translation that was left half done. Each API's `form.py` picks its own.
"""

from collections.abc import Callable, Collection, Iterator

from ..jsontext.node import Node
from ..jsontext.values import parse_if_json
from ..verdicts import Verdict
from .assembly import Flaw
from .transcript import StopReason, ToolCall, ToolKind, ToolResult, Transcript, Turn

_CAPITAL_TYPES = ("OBJECT", "ARRAY", "STRING", "NUMBER", "INTEGER", "BOOLEAN")


def foreign_roles(body: Node, transcript: Transcript, own: Collection[str]) -> Iterator[Flaw]:
    for turn in transcript.turns:
        if (role := body.at(*turn.path, "role")).text and role.text not in own:
            yield Flaw(role.path, "a role is not one of this API's")


def foreign_endings(body: Node, transcript: Transcript, own: Collection[str]) -> Iterator[Flaw]:
    """An unknown stop reason matters because clients treat it as a normal ending."""
    for path, reason in transcript.stop_reasons.items():
        if reason is not StopReason.OTHER and body.at(*path).text not in own:
            verdict = Verdict.ALTERED if reason is StopReason.FINISHED else Verdict.CORRUPTED
            yield Flaw(path, "the ending is not in this API's words", verdict)


def misplaced_arguments(transcript: Transcript, in_a_string: bool) -> Iterator[Flaw]:
    for _, call in transcript.parts():
        if isinstance(call, ToolCall) and call.kind is ToolKind.FUNCTION:
            is_an_object = isinstance(parse_if_json(call.arguments.value), dict)
            if is_an_object and isinstance(call.arguments.value, str) != in_a_string:
                wanted = "JSON in a string" if in_a_string else "an object"
                yield Flaw(call.arguments.path, f"a call's arguments are not {wanted}")


def misplaced_images(transcript: Transcript, in_a_url: bool) -> Iterator[Flaw]:
    for part in transcript.media():
        is_a_url = part.source.startswith("data:")
        if is_a_url and not in_a_url:
            yield Flaw(part.node.path, "a data URL stands where bare base64 belongs")
        elif in_a_url and not is_a_url and part.node.field("image_url").exists and part.content:
            yield Flaw(part.node.path, "bare base64 stands where a URL belongs")


def capital_types(transcript: Transcript) -> Iterator[Flaw]:
    for tool in filter(None, [*transcript.tools, transcript.answer_format]):
        for string in tool.schema.strings():
            if string.text in _CAPITAL_TYPES and string.path[-1] == "type":
                yield Flaw(string.path, "a type is in capitals, which JSON Schema does not take")


def results_kept_waiting(
    transcript: Transcript, interrupts: Callable[[Turn, Turn], bool]
) -> Iterator[Flaw]:
    """Find each tool result that comes too late after its call.

    `interrupts` is given the call's turn and the turn of a part that comes before the result, and
    says whether the API forbids a part there.
    """
    waiting: dict[str, Turn] = {}
    interrupted: set[str] = set()
    for turn in transcript.turns:
        for part in turn.parts:
            if isinstance(part, ToolResult):
                waiting.pop(part.call_id, None)
                if part.call_id in interrupted:
                    yield Flaw(part.node.path, "something stands between a call and its result")
                continue
            interrupted |= {key for key, calling in waiting.items() if interrupts(calling, turn)}
            waiting = {key: calling for key, calling in waiting.items() if key not in interrupted}
            if isinstance(part, ToolCall):
                waiting[part.id] = turn
                interrupted.discard(part.id)


def misshapen(node: Node, name: str) -> Flaw:
    return Flaw(node.path, f"{name} has another API's shape")
