import json

import pytest

from hopdiff.integrity import compare, restore
from support.bodies import encode
from support.stand_ins import KIND, restoring_rule
from support.thinking import framed
from support.translations import blocks

API = "gemini-interactions"


def event(kind, **fields):
    return kind, {**fields, "event_type": kind}


def streamed(step, *deltas, **closing):
    events = [
        event("interaction.created", interaction={"id": "a", "status": "in_progress"}),
        event("step.start", index=0, step=step),
        *(event("step.delta", index=0, delta=delta) for delta in deltas),
        event("step.stop", index=0),
        event("interaction.completed", interaction={"id": "a", "status": "completed", **closing}),
        ("done", "[DONE]"),
    ]
    return b"".join(framed(events))


def judged(sent, received):
    return compare(sent, received, api=API, direction="response").verdict


OUTPUT = {"type": "model_output"}
CITED = {"annotations": [{"type": "url_citation", "url": "https://example.com/tide"}]}
IMAGE = {"type": "image", "data": "tide"}
SEARCH = {"type": "google_search_call", "arguments": {"queries": ["tide"]}}
RUN = {"type": "code_execution_result", "call_id": "c"}


@pytest.mark.parametrize(
    ("start", "deltas", "whole"),
    [
        (
            OUTPUT | {"content": blocks("High ")},
            blocks("tide", "."),
            {"content": blocks("High tide.")},
        ),
        (
            OUTPUT,
            [*blocks("High."), {"type": "text_annotation_delta", **CITED}, IMAGE],
            {"content": [blocks("High.")[0] | CITED, IMAGE]},
        ),
        (
            {"type": "thought"},
            [{"type": "thought_summary", "content": block} for block in blocks("A ", "tide.")],
            {"summary": blocks("A tide.")},
        ),
        (
            {"type": "thought"},
            [{"type": "thought_signature", "signature": "tide"}],
            {"signature": "tide"},
        ),
        (
            {"type": "function_call", "name": "f", "arguments": {}},
            [{"type": "arguments_delta", "arguments": piece} for piece in ('{"tide"', ": 1}")],
            {"arguments": {"tide": 1}},
        ),
        ({"type": "google_search_call", "id": "g"}, [SEARCH], SEARCH),
        (RUN, [RUN | {"result": "tide\n"}, RUN | {"result": "2"}], {"result": "tide\n2"}),
    ],
)
def test_each_kind_of_delta_adds_up_and_a_change_in_it_is_seen(start, deltas, whole):
    stream = streamed(start, *deltas)
    assert judged(stream, encode({"status": "completed", "steps": [start | whole]})) == "equivalent"
    assert judged(stream, stream.replace(b"tide", b"time")) == "corrupted"


def test_what_is_not_known_is_not_passed_over():
    stream = streamed(OUTPUT, {"type": "novel", "value": "tide"})
    assert judged(stream, stream.replace(b"tide", b"time")) == "unverified"
    plain = streamed(OUTPUT)
    assert judged(framed([event("interaction.novel")])[0] + plain, plain) == "unverified"


def test_a_closing_snapshot_has_to_agree_with_the_deltas():
    sent, received = (
        streamed(OUTPUT, *blocks("Tide."), steps=[OUTPUT | {"content": blocks(text)}])
        for text in ("Tide.", "Time.")
    )
    assert judged(sent, received) == "corrupted"


def test_a_stand_in_may_begin_in_the_start_of_its_step():
    token, request = KIND.token_for("Zephyrine"), json.dumps({"input": "Hi Zephyrine."})
    reply = streamed(OUTPUT | {"content": blocks(token[:6])}, *blocks(token[6:])).decode()
    restored = restore(reply, request, [restoring_rule()], api=API).encode()
    assert judged(restored, streamed(OUTPUT, *blocks("Zephyrine"))) == "equivalent"
