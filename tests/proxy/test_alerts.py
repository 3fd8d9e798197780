import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.proxy.alerts import Alert, Alerts
from hopdiff.proxy.checks import CHECKS
from hopdiff.proxy.config.settings import Config
from hopdiff.proxy.gateway.comparing import examine_reply
from hopdiff.proxy.http.refusals import Refusal
from hopdiff.proxy.pipeline.flow import in_place
from hopdiff.proxy.routes import Route
from hopdiff.proxy.vocabulary import Subject
from support.bodies import FENCED, ask
from support.flows import CHAT, Rig, give_reply
from support.proxies import DROP_CONTINUE, NAMES

KEY = "q7Lm2xVb9RtK4wZp8NcY"


class Checking(Rig):
    def exchange(self, *arguments, **options):
        return self.checked(super().exchange(*arguments, **options))


def logged(settings="", route=""):
    rig = Checking(settings, route)
    return rig, rig.events


def alerts_in(events):
    return [(event["level"], event["event"]) for event in events if event["level"] != "info"]


def test_a_quiet_exchange_has_no_alert():
    rig, events = logged(NAMES)
    exchange = rig.exchange(ask("Zephyrine and Zephyrine, see `Zephyrine`."))
    assert ([event["event"] for event in events], exchange.alerts) == (["integrity.scrubbed"], ())


def test_a_repeat_is_kept_and_counted_and_not_logged():
    events, counted, subject = [], [], Subject("e", "c", "/", "m")
    alerts = Alerts(Config(), [], events.append, lambda *labels: counted.append(labels))
    kinds = [("a", 1), ("a", 1), ("a", 2), ("b", 1), ("b", None), ("b", None)]
    kept = [a for event, key in kinds for a in alerts.send(subject, Alert(event, "", once_for=key))]
    assert [alert.is_repeat for alert in kept] == [False, True, False, False, False, False]
    assert (len(events), counted) == (5, [("/", event) for event, _ in kinds])


def test_a_route_ignores_its_own_alerts_besides_those_that_all_ignore():
    rig, events = logged('[watch]\nignore = ["stream.cut"]', 'ignore = ["route.hint"]')
    cut, lost = (
        rig.exchange(ask("Hi"), [b": hi\n\n"]),
        rig.exchange({}, path="/v1" + CHAT, status=404),
    )
    assert (bool(cut.cut), cut.alerts, lost.alerts, alerts_in(events)) == (True, (), (), [])
    assert rig.alerts.ignored_on("/other") == {"stream.cut"}


def test_a_resent_history_leaves_one_repeat_however_many_matches_it_has():
    rig, _ = logged(NAMES + 'in_code = "alert"')
    body = ask(*[f"`Zephyrine` {n}" for n in range(9)])
    first, again = (rig.exchange(body).alerts for _ in range(2))
    assert ([a.is_repeat for a in first], [a.is_repeat for a in again]) == ([False] * 9, [True])


@pytest.mark.parametrize("excerpts", [True, False])
def test_excerpts_can_be_kept_out_of_the_log_alone(excerpts):
    rig, events = logged(f"[log]\nexcerpts = {json.dumps(excerpts)}", DROP_CONTINUE)
    exchange = rig.exchange(ask(FENCED))
    assert (alerts_in(events), "x.skip" in repr(events)) == (
        [("error", "integrity.corrupted")],
        excerpts,
    )
    assert "x.skip" in exchange.hops["hopdiff", "request"].changes[0].before


def test_a_match_in_code_alerts_once_for_each_distinct_message():
    rig, events = logged(NAMES + 'in_code = "alert"')
    for texts in (
        ["`Zephyrine`"],
        ["`Zephyrine`", "Ok.", "Go."],
        ["`Zephyrine`", "Ok.", "`Zephyrine` 2"],
    ):
        rig.exchange(ask(*texts))
    found = [(e["pointer"], e["action"]) for e in events if e["event"] == "rule.in_code"]
    assert found == [("/messages/0/content", "sent on"), ("/messages/2/content", "sent on")]


def test_an_unknown_path_warns_once_and_shows_no_key():
    rig, events = logged(NAMES)
    for path in ("/a", "/a", "/b/sk-" + "a1" * 15):
        rig.exchange(b"x", path=path)
    assert [e["path"] for e in events if e["event"] == "rule.not_applied"] == ["/a", "/b/[SECRET]"]


