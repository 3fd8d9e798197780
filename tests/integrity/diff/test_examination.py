import pytest

from hopdiff.ab_runs.calls.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import DIALECTS, MAIN_ENDPOINTS
from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.compare import compare
from hopdiff.integrity.diff.examination import Examination, examine
from hopdiff.integrity.verdicts import Change, Comparison, Verdict
from support.bodies import APIS, ask, encode
from support.wire import as_array, as_lines, sse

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


def test_a_body_too_deep_to_compare_is_unverified():
    sent, received = (b'{"a":' * 700 + leaf + b"}" * 700 for leaf in (b"1", b"2"))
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
