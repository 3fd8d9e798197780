import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.verdicts import Change, Verdict
from hopdiff.proxy.exchange import Ending
from hopdiff.proxy.gateway.comparing import examine_reply, examine_request
from hopdiff.proxy.gateway.pairing import GatewayRequest
from support.bodies import PATHS, ask
from support.flows import CHAT, JSON, Rig, give_reply
from support.wire import sse

REPLY = ScriptedReply("Hello there.")
EVENTS = REPLY.events("openai-chat")
ERROR = {"error": {"message": "busy"}}


def request_examined(sent_headers=(), headers=(), paths=(CHAT, CHAT), allow=(), bodies=({}, {})):
    rig = Rig()
    near = rig.sent(bodies[0], paths[0], sent_headers)
    sent = GatewayRequest(None, near.endpoint, near.sent.body, paths[0], near.headers)
    far = rig.from_gateway(bodies[1], paths[1], headers)
    came = GatewayRequest(None, far.endpoint, far.received.body, paths[1], far.headers)
    return examine_request(sent, came, Allowances(allow))


def request_changes(*arguments, **options):
    found = request_examined(*arguments, **options)
    changes = found.comparison().changes
    assert {change.verdict for change in changes} <= {found.verdict}
    return found.verdict, [(c.pointer, c.kind, c.before, c.after) for c in changes]


@pytest.mark.parametrize(
    "name",
    ["anthropic-beta", "openai-beta", "anthropic-version", "api-version", "x-goog-api-version"],
)
def test_a_header_that_changes_behaviour_may_not_be_dropped(name):
    assert request_changes({name.title(): "a,b"}) == (
        "altered",
        [("", f"header {name} dropped", f"{name}: a, b", None)],
    )


def test_a_beta_that_is_missing_among_others():
    assert request_changes([("x-beta", "a"), ("X-Beta", "b")], {"x-beta": "a,c"}) == (
        "altered",
        [("", "header x-beta changed", "x-beta: a, b", "x-beta: a, c")],
    )


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"x-beta": "a, b"}, [("x-beta", "b"), ("x-beta", "c,a")]),
        ({}, {"x-beta": "a"}),
        ({"User-Agent": "sdk", "Authorization": "Bearer a"}, {"Authorization": "Bearer b"}),
    ],
)
def test_other_changes_to_headers_are_a_gateways_own_affair(sent, received):
    assert request_changes(sent, received) == ("identical", [])


def test_a_header_may_be_allowed_and_is_not_looked_for_in_another_api():
    assert request_changes({"x-beta": "a"}, allow=["request:/headers/x-beta"]) == ("identical", [])
    assert request_changes({"x-beta": "a"}, paths=(PATHS["anthropic-messages"], CHAT))[1] == []


def test_the_model_in_a_path():
    first, second = (f"/v1/models/{name}:generateContent" for name in "ab")
    assert request_changes(paths=(first, second)) == ("altered", [("", "model changed", "a", "b")])
    assert request_changes(paths=(first, second), allow=["request:/model"])[1] == []
    assert request_changes(paths=(first, f"/other{first}"))[1] == []
    assert request_changes(paths=(first, "/v1/endpoints/1:generateContent"))[1] == []


def test_the_body_is_compared_as_a_request_with_the_routes_allowances():
    bodies = ask("One", model="a"), ask("Two", model="b")
    assert request_changes(bodies=bodies, allow=["request:/model"]) == (
        "corrupted",
        [("/messages/0/content", "word replaced", "One", "Two")],
    )


def reply_examined(given, delivered, far=None, near=None, settings="", allow=()):
    rig = Rig(settings)
    far_flow, near_flow = rig.from_gateway({}), rig.sent({})
    give_reply(far_flow, given, **far or {})
    give_reply(near_flow, delivered, **near or {})
    both = far_flow.finish(), near_flow.finish()
    return examine_reply(*both, Allowances(allow), far_flow.was_broken_off)


def test_a_reply_is_compared_by_what_it_adds_up_to():
    whole = REPLY.body("openai-chat")
    assert reply_examined(EVENTS, [b"".join(EVENTS)]).verdict == "identical"
    assert reply_examined(EVENTS, whole).verdict == "equivalent"
    (change,) = reply_examined(EVENTS, whole.replace(b"there", b"you")).comparison().changes
    assert (change.before, change.after) == ("Hello there.", "Hello you.")
    renamed = whole.replace(b"scripted", b"x")
    assert reply_examined(EVENTS, renamed, allow=["response:/model"]).verdict == "equivalent"


