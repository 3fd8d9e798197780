"""A stream means what its API's official SDK makes of it."""

import re
from collections import Counter
from importlib.metadata import version
from random import Random

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity import compare
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.compare import examine
from support.bodies import ALL_APIS, APIS, CASES, encode
from support.sdk_results import result_of
from support.stream_damage import damaged, events_in
from support.thinking import framed, thinking_events
from support.translations import CHAT, MESSAGES, RESPONSES, completion, found, message
from support.wire import REAL_STREAMS, sse

CALLS = tuple(ScriptedCall("read", {"path": path}) for path in ("a.js", "b.js"))
REPLY = ScriptedReply("I will look.", CALLS, chars_per_delta=8)
RECORDED = REAL_STREAMS | {"ollama": (CASES / "streams/ollama-chat.jsonl").read_bytes()}


def major_version(package):
    return int(version(package).partition(".")[0])


def changes(sent, received, api="openai-chat"):
    found = compare(sent, received, api=api, received_api=api, direction="response")
    return [f"{change.verdict}: {change.kind}" for change in found.changes]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("api", "source"),
    [*((api, "recorded") for api in RECORDED), *((api, "thinking and calls") for api in ALL_APIS)],
)
def test_a_damaged_stream_is_equivalent_only_if_the_sdk_makes_the_same_of_it(api, source):
    is_recorded = source == "recorded"
    events = events_in(RECORDED[api]) if is_recorded else thinking_events(api, REPLY, "Two files.")
    sent, verdicts = b"".join(framed(events, api)), Counter()
    expected = result_of(api, sent)
    assert expected is not None
    for seed in range(400):
        received = damaged(events, api, Random(seed))
        verdict = compare(sent, received, api=api, received_api=api, direction="response").verdict
        verdicts[verdict] += 1
        if verdict == "equivalent":
            assert result_of(api, received) == expected, f"seed {seed}"
    assert verdicts["corrupted"] > 40
    # A frame's checksum leaves few harmless ways to change a Converse stream.
    assert verdicts["equivalent"] > (25 if api == "bedrock-converse" else 40)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("character", ["\x85", "\u2028", "\u2029", "é"])
@pytest.mark.parametrize("api", [*APIS, "ollama"])
def test_undoing_an_escape_is_damage_only_where_the_sdk_cuts_the_line_there(api, character):
    sent = b"".join(ScriptedReply(f"a{character}b").events(api))
    sent = sent.replace(character.encode(), escape := b"\\u%04x" % ord(character))
    received = sent.replace(escape, character.encode())
    is_misread = result_of(api, received) != result_of(api, sent)
    is_damage = api in ("gemini", "ollama") and character != "é"
    # Gemini's SDK cuts the line only before version 3, which many users still have.
    assert is_misread == (is_damage and (api != "gemini" or major_version("google-genai") < 3))
    assert changes(sent, received, api) == ["corrupted: stream broken"] * is_damage


@pytest.mark.parametrize("api", [*APIS, "ollama"])
def test_a_byte_order_mark_makes_an_event_unreadable(api):
    *first, second_last, last = REPLY.events(api)
    received = b"".join([*first, second_last.replace(b"{", b"\xef\xbb\xbf{", 1), last])
    assert result_of(api, received) is None
    assert "corrupted: events made unreadable" in changes(
        b"".join(REPLY.events(api)), received, api
    )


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


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lost", [b'"output": [], ', b'"type": "function_call", ', b'"text": "", '])
def test_a_later_snapshot_does_not_make_up_for_what_an_opening_one_lacks(lost):
    sent = b"".join(REPLY.events("openai-responses"))
    received = sent.replace(lost, b"", 1)
    copes = b"output" in lost and major_version("openai") >= 3
    assert (result_of(RESPONSES, received) == result_of(RESPONSES, sent)) is copes
    assert changes(sent, received, RESPONSES) == ["corrupted: stream broken"]


