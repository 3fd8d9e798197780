import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.endpoint import read_payload
from hopdiff.integrity.dialects.framing import UNNAMED, Event, JsonArray
from hopdiff.integrity.dialects.registry import DIALECTS, ENDPOINTS_OF_FORMS, FORMS
from hopdiff.integrity.dialects.streams import Closing
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.holding import Gate, call_digest
from hopdiff.integrity.jsontext.values import as_text

CALLS = (
    ScriptedCall("shell", {"command": 'echo "}" \\', "seconds": 5}),
    ScriptedCall("read", {"path": "é.py"}),
)
REPLY = ScriptedReply("I will look at that now.", CALLS)


def read(form, body):
    transcript = ENDPOINTS_OF_FORMS[form].read(body, "response")
    return transcript.text, [call_digest(call) for turn in transcript.turns for call in turn.calls]


DIGESTS = read(DIALECTS["openai-chat"], REPLY.body("openai-chat"))[1]
STREAMS = [
    pytest.param(form, framing, id=f"{form.name}-{form.provider.name}-{framing.__name__}")
    for form in FORMS
    for framing in form.framings
    if read(form, REPLY.body(form))[1]
]


def written(form, framing):
    events = (Event(name or UNNAMED, as_text(data)) for name, data in form.writer.events(REPLY))
    body = b"".join(map(framing.frame, events))
    return b"[%b]" % body[1:] if framing is JsonArray else body


def gate_for(form, framing):
    return Gate(form, next(iter(framing.content_types), "application/json"))


def sse(*payloads):
    return b"".join(b"data: %b\n\n" % json.dumps(payload).encode() for payload in payloads)


def chat(finish=None, choice=0, **delta):
    return sse({"choices": [{"index": choice, "delta": delta, "finish_reason": finish}]})


def piece(index, arguments, **function):
    return chat(tool_calls=[{"index": index, "function": {"arguments": arguments, **function}}])


def gemini(part, **candidate):
    return sse({"candidates": [{"content": {"parts": [part]}, **candidate}]})


@pytest.mark.parametrize("size", [1, 7, 100_000])
@pytest.mark.parametrize(("form", "framing"), STREAMS)
def test_the_same_bytes_and_digests_come_out_however_it_is_cut(form, framing, size):
    body, gate, delivered, digests = written(form, framing), gate_for(form, framing), b"", []
    for start in range(0, len(body), size):
        delivered += gate.feed(body[start : start + size])
        digests += gate.calls
        delivered += gate.release()
    assert (digests, bool(gate.ending)) == (DIGESTS, True)
    assert not read_payload(delivered, form).ended
    assert delivered + gate.close() == body


@pytest.mark.parametrize(("form", "framing"), STREAMS)
def test_only_text_goes_out_unreleased_and_an_error_can_follow_it(form, framing):
    gate = gate_for(form, framing)
    delivered = gate.feed(written(form, framing))
    assert read(form, delivered) == (REPLY.text, [])
    delivered += gate.keep_alive + gate.error(form.writer.error(400, "code", "It was stopped."))
    assert "It was stopped." in str(read_payload(delivered, form).value["error"])


@pytest.mark.parametrize(("form", "framing"), STREAMS)
def test_a_keep_alive_changes_nothing_wherever_the_gate_stops(form, framing):
    body, gate, delivered = written(form, framing), gate_for(form, framing), b""
    for start in range(0, len(body), 5):
        delivered += gate.feed(body[start : start + 5])
        delivered += (gate.keep_alive if gate.bytes_held else b"") + gate.release()
    delivered += gate.close()
    before, after = read_payload(body, form), read_payload(delivered, form)
    assert len(delivered) > len(body)
    assert (after.value, after.flaws, after.unknown_events) == (before.value, before.flaws, [])


def digest_of(arguments, name="f"):
    gate = Gate(DIALECTS["openai-chat"])
    gate.feed(piece(0, arguments, name=name) + chat("tool_calls"))
    (digest,) = gate.calls
    return digest


def test_a_digest_is_of_the_name_and_the_value():
    assert digest_of('{"a": 1.0, "b": "\\u00e9"}') == digest_of('{"b":"é","a":1}')
    assert digest_of("") == digest_of("{}") != digest_of("{}", "g")
    values = ["1", '"1"', "true", "1" * 40, "1" * 39 + "2", '"\\ud800"', "NaN"]
    assert len({digest_of(f'{{"a":{value}}}') for value in values}) == len(values)


def test_calls_that_interleave_are_released_together_at_their_last_brace():
    gate = Gate(DIALECTS["openai-chat"])
    opening = piece(0, '{"a":"}', name="f") + piece(1, '{"b":{}', name="f") + piece(0, '"}')
    assert (gate.feed(opening), gate.calls) == (b"", [])
    gate.feed(piece(1, "}"))
    assert gate.calls == [digest_of('{"a":"}"}'), digest_of('{"b":{}}')]
    assert gate.release() == opening + piece(1, "}")
    assert gate.feed(chat(content="More.")) == chat(content="More.")


def test_more_of_a_released_call_is_held_again():
    gate = Gate(DIALECTS["openai-chat"])
    gate.feed(piece(0, "{}", name="f"))
    gate.release()
    assert gate.feed(piece(0, '{"a":1}')) == b""
    assert gate.calls not in ([], [digest_of("{}")])


def test_a_call_that_comes_twice_waits_for_the_end():
    gate = Gate(DIALECTS["openai-chat"])
    gate.feed(piece(0, "{}", name="f"))
    gate.release()
    assert (gate.feed(piece(1, "{}", name="f")), gate.can_release) == (b"", False)


def test_a_snapshot_that_differs_from_its_deltas_waits_for_the_end():
    gate = Gate(DIALECTS["openai-responses"])
    for event in ScriptedReply("", CALLS[1:]).events("openai-responses"):
        is_the_snapshot = b"output_item.done" in event
        gate.feed(event.replace(b".py", b".sh") if is_the_snapshot else event)
    assert b".sh" in gate.close()
    assert not gate.can_release


def test_a_call_that_vertex_streams_ends_at_its_empty_piece():
    gate, value = Gate(DIALECTS["gemini"]), {"jsonPath": "$.a", "stringValue": "b"}
    gate.feed(gemini({"functionCall": {"name": "f", "willContinue": True}}))
    gate.feed(gemini({"functionCall": {"partialArgs": [value], "willContinue": True}}))
    assert not gate.calls
    gate.feed(gemini({"functionCall": {}}))
    assert gate.calls == [digest_of('{"a":"b"}')]


def test_one_choice_that_ends_does_not_hold_up_another():
    gate, both = Gate(DIALECTS["openai-chat"]), chat("stop") + chat(choice=1, content="On.")
    assert gate.feed(both) == both


def test_a_finish_reason_that_text_has_followed_is_no_sign_of_the_end():
    gate, said = Gate(DIALECTS["gemini"]), gemini({"text": "On."}, finishReason="STOP")
    assert (gate.feed(said), gate.ending) == (b"", Closing.LAST_FINISH)
    assert (gate.feed(said), gate.ending) == (said, None)
