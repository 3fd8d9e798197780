"""Whole streams, in the forms in which real servers send each kind of item."""

import json

import pytest

from hopdiff.integrity import compare
from hopdiff.integrity.dialects.endpoint import read_payload
from hopdiff.integrity.dialects.openai_responses import DIALECT
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.restoring.restorer import Restorer
from support.stand_ins import KIND, given, tokens_of
from support.wire import sse

API = "openai-responses"


def event(name, **fields):
    return {"type": f"response.{name}", "output_index": 0, **fields}


def reply(*output):
    return {"id": "resp_1", "status": "completed", "output": list(output)}


def stream_of(opening, between, item, last=None):
    events = [
        {"type": "response.created", "response": reply() | {"status": "in_progress"}},
        event("output_item.added", item=item | opening),
        *between,
        event("output_item.done", item=item),
        {"type": "response.completed", "response": reply(last or item)},
    ]
    return [one | {"sequence_number": number} for number, one in enumerate(events)]


def written(topic, key, text, **place):
    deltas = [event(f"{topic}.delta", delta=piece, **place) for piece in (text[:7], text[7:])]
    return [*deltas, event(f"{topic}.done", **{key: text}, **place)]


def shell(text):
    item = {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls", text]}}
    commands = [
        *written("shell_call_command", "command", "ls", command_index=0),
        event("shell_call_command.added", command="", command_index=1),
        *written("shell_call_command", "command", text, command_index=1),
    ]
    return stream_of({"action": {"commands": []}}, commands, item)


def patch(text):
    item = {"type": "apply_patch_call", "operation": {"path": text, "diff": text}}
    opening = {"operation": {"path": text, "diff": ""}}
    return stream_of(opening, written("apply_patch_call_operation_diff", "diff", text), item)


def mcp(text):
    item = {"type": "mcp_call", "name": "find", "arguments": text}
    between = [*written("mcp_call_arguments", "arguments", text), event("mcp_call.completed")]
    return stream_of({"arguments": ""}, between, item)


def approval(text):
    return stream_of({}, [], {"type": "mcp_approval_request", "name": "find", "arguments": text})


def speech(text):
    return stream_of({}, written("audio.transcript", "text", text)[:2], {"type": "message"})


def printed(text):
    output = [{"stdout": text, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    between = [
        event("shell_call_output_content.delta", delta={"stdout": text}, command_index=0),
        event("shell_call_output_content.done", output=output, command_index=0),
    ]
    return stream_of({"output": []}, between, {"type": "shell_call_output", "output": output})


def cited(text, content_index=0):
    note, at = {"type": "url_citation", "title": text}, {"content_index": content_index}
    part = {"type": "output_text", "text": text, "annotations": [note]}
    between = [
        event("content_part.added", part=part | {"text": "", "annotations": []}, **at),
        *written("output_text", "text", text, **at),
        event("output_text.annotation.added", annotation=note, annotation_index=0, **at),
        event("content_part.done", part=part, **at),
    ]
    return stream_of({"content": []}, between, {"type": "message", "id": "m", "content": [part]})


def drawn(text):
    preview = event("image_generation_call.partial_image", partial_image_b64=text)
    return stream_of({"result": None}, [preview], {"type": "image_generation_call", "result": "AA"})


def encrypted(done, last):
    item = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": done}
    return stream_of(
        {"encrypted_content": "gAAAfirst"}, [], item, item | {"encrypted_content": last}
    )


def verdict(sent, received):
    bodies = [sse(*one) if isinstance(one, list) else json.dumps(one) for one in (sent, received)]
    return compare(*bodies, api=API, received_api=API, direction="response").verdict


def with_change(events, at, old, new):
    return [
        *events[:at],
        json.loads(json.dumps(events[at]).replace(old, new, 1)),
        *events[at + 1 :],
    ]


@pytest.mark.parametrize("make", [shell, patch, mcp, approval, printed, cited, drawn])
def test_a_stream_adds_up_to_its_closing_reply(make):
    events = make("echo the harbour")
    assembly = read_payload(sse(*events), DIALECT)
    assert (assembly.flaws, assembly.contradictions, assembly.unknown_events) == (set(), {}, [])
    assert verdict(events, events[-1]["response"]) == "equivalent"


@pytest.mark.parametrize("make", [shell, patch, mcp, approval, speech, printed, cited, drawn])
def test_a_word_that_is_changed_in_any_one_event_is_corrupted(make):
    events = make("echo the harbour")
    places = [at for at, one in enumerate(events) if "harbour" in json.dumps(one)]
    found = {verdict(events, with_change(events, at, "harbour", "garden")) for at in places}
    assert found == {"corrupted"}


def test_a_servers_own_contradiction_hides_no_change():
    events = [one for one in cited("echo the harbour") if one.get("delta") != "echo th"]
    assert verdict(events, events[-1]["response"]) == "equivalent"
    for at in (-1, -2, -3):
        assert verdict(events, with_change(events, at, "harbour", "gardens")) == "corrupted"


@pytest.mark.parametrize(("make", "lost"), [(drawn, "partial_image"), (cited, "annotation.added")])
def test_losing_what_a_client_shows_on_the_way_is_altered(make, lost):
    events = make("Hello there.")
    assert verdict(events, [one for one in events if not one["type"].endswith(lost)]) == "altered"


def test_a_false_failure_of_a_hosted_tool_is_corrupted():
    called = mcp("{}")
    assert verdict(called, with_change(called, -3, "completed", "failed")) == "corrupted"


@pytest.mark.parametrize("name", ["response.hologram.delta", "response.output_text.undone", "news"])
def test_an_unknown_event_must_arrive_as_it_was(name):
    events = cited("Hello.")
    sent = [*events[:-1], {"type": name, "delta": "harbour", "sequence_number": 8}, events[-1]]
    assert verdict(sent, with_change(sent, -2, "8", "9")) == "equivalent"
    assert verdict(sent, with_change(sent, -2, "harbour", "garden")) == "unverified"
    assert verdict(sent, events) == "unverified"


DONE, LAST = "gAAAabcdefghijkl", "gAAAmnopqrstuvwx"


@pytest.mark.parametrize("form", [DONE, LAST])
def test_either_encryption_of_the_thinking_may_be_handed_on(form):
    sent, one_form = encrypted(DONE, LAST), encrypted(form, form)
    assert verdict(sent, one_form) == verdict(sent, one_form[-1]["response"]) == "equivalent"
    assert verdict(sent[-1]["response"], sent) == "equivalent"


@pytest.mark.parametrize("damaged", [DONE[:-1], DONE[:-1] + "z", LAST[:-1] + "z", "gAAAfirst"])
def test_a_damaged_signature_is_seen_in_each_place(damaged):
    sent = encrypted(DONE, LAST)
    whole = encrypted(damaged, damaged)[-1]["response"]
    for received in (encrypted(damaged, LAST), encrypted(DONE, damaged), whole):
        assert verdict(sent, received) == "corrupted"


@pytest.mark.parametrize(("at", "old"), [(1, '"m"'), (-2, '"m"'), (0, '"resp_1"')])
def test_an_id_that_changes_within_a_stream_is_corrupted(at, old):
    events = cited("Hello.")
    assert verdict(events, with_change(events, at, old, '"other"')) == "corrupted"
    renamed = json.loads(json.dumps(events).replace('"resp_1"', '"resp_2"'))
    assert verdict(events, renamed) == "equivalent"


def test_parts_that_are_numbered_through_the_reply_are_read_once():
    body = sse(*cited("Hello there.", content_index=1))
    assert MAIN_ENDPOINTS[API].read(body, "response").text == "Hello there."
    assert not read_payload(body, DIALECT).contradictions


@pytest.mark.parametrize("starting_after", range(9))
def test_a_resumed_stream_is_read_whole(starting_after):
    events = [one | {"output_index": 1} for one in cited("Hello there.")]
    events[-1]["response"]["output"].insert(0, {"type": "reasoning", "summary": []})
    assembly = read_payload(sse(*events[starting_after + 1 :]), DIALECT)
    assert (assembly.ended, assembly.contradictions) == (True, {})
    assert assembly.value == events[-1]["response"]


def test_the_response_that_follows_an_error_is_read():
    error = {"code": "busy", "message": "Later."}
    failed = reply() | {"status": "failed", "error": error, "usage": {"input_tokens": 7}}
    events = [{"type": "error", "error": error | {"param": None}}, event("failed", response=failed)]
    assert read_payload(sse(*events), DIALECT).value == failed


@pytest.mark.parametrize("make", [shell, patch, mcp, approval, speech])
def test_a_stand_in_comes_back_in_all_that_a_client_acts_on(make):
    restorer = Restorer(tokens_of(given("Marguerite")), DIALECT)
    delivered = restorer.feed(sse(*make(f"echo {KIND.token_for('Marguerite')}"))) + restorer.close()
    restored, expected = (
        read_payload(b, DIALECT) for b in (delivered, sse(*make("echo Marguerite")))
    )
    assert (restored.value, restored.contradictions) == (expected.value, {})