def test_a_cut_a_refusal_and_a_failure_each_have_their_level():
    rig, events = logged(NAMES)
    rig.exchange(ask("Hi"), [b": hi\n\n"])
    rig.refused(b"{")
    (late := rig.sent(ask("Hi"))).refuse(Refusal("upstream-timeout", "late", 504))
    late.finish()
    assert alerts_in(events) == [
        ("error", "stream.cut"),
        ("warning", "integrity.unverified"),
        ("warning", "request.refused"),
        ("error", "request.failed"),
    ]


@pytest.mark.parametrize(
    ("path", "hints"),
    [
        ("/v1" + CHAT, ["doubled"]),
        ("/chat/completions", ["missing"]),
        ("/openai" + CHAT, ["was sent on"]),
        (CHAT, []),
    ],
)
def test_a_404_gets_its_hint_once(path, hints):
    rig, events = logged()
    for _ in range(2):
        rig.exchange(ask("Hi"), path=path, status=404)
    messages = [event["message"] for event in events if event["event"] == "route.hint"]
    assert all(hint in message for hint, message in zip(hints, messages, strict=True))


def test_a_placeholder_that_is_split_over_deltas():
    rig, events = logged(NAMES)
    reply = ScriptedReply("", (ScriptedCall("write", {"to": "[NAME]"}),), chars_per_delta=2)
    rig.exchange(ask("Hi"), reply.events("openai-chat"))
    assert alerts_in(events) == [("warning", "rule.placeholder")]


def test_a_placeholder_that_a_gateways_own_request_had_is_no_news():
    rig, events = logged(NAMES)
    far = rig.from_gateway(ask("Write to [NAME]."))
    reply = ScriptedReply("", (ScriptedCall("write", {"to": "[NAME]"}),))
    give_reply(far, reply.body("openai-chat"))
    assert (rig.checked(far.finish()).alerts, events) == ((), [])


def test_an_ignored_match_is_neither_edited_nor_counted():
    rig = Rig('[[rule]]\npreset = "email"\nrestore = false\nignore = ["NoReply@corp.com"]')
    flow = rig.sent(ask("Not noreply@corp.com or `noreply@corp.com`, but x.noreply@corp.com here."))
    assert b"Not noreply@corp.com or `noreply@corp.com`, but [EMAIL] here." in flow.outgoing
    give_reply(flow, {})
    assert flow.finish().sent_on == ()


def test_an_experiment_does_not_use_up_the_news():
    rig, _ = logged()
    for headers in ({"X-Hopdiff-Experiment": "1"}, {}, {}):
        rig.exchange({}, path="/v1" + CHAT, headers=headers, status=404)
    assert [event["level"] for event in rig.logged("route.hint")] == ["info", "warning"]


def test_a_route_that_ignores_an_alert_does_not_use_up_the_news():
    other = '[[route]]\nprefix = "/quiet"\nupstream = "http://127.0.0.1:9"\n'
    rule = '[[rule]]\nwords = ["Zephyrine"]\nreplace = "[NAME]"\nin_code = "alert"\n'
    rig, _ = logged(rule + other + 'ignore = ["rule.in_code"]')
    for route in rig.config.routes:
        rig.route = Route(route)
        rig.exchange(ask("See `Zephyrine`."))
    assert [event["route"] for event in rig.logged("rule.in_code")] == ["/"]


def test_a_key_is_taken_out_of_every_part_of_a_checks_alert(monkeypatch):
    def careless(seen):
        yield Alert("x", KEY, {"pointer": f"/{KEY}", "tokens": 7}, {"start": KEY})

    monkeypatch.setitem(CHECKS, careless, ["x"])
    rig, events = logged()
    (alert,) = rig.exchange(ask("Hi"), headers={"Authorization": f"Bearer {KEY}"}).alerts
    assert (KEY in repr([events, alert]), alert.fields["tokens"]) == (False, 7)


async def test_a_key_from_the_body_is_not_quoted_where_a_gateway_changed_an_error():
    rig, body = Rig(), {**ask("Hi"), "api_key": KEY}
    near, far = rig.sent(body), rig.from_gateway(body)
    for flow, said in ((far, f"{KEY} is not valid"), (near, f"{KEY} is valid")):
        give_reply(flow, {"error": {"message": said}}, status=401)
        await flow.read_reply(in_place)
    found = examine_reply(far.exchange, near.exchange, rig.route.allowances, False)
    await near.gateway_replied(in_place, far.exchange, found)
    assert rig.logged("integrity.altered")[0]["changes"][0]["kind"] == "error changed"
    assert KEY not in repr([rig.events, near.finish().hops])
