import json
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity import compare
from hopdiff.integrity.dialects.registry import DIALECTS, MAIN_ENDPOINTS
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.compare import Examination, examine
from hopdiff.integrity.errors import InputError
from hopdiff.integrity.verdicts import Change, Comparison, Verdict
from support.bodies import APIS, FENCED, ask, encode, json_lines, with_tool_result
from support.translations import CHAT, blocks, turns
from support.wire import as_array, as_lines, sse

PAIRS = json_lines("pairs.jsonl")
TRANSLATED = json_lines("pairs-translated.jsonl") + json_lines("pairs-reported.jsonl")
TEXT = st.text(min_size=1, max_size=30)
REPLIES = st.builds(
    ScriptedReply,
    text=TEXT,
    tool_calls=st.lists(
        st.builds(
            ScriptedCall, st.just("f"), st.dictionaries(TEXT, TEXT | st.integers(), max_size=2)
        ),
        max_size=3,
    ).map(tuple),
    chars_per_delta=st.integers(1, 9),
)


@pytest.mark.parametrize("inferred", [False, True])
@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair["name"])
def test_each_pair_gets_its_verdict_and_pointer(pair, inferred):
    told = {} if inferred else {key: pair.get(key) for key in ("api", "received_api", "direction")}
    found = compare(pair["sent"], pair["received"], **told)
    assert found.verdict == pair["verdict"]
    assert not pair["where"] or pair["where"] in [change.pointer for change in found.changes]


@pytest.mark.parametrize(
    "told", [("api", "received_api", "direction"), ("api",)], ids=["both APIs", "one API"]
)
@pytest.mark.parametrize("pair", TRANSLATED, ids=lambda pair: pair["name"])
def test_each_translation_gets_its_verdict_and_a_pointer_near_its_place(pair, told):
    found = compare(pair["sent"], pair["received"], **{key: pair.get(key) for key in told})
    assert found.verdict in (pair["verdict"], *pair["also"])
    if place := pair["where"] and f"{pair['where']}/":
        pointers = [f"{change.pointer}/" for change in found.changes if change.pointer]
        assert any(shown.startswith(place) or place.startswith(shown) for shown in pointers)


def respelled(value, random):
    if isinstance(value, dict):
        keys = random.sample(list(value), len(value))
        return {key: respelled(value[key], random) for key in keys}
    return [respelled(item, random) for item in value] if isinstance(value, list) else value


@given(st.lists(TEXT, min_size=1, max_size=4), st.sampled_from(APIS), st.randoms(), st.booleans())
def test_any_reserialisation_is_equivalent(texts, api, random, ascii_only):
    sent = ask(*texts, api=api, temperature=1, seed=10**20 + 1)
    received = json.dumps(
        respelled(sent | {"temperature": 1.0}, random), ensure_ascii=ascii_only, indent=1
    )
    assert compare(encode(sent), received, api=api).verdict == "equivalent"


