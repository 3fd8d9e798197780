"""A stream means what its API's official SDK makes of it."""

from collections import Counter
from random import Random

import pytest

from hopdiff.ab_runs.calls.scripted_replies import ScriptedReply
from hopdiff.integrity import compare
from hopdiff.integrity.dialects.scripts import ScriptedCall
from support.bodies import APIS
from support.sdk_results import result_of
from support.stream_damage import damaged, events_in
from support.thinking import framed, thinking_events
from support.wire import REAL_STREAMS

CALLS = tuple(ScriptedCall("read", {"path": path}) for path in ("a.js", "b.js"))
REPLY = ScriptedReply("I will look.", CALLS, chars_per_delta=8)


def changes(sent, received, api="openai-chat"):
    found = compare(sent, received, api=api, received_api=api, direction="response")
    return [f"{change.verdict}: {change.kind}" for change in found.changes]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("has_calls", [False, True], ids=["the fixture", "thinking and calls"])
@pytest.mark.parametrize("api", APIS)
def test_a_damaged_stream_is_equivalent_only_if_the_sdk_makes_the_same_of_it(api, has_calls):
    fixture = events_in(REAL_STREAMS[api])
    events = thinking_events(api, REPLY, "Two files.") if has_calls else fixture
    sent, verdicts = b"".join(framed(events)), Counter()
    expected = result_of(api, sent)
    assert expected is not None
    for seed in range(400):
        received = damaged(events, Random(seed))
        verdict = compare(sent, received, api=api, received_api=api, direction="response").verdict
        verdicts[verdict] += 1
        if verdict == "equivalent":
            assert result_of(api, received) == expected, f"seed {seed}"
    assert min(verdicts["equivalent"], verdicts["corrupted"]) > 40


def test_a_flaw_counts_against_the_hop_that_made_it_and_no_other():
    sound = b"".join(REPLY.events("openai-chat"))
    flawed = sound.replace(b'"index": 1', b'"index": 0')
    assert "corrupted: stream broken" in changes(sound, flawed)
    assert changes(flawed, b": hi\n\n" + flawed) == []
    assert set(changes(flawed, sound)) == {"altered: stream repaired"}


def test_a_whole_body_may_become_a_stream_in_a_common_way_but_not_in_a_broken_one():
    whole, stream = REPLY.body("openai-chat"), b"".join(REPLY.events("openai-chat"))
    assert changes(whole, stream.replace(b"chat.completion.chunk", b"chunk")) == []
    assert changes(whole, stream.replace(b'"index": 1', b'"index": 0')) == [
        "corrupted: stream broken"
    ]


def test_a_call_that_was_changed_only_in_its_item_event_is_corrupted():
    events = REPLY.events("openai-responses")
    changed = [e.replace(b"a.js", b"c.js") if b"output_item.done" in e else e for e in events]
    assert changes(b"".join(events), b"".join(changed), "openai-responses") == [
        "corrupted: snapshot contradicted"
    ]
