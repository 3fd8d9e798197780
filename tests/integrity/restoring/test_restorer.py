import json

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.endpoint import read_payload
from hopdiff.integrity.dialects.registry import DIALECTS, MAIN_ENDPOINTS
from hopdiff.integrity.restoring.check import differs_only_by_values
from hopdiff.integrity.restoring.restorer import Restorer
from support.bodies import ALL_APIS, APIS, encode
from support.sdk_results import result_of
from support.stand_ins import KIND, acting_on, given, tokens_of
from support.thinking import framed, thinking_events
from support.wire import REAL_STREAMS, as_array, as_lines, sse

VALUE = "Zoë <Z> O/Neil 🍵"
TOKEN = KIND.token_for(VALUE)


def restorer(api="openai-chat", stand_ins=None, **options):
    return Restorer(tokens_of(stand_ins or given(VALUE, "Somebody else")), DIALECTS[api], **options)


def restored(chunks, api="openai-chat", stalls=False, **options):
    restoring = restorer(api, **options)
    delivered = [restoring.feed(c) + (restoring.release() if stalls else b"") for c in chunks]
    return b"".join(delivered) + restoring.close()


def bytewise(body):
    return [body[at : at + 1] for at in range(len(body))]


def thinking_stream(api, name, **options):
    return b"".join(framed(thinking_events(api, acting_on(name, **options), f"Ask {TOKEN}."), api))


def without_usage(result):
    """A scripted reply counts its tokens by its length."""
    return result[:-1]


def read(body, api):
    transcript = MAIN_ENDPOINTS[api].read(body, "response")
    calls = [part.arguments.value for _, part in transcript.parts() if hasattr(part, "arguments")]
    return transcript.text, [json.loads(c) if isinstance(c, str) else c for c in calls]


@pytest.mark.parametrize("stalls", [False, True])
@pytest.mark.parametrize("size", [1, 2, 3, 5, 8, 13, 14, 15, 1000])
@pytest.mark.parametrize("api", ALL_APIS)
def test_the_sdk_gets_the_values_and_untouched_thinking_however_it_is_split(api, size, stalls):
    stream = thinking_stream(api, TOKEN, chars_per_delta=size)
    delivered = restored(bytewise(stream), api, stalls)
    expected = result_of(api, thinking_stream(api, VALUE))
    assert without_usage(result_of(api, delivered)) == without_usage(expected)
    assert differs_only_by_values(
        read_payload(stream, MAIN_ENDPOINTS[api].dialect),
        delivered,
        given(VALUE),
        MAIN_ENDPOINTS[api],
    )
    assert stalls or delivered == restored([stream], api)


values = st.text(st.sampled_from("\"\\'/$&1aZ é\n\t\u2028🍵雪{}"), min_size=1, max_size=20)


@for_all(values, st.sampled_from(APIS), st.integers(1, 20), st.booleans(), st.integers(1, 300))
def test_any_value_comes_back_exactly(value, api, size, is_streamed, chunk_bytes):
    spelled, parts = KIND.spell("clients", value)
    stand_ins, reply = (
        {part.token: part for part in parts},
        acting_on(spelled, chars_per_delta=size),
    )
    body = b"".join(reply.events(api)) if is_streamed else reply.body(api)
    chunks = [body[at : at + chunk_bytes] for at in range(0, len(body), chunk_bytes)]
    delivered = restored(chunks, api, stand_ins=stand_ins)
    assert read(delivered, api) == read(acting_on(value).body(api), api)
    assert differs_only_by_values(
        read_payload(body, MAIN_ENDPOINTS[api].dialect),
        delivered,
        stand_ins,
        MAIN_ENDPOINTS[api],
    )


@pytest.mark.parametrize("size", [1, 4, 1000])
@pytest.mark.parametrize("api", APIS)
def test_false_starts_and_strangers_stand_ins_go_out_as_the_same_bytes(api, size):
    calls = acting_on(f"{TOKEN[:-1]} ").tool_calls
    reply = ScriptedReply(
        f"{TOKEN[:-1]} {KIND.token_for('A stranger')}", calls, chars_per_delta=size
    )
    stream = b": hi\r\n\r\n" + b"".join(reply.events(api)).replace(b"\n\n", b"\r\n\r\n")
    for body in (stream, b"\n " + reply.body(api), stream[:-9], b"<html>\xff"):
        assert restored(bytewise(body), api) == body


@pytest.mark.parametrize("api", REAL_STREAMS)
def test_a_real_stream_goes_out_as_it_comes(api):
    restoring = restorer(api)
    events = [event + b"\n\n" for event in REAL_STREAMS[api].split(b"\n\n")[:-1]]
    assert [restoring.feed(event) for event in events] == events