@given(REPLIES, st.sampled_from(APIS), st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_any_rechunking_is_equivalent_and_so_is_not_streaming(reply, api, line_end):
    sent = b"".join(reply.events(api))
    events = ScriptedReply(reply.text, reply.tool_calls, chars_per_delta=3).events(api)
    # Gemini's SDK takes a comment for an error.
    comment = b"" if api == "gemini" else b": ping\n\n"
    received = (comment.join(events) + comment).replace(b"\n", line_end)
    assert compare(sent, received).verdict in ("equivalent", "identical")
    assert compare(sent, reply.body(api)).verdict == "equivalent"


@given(TEXT, st.data(), st.sampled_from(APIS))
def test_any_one_character_of_content_is_corruption(text, data, api):
    at = data.draw(st.integers(0, len(text)))
    changed = text[:at] + data.draw(st.text(max_size=1)) + text[at + data.draw(st.integers(0, 1)) :]
    assume(changed != text)
    builders = [
        lambda t: encode(ask("First.", "Second.", t, api=api)),
        lambda t: encode(with_tool_result(t)),
        lambda t: b"".join(ScriptedReply(t).events(api)),
        lambda t: b"".join(ScriptedReply("", (ScriptedCall("f", {"a": t}),)).events(api)),
    ]
    assert [compare(build(text), build(changed)).verdict for build in builders] == ["corrupted"] * 4


def summary(sent, received):
    return [(c.pointer, c.kind) for c in compare(encode(sent), encode(received)).changes]


@pytest.mark.parametrize(
    ("after", "kind"),
    [
        (FENCED.replace("continue", ""), "word removed in code"),
        (FENCED.replace("Please ", ""), "word removed"),
        (FENCED[:30], "truncated"),
        (FENCED.replace("\n", "\r\n"), "line endings changed"),
        (FENCED.replace("  use(x);\n", ""), "line removed"),
    ],
)
def test_a_change_of_text_is_named(after, kind):
    assert summary(ask(FENCED), ask(after)) == [("/messages/0/content", kind)]


def test_html_escaping_and_rounding_are_named():
    assert summary(ask("a && b"), ask("a &amp;&amp; b"))[0][1] == "HTML-escaped"
    rounded = [with_tool_result("", f'{{"id": {n}}}') for n in (2**63 + 1, 9223372036854776000)]
    assert summary(*rounded) == [("/messages/1/tool_calls/0/function/arguments", "number rounded")]


def test_one_dropped_message_is_one_change():
    sent, received = (ask(*map(str, range(50))) for _ in range(2))
    del received["messages"][7]
    assert summary(sent, received) == [("/messages/7", "message dropped")]


def test_deltas_that_disagree_with_their_snapshot_are_corruption():
    sent = b"".join(ScriptedReply("x continue y", chars_per_delta=99).events("openai-responses"))
    for field in (b"delta", b"text"):
        received = re.sub(b'"%s": "x continue y"' % field, b'"%s": "x y"' % field, sent)
        assert compare(sent, received).verdict == "corrupted"


@pytest.mark.parametrize("sent_api", APIS)
@pytest.mark.parametrize("received_api", APIS)
def test_a_translation_is_compared_on_what_both_carry(sent_api, received_api):
    def reply(word):
        return ScriptedReply("On it.", (ScriptedCall("edit", {"new": f"if (x) {word};"}),))

    sent = reply("continue").body(sent_api)
    assert compare(sent, b"".join(reply("continue").events(received_api))).verdict == "equivalent"
    assert compare(sent, reply("").body(received_api)).verdict == "corrupted"


def test_what_is_shown_of_a_huge_change_is_bounded():
    text = "\n".join(f"line {n}: if (x) continue;" for n in range(40_000))
    found = compare(encode(ask(text)), encode(ask(text.replace("continue", ""))))
    assert len(found.changes) <= 20
    assert len(found.changes) + found.omitted == 40_000


def test_a_translation_that_swaps_the_speakers_is_corrupted():
    def body(*roles):
        turns = [{"role": r, "content": t} for r, t in zip(roles, ["Hi.", "Yes?"], strict=True)]
        return encode({"messages": turns})

    apis = {"api": "anthropic-messages", "received_api": "openai-chat"}
    found = compare(body("user", "assistant"), body("assistant", "user"), **apis)
    assert (found.verdict, found.changes[0].before) == ("corrupted", "user")


def test_a_legacy_completions_prompt_is_content():
    assert (
        compare('{"prompt": "if (x) continue;"}', '{"prompt": "if (x) ;"}').verdict == "corrupted"
    )


def test_under_another_models_name_a_plain_body_is_not_assumed_to_be_in_the_same_api():
    sent = turns(("user", "One."), ("user", "Two."), model="gpt")
    merged = turns(("user", blocks("One.", "Two.")), model="gpt")
    assert compare(encode(sent), encode(merged), api=CHAT).verdict == "corrupted"
    assert compare(encode(sent), encode(sent | {"model": "b"}), api=CHAT).verdict == "altered"
    with pytest.raises(InputError, match="--received-api"):
        compare(encode(sent), encode(merged | {"model": "claude"}), api=CHAT)


@pytest.mark.parametrize("is_first", [True, False])
def test_one_spelling_of_a_key_does_not_hide_the_other(is_first):
    sent = {"contents": [], "systemInstruction": {"parts": [{"text": "Be brief."}]}}
    other = {"system_instruction": {"parts": [{"text": "Be rude."}]}}
    received = other | sent if is_first else sent | other
    assert compare(encode(sent), encode(received), api="gemini").verdict == "corrupted"


REPLY = ScriptedReply("Hello there.")
EVENTS = REPLY.events("openai-chat")
WHOLE, CUT, DONE = b"".join(EVENTS), b"".join(EVENTS[:-2]), EVENTS[-1]
ERROR = sse({"error": {"message": "busy"}})


def examined(sent, received, apis=("openai-chat",) * 2, direction="response", allow=()):
    endpoints = tuple(MAIN_ENDPOINTS[api] for api in apis)
    return examine(sent, received, endpoints, direction, Allowances(allow))


@pytest.mark.parametrize(
    ("sent", "received", "kinds"),
    [
        (WHOLE, CUT, ["stream cut"]),
        (CUT, CUT + DONE, ["cut stream ended cleanly"]),
        (CUT, CUT + ERROR, []),
        (CUT, b": hi\n\n" + CUT, []),
        (CUT + ERROR, CUT + DONE, ["error hidden"]),
        (CUT + ERROR, CUT, ["stream cut", "error hidden"]),
        (CUT + ERROR, CUT + ERROR + DONE, []),
        (b'{"error": {"message": "busy"}}', b"{}", ["error hidden"]),
        (WHOLE, WHOLE.replace(DONE, ERROR), ["ended with an error"]),
        (WHOLE, WHOLE + ERROR, []),
        (WHOLE, b"data: oops\n\n" + WHOLE, ["events made unreadable"]),
        (b"data: oops\n\n" + WHOLE, b"data:oops\n\n" + WHOLE, []),
    ],
    ids=range(12),
)
def test_changes_to_how_a_reply_ended(sent, received, kinds):
    found = examined(sent, received)
    assert found.about_the_whole == [Change("", kind, Verdict.CORRUPTED) for kind in kinds]
    assert (found.verdict == "corrupted") == bool(kinds)


@pytest.mark.parametrize("api", APIS)
def test_an_error_that_is_hidden_in_any_api(api):
    error = encode(DIALECTS[api].writer.error(500, "x", "It broke."))
    assert "error hidden" in [c.kind for c in compare(error, REPLY.body(api), api=api).changes]


@pytest.mark.parametrize("capped", [(True, False), (False, True), (True, True)])
def test_a_translation_must_keep_the_token_cap(capped):
    apis = ("anthropic-messages", "openai-chat")
    bodies = (
        ScriptedReply("Hi", hit_token_cap=c).body(api) for c, api in zip(capped, apis, strict=True)
    )
    kinds = [change.kind for change in examined(*bodies, apis).comparison().changes]
    assert kinds == ([] if all(capped) else ["ending changed"])


def test_equal_bytes_are_identical_even_if_unreadable():
    assert examined(b"\xff", b"\xff") == Examination(Verdict.IDENTICAL)


def test_what_was_unreadable_from_the_start_is_unverified():
    found = examined(b"\xff", b"{}")
    assert (found.verdict, found.reason) == (
        "unverified",
        "the body as sent is not UTF-8 at byte 0",
    )


def test_what_the_hop_made_unreadable_is_corrupted():
    broken = Change("", "made unreadable", Verdict.CORRUPTED, after="not UTF-8 at byte 0")
    assert examined(b"{}", b"\xff").comparison() == Comparison(Verdict.CORRUPTED, (broken,))


def test_a_stream_of_another_api_is_never_equivalent():
    found = examined(sse({"say": "a"}, {"say": "z"}), sse({"say": "b"}, {"say": "z"}))
    assert (found.verdict, "no event of openai-chat" in found.reason) == ("unverified", True)


def test_a_change_inside_an_event_that_is_not_json_is_never_equivalent():
    sent, received = (b"data: {%s\n\n" % text + WHOLE for text in (b"a", b"b"))
    found = examined(sent, received.replace(b"scripted", b"other"))
    assert (found.verdict, found.size, "not JSON" in found.reason) == ("unverified", 1, True)
    assert examined(sent, received.replace(b"Hello", b"Hi")).verdict == "corrupted"


@pytest.mark.parametrize("depths", [(700, 700), (1, 700), (700, 1)])
def test_a_body_too_deep_to_compare_is_unverified(depths):
    sent, received = (b'{"a":' * n + b"%d" % leaf + b"}" * n for leaf, n in enumerate(depths))
    found = examined(sent, received)
    assert (found.verdict, found.reason) == (
        "unverified",
        "the body is nested too deeply to compare",
    )


def test_a_contradiction_counts_only_if_the_hop_made_it():
    apis = ("openai-responses",) * 2
    sent = b"".join(ScriptedReply("one", chars_per_delta=9).events(apis[0]))
    contradicted = sent.replace(b'"text": "one"', b'"text": "two"')
    (change,) = examined(sent, contradicted, apis).comparison().changes
    assert change == Change(
        "/output/0/content/0/text",
        "snapshot contradicted",
        Verdict.CORRUPTED,
        None,
        False,
        "one",
        "two",
    )
    assert examined(contradicted, b": hi\n\n" + contradicted, apis).verdict == "equivalent"


def test_an_allowance_covers_its_place_and_nothing_else():
    sent, received = encode(ask("One", model="a")), encode(ask("Two", model="b"))
    found = examined(sent, received, direction="request", allow=["request:/messages"])
    assert (found.verdict, [d.path for d in found.differences]) == ("altered", [("model",)])


def test_the_worst_changes_come_first_and_the_ending_after_the_content():
    def reply(model, finish, words):
        return encode(
            {"model": model, "choices": [{"finish_reason": finish, "message": {"content": words}}]}
        )

    found = examined(reply("a", "stop", "x y"), reply("b", "length", "x")).also(
        Change("", "late", Verdict.CORRUPTED)
    )
    assert [c.kind for c in found.comparison().changes] == [
        "truncated",
        "ending changed",
        "late",
        "model changed",
    ]
    assert found.size == 4


@pytest.mark.parametrize(
    ("messages", "lines", "omitted"), [(20, 1, 0), (23, 1, 3), (3, 7, 1), (3, 12, 5)]
)
def test_twenty_changes_are_shown_and_the_rest_are_counted(messages, lines, omitted):
    sent = encode(ask(*("\n".join(f"old {m} {n}" for n in range(lines)) for m in range(messages))))
    found = examined(sent, sent.replace(b"old", b"new"), direction="request").comparison()
    assert (len(found.changes), found.omitted) == (20, omitted)


def test_a_further_change_can_only_make_the_verdict_worse():
    header = Change("", "header dropped", Verdict.ALTERED)
    assert Examination(Verdict.IDENTICAL).also(header).verdict == "altered"
    found = Examination(Verdict.UNVERIFIED, reason="why").also(header).also(header).comparison()
    assert found == Comparison(Verdict.UNVERIFIED, (header, header), 0, "why")


@pytest.mark.parametrize("api", APIS)
def test_a_stream_that_became_json_lines_is_lost_on_the_apis_clients(api):
    events, apis = REPLY.events(api), (api, api)
    lines = as_lines(events)
    for sent in (b"".join(events), REPLY.body(api)):
        assert [c.kind for c in examined(sent, lines, apis).about_the_whole] == ["made unreadable"]
    repaired = examined(lines, b"".join(events), apis)
    assert {difference.what for difference in repaired.differences} <= {"repaired"}
    assert repaired.verdict in ("equivalent", "altered")
    assert examined(lines, lines.replace(b"\n", b"\r\n"), apis).verdict == "equivalent"


@pytest.mark.parametrize("ending", [b"}", b",]", b"]]", b""])
def test_an_array_that_lost_its_bracket_is_corrupted(ending):
    array = as_array(REPLY.events("gemini"))
    assert examined(array, array[:-1] + ending, ("gemini",) * 2).verdict == "corrupted"


@pytest.mark.parametrize(("file_id", "verdict"), [("f1", "equivalent"), ("f2", "corrupted")])
def test_a_file_keeps_its_id_between_two_apis_of_one_provider(file_id, verdict):
    sent = turns(("user", [{"type": "file", "file": {"file_id": "f1"}}]))
    received = {
        "input": [{"role": "user", "content": [{"type": "input_file", "file_id": file_id}]}]
    }
    assert compare(encode(sent), encode(received)).verdict == verdict
