"""These two streams were recorded from Ollama 0.24 with SmolLM2."""

import json

import pytest

from hopdiff.integrity import compare
from hopdiff.integrity.dialects.endpoint import read_payload
from hopdiff.integrity.dialects.registry import find_endpoint
from support.bodies import CASES


@pytest.fixture(params=["chat", "generate"])
def form(request):
    return request.param


@pytest.fixture
def lines(form):
    return (CASES / f"streams/ollama-{form}.jsonl").read_bytes().splitlines(keepends=True)


def test_a_stream_adds_up_and_ends_only_at_its_last_line(form, lines):
    endpoint, events = find_endpoint(f"/api/{form}"), list(map(json.loads, lines))
    reply = endpoint.read(b"".join(lines), "response")
    assert reply.text == "".join(
        e.get("response", e.get("message", {}).get("content")) for e in events
    )
    assert (reply.usage.output_tokens, reply.hit_token_cap) == (
        events[-1]["eval_count"],
        form == "generate",
    )
    prefixes = (b"".join(lines[:count]) for count in range(1, len(lines) + 1))
    endings = [read_payload(prefix, endpoint.dialect).ended for prefix in prefixes]
    assert endings == [False] * (len(lines) - 1) + [True]


@pytest.mark.parametrize(
    ("damage", "verdict"),
    [
        (lambda lines: [line.replace(b"\n", b"\r\n") for line in lines], "equivalent"),
        (lambda lines: [line.replace(b"2026-", b"2027-") for line in lines], "equivalent"),
        (
            lambda lines: [line.replace(b'"eval_count":', b'"eval_count":1') for line in lines],
            "altered",
        ),
        (lambda lines: [line + b"\n" for line in lines], "corrupted"),
        (lambda lines: lines[1:], "corrupted"),
        (lambda lines: lines[:1], "corrupted"),
        (lambda lines: [*lines, b"[DONE]\n"], "corrupted"),
        (lambda lines: [*lines[:2], b'{"error": "out of memory"}\n'], "corrupted"),
        (lambda lines: [b"data: " + line + b"\n" for line in lines], "corrupted"),
    ],
)
def test_what_a_hop_may_do_to_it(lines, damage, verdict):
    assert compare(b"".join(lines), b"".join(damage(lines))).verdict == verdict