@pytest.mark.parametrize(
    ("given_status", "delivered", "status", "verdict"),
    [
        (400, REPLY.body("openai-chat"), 200, "unverified"),
        (429, ERROR, 200, "identical"),
        (429, ERROR, 500, "identical"),
        (429, {}, 400, "corrupted"),
        (399, {}, 200, "corrupted"),
    ],
    ids=range(5),
)
def test_an_answer_after_the_upstream_failed_came_from_somewhere_else(
    given_status, delivered, status, verdict
):
    found = reply_examined(ERROR, delivered, {"status": given_status}, {"status": status})
    assert (found.verdict, "somewhere else" in str(found.reason)) == (
        verdict,
        verdict == "unverified",
    )


@pytest.mark.parametrize("sizes", [(5, 50), (50, 5)])
def test_a_reply_too_long_to_keep_is_unverified(sizes):
    replies = ({"a": "x" * size} for size in sizes)
    found = reply_examined(*replies, settings="[limits]\nreply_copy_bytes = 30")
    assert (found.verdict, "reply_copy_bytes" in found.reason) == ("unverified", True)


@pytest.mark.parametrize(
    ("delivered", "near_ending", "kinds"),
    [
        (EVENTS[:2], Ending.COMPLETE, ["cut stream ended cleanly"]),
        (EVENTS[:2], Ending.UPSTREAM_BROKE, []),
        ([*EVENTS[:2], sse(ERROR)], Ending.COMPLETE, []),
    ],
)
def test_a_gateway_must_pass_a_cut_on(delivered, near_ending, kinds):
    found = reply_examined(
        EVENTS[:2], delivered, {"how": Ending.UPSTREAM_BROKE}, {"how": near_ending}
    )
    assert list(found.about_the_whole) == [Change("", kind, Verdict.CORRUPTED) for kind in kinds]
    assert (found.verdict == "corrupted") == bool(kinds)


def test_a_gateway_is_not_blamed_for_a_cut_that_it_could_not_see():
    labels = {"reply_headers": JSON | {"Content-Length": "1"}}
    assert reply_examined(EVENTS[:2], EVENTS[:2], labels, labels).verdict == "identical"


def test_a_header_byte_that_is_not_utf_8_is_spelled_out():
    assert request_changes({"x-beta": "caf\udce9"})[1][0][2] == "x-beta: caf\\xe9"


def test_a_header_that_arrives_as_it_left_is_no_change():
    assert request_changes({"x-beta": "a,b"}, {"X-Beta": "b, a"}) == ("identical", [])


MESSAGES, INVOKE = PATHS["anthropic-messages"], "/model/claude-b/invoke"
HI = {"max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]}


@pytest.mark.parametrize("is_to_the_body", [False, True])
@pytest.mark.parametrize(("in_header", "is_a_change"), [("b,a", False), ("a", True)])
def test_betas_may_move_between_a_header_and_the_body(is_to_the_body, in_header, is_a_change):
    sides = [
        ({"anthropic-beta": in_header}, MESSAGES, HI | {"model": "claude-a"}),
        ({}, INVOKE, HI | {"anthropic_version": "bedrock-2023", "anthropic_beta": ["a", "b"]}),
    ]
    headers, paths, bodies = zip(*sides[:: 1 if is_to_the_body else -1], strict=True)
    found = request_examined(*headers, paths, bodies=bodies)
    assert [d.path for d in found.differences] == [("anthropic_beta",)] * is_a_change
    assert found.models == ("claude-a", "claude-b")[:: 1 if is_to_the_body else -1]


def test_the_same_bytes_are_no_answer_to_a_client_of_another_api():
    rig, reply = Rig(), REPLY.body("openai-chat")
    far, near = rig.from_gateway({}), rig.sent({}, MESSAGES)
    for flow in (far, near):
        give_reply(flow, reply)
    assert examine_reply(far.finish(), near.finish(), Allowances(), False).verdict.is_finding


@pytest.mark.parametrize("has_asked", [False, True])
def test_a_streams_usage_may_be_left_out_only_if_the_client_did_not_ask(has_asked):
    rig, chunk = Rig(), {"object": "chat.completion.chunk"}
    answer = chunk | {"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]}
    usage = chunk | {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2}}
    far, near = rig.from_gateway({}), rig.sent({"stream_options": {"include_usage": has_asked}})
    give_reply(far, [sse(answer, usage), b"data: [DONE]\n\n"])
    give_reply(near, [sse(answer), b"data: [DONE]\n\n"])
    found = examine_reply(far.finish(), near.finish(), Allowances(), False)
    assert found.verdict.is_finding is has_asked