@pytest.mark.parametrize("api", ALL_APIS)
def test_half_an_event_after_the_last_is_harmless_only_where_the_sdk_drops_it(api):
    events = REPLY.events(api)
    sent, received = b"".join(events), b"".join([*events, events[0][:40]])
    is_cut = "corrupted: stream cut" in changes(sent, received, api)
    assert is_cut == (api in ("gemini", "gemini-interactions", "ollama", "bedrock-converse"))
    assert is_cut or result_of(api, received) == result_of(api, sent)


def test_a_call_that_was_changed_only_in_its_item_event_is_corrupted():
    events = REPLY.events("openai-responses")
    changed = [e.replace(b"a.js", b"c.js") if b"output_item.done" in e else e for e in events]
    assert changes(b"".join(events), b"".join(changed), "openai-responses") == [
        "corrupted: snapshot contradicted"
    ]


USAGE = {"input_tokens": 5, "cache_read_input_tokens": 10, "output_tokens": 2}
COUNTS = {"prompt_tokens": 15, "completion_tokens": 2}
CACHED = {"prompt_tokens_details": {"cached_tokens": 10}}


@pytest.mark.parametrize(
    ("usage", "kind"),
    [
        (COUNTS | CACHED, None),
        (COUNTS, "cached tokens changed"),
        (COUNTS | CACHED | {"prompt_tokens": 5}, "input tokens changed"),
        (COUNTS | CACHED | {"completion_tokens": None}, "output tokens changed"),
        (None, "usage dropped"),
    ],
)
def test_usage_is_compared_by_what_it_counts(usage, kind):
    changes = found(message(usage=USAGE), completion(usage=usage), direction="response")
    assert changes == ([f"altered: {kind} at /usage"] if kind else [])


def test_within_one_api_a_changed_count_is_one_change():
    replies = message(usage=USAGE), message(usage=USAGE | {"output_tokens": 3})
    assert found(*replies, (MESSAGES, MESSAGES), "response") == [
        "altered: setting changed at /usage/output_tokens"
    ]


@pytest.mark.parametrize(
    ("has_asked", "verdict"), [(True, "altered"), (None, "altered"), (False, "equivalent")]
)
def test_a_chat_stream_owes_its_usage_only_to_a_client_that_asked(has_asked, verdict):
    sent, endpoints = b"".join(ScriptedReply("Hi.").events(CHAT)), (MAIN_ENDPOINTS[CHAT],) * 2
    received = re.sub(rb', "usage": {.*?}', b"", sent)
    assert (
        examine(sent, received, endpoints, "response", Allowances(), has_asked).verdict == verdict
    )


def chunks(*deltas, last=()):
    choices = ({"index": 0, "delta": delta} for delta in deltas)
    events = [{"object": "chat.completion.chunk", "model": "m", "choices": [c]} for c in choices]
    events[-1]["choices"][0] |= {"finish_reason": "stop", **dict(last)}
    return sse(*events)


def test_a_changed_word_in_a_list_of_content_is_corrupted():
    def stream(first):
        return chunks({"content": [{"type": "text", "text": first}]}, {"content": "44"})

    assert changes(stream("1"), stream("2")) == ["corrupted: word replaced"]
    assert changes(stream("1"), chunks({"content": "14"}, {"content": "4"})) == []


def test_a_changed_value_is_seen_though_a_later_event_replaces_it():
    sent = chunks({"content": "a"}, {"content": "b"})
    received = b'"other"'.join(sent.rsplit(b'"m"', 1))
    assert changes(sent, received) == ["altered: value in a passing event changed"]


def test_thinking_in_other_pieces_is_no_change():
    sent = chunks({"reasoning": "One "}, {"reasoning": "two."})
    assert changes(sent, chunks({"reasoning": "On"}, {"reasoning": "e two."})) == []


def test_a_text_that_is_repeated_whole_must_agree_with_its_deltas():
    sent, received = (chunks({"content": "a"}, last={"message": {"content": s}}) for s in "ab")
    assert [change.partition(":")[0] for change in changes(sent, received)] == ["corrupted"]


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [(["b", "c"], "unverified"), (["c"], "unverified"), (["a", "c"], "equivalent")],
)
def test_an_unknown_event_is_never_passed_over_as_harmless(steps, verdict):
    def stream(*steps):
        return sse(*({"progress": step} for step in steps)) + chunks({"content": "a"})

    assert compare(stream("a", "c"), b"\n" + stream(*steps), api=CHAT).verdict == verdict


