from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.compare import examine
from hopdiff.integrity.digests import digest
from hopdiff.integrity.verdicts import Change, Verdict
from hopdiff.proxy.pipeline.early_alerts import news_in
from hopdiff.proxy.vocabulary import Subject
from support.bodies import FENCED, LOOP, ask, encode, with_tool_result
from support.flows import Rig

ENDPOINT = MAIN_ENDPOINTS["openai-chat"]
HEADER = Change("", "header dropped", Verdict.ALTERED)


def news(alerts, body, old=b"continue", new=b"", route="/", direction="request", also=(), talk="c"):
    sent = encode(body)
    found = examine(sent, sent.replace(old, new), (ENDPOINT, ENDPOINT), direction, Allowances())
    return news_in(found.also(*also), Subject("e", talk, route), digest(sent), alerts.is_news)


def test_a_resent_change_is_news_once_and_a_new_message_is_news_again():
    repeats, turns = Rig().alerts, [FENCED, "Fine.", "Sure?", "Yes.", FENCED]
    told = [news(repeats, ask(*turns[:n])) for n in (1, 1, 3, 5)]
    assert [found and [d.path[1] for d in found.differences] for found in told] == [
        [0],
        None,
        None,
        [4],
    ]


def test_another_route_or_another_text_is_news():
    repeats = Rig().alerts
    cases = [("/a", FENCED), ("/b", FENCED), ("/a", FENCED + " Thanks.")]
    assert all(news(repeats, ask(text), route=route) for route, text in cases)


def test_each_conversation_that_reads_the_same_file_gets_its_own_alert():
    repeats, bodies = Rig().alerts, [with_tool_result(LOOP) for _ in range(2)]
    bodies[1]["messages"][0]["content"] = "Read it, and say what it does."
    assert all(news(repeats, body, talk=str(n)) for n, body in enumerate(bodies))
    for body in bodies:
        body["messages"] += ask("", "It loops.", "Why?")["messages"][1:]
    assert not any(news(repeats, body, talk=str(n)) for n, body in enumerate(bodies))


def test_a_request_that_is_only_sent_again_is_no_news_though_it_opens_a_conversation():
    repeats = Rig().alerts
    assert [bool(news(repeats, ask(FENCED), talk=name)) for name in "ab"] == [True, False]
    assert not news(repeats, ask(FENCED, "Fine.", "Sure?"), talk="b")


def test_a_setting_is_news_once_whatever_its_value():
    repeats = Rig().alerts
    told = [news(repeats, ask("Hi"), b'"m"', name) for name in (b'"a"', b'"b"')]
    assert [found and found.verdict for found in told] == ["altered", None]


def test_a_damaged_reply_is_always_news():
    repeats, reply = Rig().alerts, {"choices": [{"text": FENCED}]}
    assert [news(repeats, reply, direction="response").size for _ in range(2)] == [1, 1]


def test_the_verdict_of_the_news_is_that_of_what_is_new():
    repeats = Rig().alerts
    news(repeats, ask(FENCED))
    assert news(repeats, ask(FENCED), also=[HEADER]).verdict == "altered"
    assert news(repeats, ask(FENCED), also=[HEADER]) is None
