import base64
import gzip
import hashlib

import pytest
from multidict import CIMultiDict

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import find_endpoint
from hopdiff.integrity.digests import digest
from hopdiff.proxy.exchange import Capture
from hopdiff.proxy.pipeline.replies import ReplyCopy
from support.bodies import PATHS
from support.flows import EVENT_STREAM, JSON
from support.wire import REAL_STREAMS

STREAM = REAL_STREAMS["anthropic-messages"]
EVENTS = [event + b"\n\n" for event in STREAM.split(b"\n\n")[:-1]]
MESSAGES = "/v1/messages"


def copied(chunks, headers=EVENT_STREAM, path=MESSAGES, status=200, limit=10**6, is_whole=True):
    copy = ReplyCopy(status, CIMultiDict(headers), find_endpoint(path), limit)
    for chunk in chunks:
        copy.add(chunk)
    copy.is_whole = is_whole
    assert copy.read() is copy.read()
    return copy.read()


def test_a_stream_is_kept_digested_and_assembled():
    reply = copied(EVENTS, EVENT_STREAM | {"request-id": "req_1"})
    assert (reply.capture, reply.ended, reply.provider_request_id) == (
        Capture(digest(STREAM), STREAM),
        True,
        "req_1",
    )
    assert reply.assembled["content"][0]["text"] == reply.transcript.text != ""


def test_a_whole_reply_needs_no_assembling():
    reply = copied([ScriptedReply("Hi.").body("anthropic-messages")], JSON)
    assert (reply.assembled, reply.ended, reply.transcript.text) == (None, True, "Hi.")


def test_a_compressed_reply_is_digested_as_sent_and_kept_as_read():
    wire = gzip.compress(STREAM)
    assert copied([wire], EVENT_STREAM | {"Content-Encoding": "gzip"}).capture == Capture(
        digest(wire), STREAM
    )


def test_past_its_limit_the_copy_still_digests_all_and_tells_a_cut():
    whole, cut = (copied(part, limit=500) for part in (EVENTS, EVENTS[:-1]))
    assert (whole.ended, cut.ended, whole.capture) == (True, False, Capture(digest(STREAM)))
    assert copied(EVENTS, limit=len(STREAM)).capture.body == STREAM


@pytest.mark.parametrize(
    "options",
    [
        {"status": 500},
        {"path": "/v1/messages/count_tokens"},
        {"path": "/v1/other"},
        {"path": "/v1/completions"},
        {"limit": 10},
        {"headers": EVENT_STREAM | {"Content-Encoding": "lz4"}},
        {"headers": EVENT_STREAM | {"Content-Encoding": "gzip"}, "limit": 500},
        {"headers": JSON, "limit": 500},
    ],
)
def test_where_nothing_can_tell_no_cut_is_claimed(options):
    assert copied(EVENTS[:-1], **options).ended is None


@pytest.mark.parametrize(
    ("headers", "ended"),
    [
        (JSON, False),
        (EVENT_STREAM, False),
        (JSON | {"Content-Length": "5"}, None),
        ({"Content-Type": "text/html"}, None),
    ],
)
def test_half_a_json_reply_is_cut_unless_its_length_vouches_for_it(headers, ended):
    assert copied([b'{"con'], headers).ended is ended


def test_a_reply_that_inflates_past_the_limit_is_not_kept_and_not_cut():
    reply = copied(
        [gzip.compress(b" " * 9_000)], EVENT_STREAM | {"Content-Encoding": "gzip"}, limit=500
    )
    assert (reply.capture.body, reply.ended) == (None, None)


def test_one_whole_event_in_the_tail_is_enough_to_tell_a_cut():
    events = ScriptedReply("x" * 4_000, chars_per_delta=1_000).events("gemini")[:3]
    assert copied(events, path=PATHS["gemini"], limit=1_500).ended is False


def test_an_empty_reply_is_cut_only_on_the_main_path():
    assert [copied([], JSON, path).ended for path in (MESSAGES, "/jobs/1/complete")] == [
        False,
        None,
    ]


@pytest.mark.parametrize("limit", [10, 10**6])
@pytest.mark.parametrize(
    ("chunks", "is_whole", "is_belied"),
    [
        (EVENTS, True, False),
        (EVENTS[1:], True, True),
        (EVENTS[:1], False, False),
        ([], True, False),
    ],
    ids=["sound", "changed", "cut", "the reply to a HEAD"],
)
def test_a_whole_reply_is_held_to_its_content_digest(chunks, is_whole, is_belied, limit):
    claimed = f"sha-512=:{base64.b64encode(hashlib.sha512(STREAM).digest()).decode()}:"
    headers = EVENT_STREAM | {"Content-Digest": claimed}
    assert copied(chunks, headers, limit=limit, is_whole=is_whole).belies_its_digest is is_belied