@pytest.mark.parametrize(("value", "verdict"), [("a", "equivalent"), ("b", "unverified")])
def test_a_stream_of_another_api_is_equivalent_only_if_its_events_are(value, verdict):
    received = f'data:{{ "value": "{value}" }}\n\n'
    assert compare(sse({"value": "a"}), received, api=CHAT).verdict == verdict


def test_only_a_stream_may_leave_out_what_a_reply_reports():
    content = {"content": {"parts": [{"text": "Hi."}]}, "finishReason": "STOP"}
    rated = {"candidates": [content | {"safetyRatings": [{"probability": "LOW"}]}]}
    bare = {"candidates": [content]}
    assert changes(encode(rated), encode(bare), "gemini") == ["altered: field dropped"]
    assert changes(encode(rated), sse(bare), "gemini") == []
    assert changes(encode(bare), encode(rated), "gemini") == []


def test_a_dropped_count_of_zero_is_no_loss():
    sent = completion(content="a", usage={"prompt_tokens": 3, "details": {"audio_tokens": 0}})
    assert changes(encode(sent), encode(completion(content="a", usage={"prompt_tokens": 3}))) == []


@pytest.mark.parametrize(("thinking", "verdict"), [("Hm.", "altered"), ("Ah.", "corrupted")])
def test_thinking_may_move_to_another_field_of_the_same_api(thinking, verdict):
    sent, received = completion(reasoning="Hm."), completion(reasoning_content=thinking)
    assert compare(encode(sent), encode(received)).verdict == verdict


def test_a_flag_is_seen_though_a_later_event_replaces_it():
    def stream(first):
        choices = ({"delta": {"content": "a"}, "filter": {"hit": hit}} for hit in (first, False))
        return sse(*({"choices": [choice]} for choice in choices))

    assert changes(stream(False), stream(True)) == ["altered: value in a passing event changed"]


@pytest.mark.parametrize(
    ("api", "beside"),
    [
        (CHAT, lambda text: {"choices": [{"index": 0, "delta": {"content": text}}]}),
        ("gemini", lambda text: {"candidates": [{"content": {"parts": [{"text": text}]}}]}),
    ],
)
def test_text_that_comes_with_an_error_is_compared(api, beside):
    sent, received = (sse(beside(text) | {"error": {"message": "Busy."}}) for text in ("yes", "no"))
    assert changes(sent, received, api) == ["corrupted: word replaced"]


@pytest.mark.parametrize("event", [{}, {"type": "heartbeat"}])
def test_a_keep_alive_is_no_unknown_event(event):
    sent = chunks({"content": "a"})
    assert compare(sent, sse(event) + sent, api=CHAT).verdict == "equivalent"


def test_a_hosted_call_loses_nothing_with_its_nulls():
    call = {"type": "shell_call", "action": {"commands": ["ls"]}}
    spelled_out = call | {"error": None, "action": call["action"] | {"timeout_ms": None}}
    sent, received = (encode({"output": [item]}) for item in (spelled_out, call))
    assert changes(sent, received, RESPONSES) == []


@pytest.mark.parametrize(("kept", "verdict"), [("c2ln", "altered"), ("", "corrupted")])
def test_a_replys_signature_may_move_to_a_gateways_own_field(kept, verdict):
    sent = completion(reasoning="Hm.", reasoning_details=[{"data": "c2ln"}])
    received = completion(reasoning_content="Hm.", own_fields={"details": kept})
    assert compare(encode(sent), encode(received)).verdict == verdict


def test_two_blocks_of_text_may_be_streamed_as_one():
    def whole(*texts):
        content = [{"type": "text", "text": text} for text in texts]
        return encode(
            {"status": "completed", "steps": [{"type": "model_output", "content": content}]}
        )

    assert changes(whole("One. ", "Two."), whole("One. Two."), "gemini-interactions") == []