def delta(text, choice=0):
    return sse({"choices": [{"index": choice, "delta": {"content": text}}]})


def test_only_an_event_that_may_begin_a_stand_in_waits():
    restoring = restorer()
    assert restoring.feed(delta("NAMES and N.")) == delta("NAMES and N.")
    assert restoring.feed(b": keep-alive\n\n") == b": keep-alive\n\n"
    assert (restoring.feed(delta("Dear NA")), restoring.is_waiting) == (b"", True)
    assert restoring.feed(delta("SA")) == delta("Dear NA") + delta("SA")


def test_in_a_stall_the_text_before_it_goes_out():
    restoring = restorer()
    restoring.feed(delta(f"Dear {TOKEN[:6]}"))
    assert restoring.release() == delta("Dear ")
    assert read(restoring.feed(delta(f"{TOKEN[6:]}!")), "openai-chat")[0] == f"{VALUE}!"


def test_choices_that_interleave_do_not_mix():
    halves = [delta(TOKEN[:7], 0), delta(TOKEN[7:], 1), delta(TOKEN[7:], 0)]
    assert read(restored(halves), "openai-chat")[0] == VALUE + TOKEN[7:]


def test_no_delta_is_left_empty():
    delivered = restored([delta(TOKEN[:5]), delta(TOKEN[5:9]), delta(TOKEN[9:])])
    assert (delivered.count(b"data:"), b'""' in delivered.replace(b'\\"', b"")) == (3, False)


@pytest.mark.parametrize("stalls", [False, True])
@pytest.mark.parametrize(
    ("api", "reframe", "content_type"),
    [
        ("gemini", as_array, "application/json"),
        ("openai-chat", as_lines, "application/x-ndjson"),
        ("openai-chat", as_lines, "application/json"),
        ("openai-chat", lambda events: b"".join(events).replace(b", ", b",\ndata: "), ""),
    ],
)
def test_every_framing(api, reframe, content_type, stalls):
    stream = reframe(ScriptedReply(f"Dear {TOKEN}!").events(api))
    delivered = restored(bytewise(stream), api, stalls, content_type=content_type)
    assert read(delivered, api)[0] == f"Dear {VALUE}!"


def test_an_answer_that_was_asked_for_as_json_stays_json():
    stream = ScriptedReply(json.dumps({"to": TOKEN})).events("openai-chat")
    assert json.loads(read(restored(stream), "openai-chat")[0]) == {"to": VALUE}


@pytest.mark.parametrize(
    "item",
    [
        {"type": "custom_tool_call", "input": "+ NAME"},
        {"type": "apply_patch_call", "operation": {"path": "NAME.md", "diff": "+ NAME"}},
        {"type": "shell_call", "action": {"commands": ["echo NAME"]}},
    ],
)
def test_patches_and_commands_are_restored_in_each_snapshot(item):
    def events(name):
        named = json.loads(json.dumps(item).replace("NAME", json.dumps(name)[1:-1]))
        response = {"instructions": f"Help {name}.", "output": [named]}
        return [
            {"type": "response.output_item.done", "output_index": 0, "item": named},
            {"type": "response.completed", "response": response},
        ]

    delivered = restored([sse(*events(TOKEN))], "openai-responses")
    assert [json.loads(event[6:]) for event in delivered.split(b"\n\n")[:-1]] == events(VALUE)


def test_thinking_that_a_gateway_repeats_in_a_field_of_its_own_is_untouched():
    thinking = {"thinking_blocks": [{"thinking": TOKEN, "signature": "AA"}]}
    body = encode({"choices": [{"message": thinking | {"provider_specific_fields": thinking}}]})
    assert restored([body]) == body


@pytest.mark.parametrize("stalls", [False, True])
def test_a_stand_in_is_restored_across_lists_and_strings_of_content(stalls):
    pieces = [{"type": "text", "text": f"Ask {TOKEN[:4]}"}], TOKEN[4:], "."
    choices = ({"index": 0, "delta": {"content": piece}} for piece in pieces)
    stream = sse(*({"object": "chat.completion.chunk", "choices": [c]} for c in choices))
    assert read(restored(bytewise(stream), stalls=stalls), "openai-chat") == (f"Ask {VALUE}.", [])


def test_a_stand_in_is_restored_in_the_transcript_of_a_spoken_answer():
    deltas = ({"audio": {"transcript": piece}} for piece in (TOKEN[:4], TOKEN[4:]))
    delivered = restored([sse(*({"choices": [{"delta": delta}]} for delta in deltas))])
    (choice,) = read_payload(delivered, DIALECTS["openai-chat"]).value["choices"]
    assert choice["message"]["audio"]["transcript"] == VALUE
