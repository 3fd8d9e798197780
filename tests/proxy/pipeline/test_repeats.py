from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.examination import examine
from hopdiff.integrity.verdicts import Change, Verdict
from hopdiff.proxy.pipeline.repeats import Repeats
from support.bodies import FENCED, ask, encode


def damage(body, old=b"continue", new=b"", direction="request"):
    sent, endpoint = encode(body), MAIN_ENDPOINTS["openai-chat"]
    return examine(sent, sent.replace(old, new), (endpoint, endpoint), direction, Allowances())


def test_a_resent_change_is_news_once_and_a_new_message_is_news_again():
    repeats, turns = Repeats(100), [FENCED, "Fine.", "Sure?", "Yes.", FENCED]
    news = [repeats.news_in(damage(ask(*turns[:n])), "/", "request") for n in (1, 3, 5)]
    assert [found and [d.path[1] for d in found.differences] for found in news] == [[0], None, [4]]


def test_another_route_or_another_text_is_news():
    repeats = Repeats(100)
    cases = [("/a", FENCED), ("/b", FENCED), ("/a", FENCED + " Thanks.")]
    assert all(repeats.news_in(damage(ask(text)), route, "request") for route, text in cases)


def test_a_setting_is_news_once_whatever_its_value():
    repeats = Repeats(100)
    news = [
        repeats.news_in(damage(ask("Hi"), b'"m"', name), "/", "request")
        for name in (b'"a"', b'"b"')
    ]
    assert [found and found.verdict for found in news] == ["altered", None]


def test_a_damaged_reply_is_always_news():
    found = damage({"choices": [{"text": FENCED}]}, direction="response")
    repeats = Repeats(100)
    assert [repeats.news_in(found, "/", "response").size for _ in range(2)] == [1, 1]


def test_the_verdict_of_the_news_is_that_of_what_is_new():
    repeats, header = Repeats(100), Change("", "header dropped", Verdict.ALTERED)
    repeats.news_in(damage(ask(FENCED)), "/", "request")
    assert repeats.news_in(damage(ask(FENCED)).also(header), "/", "request").verdict == "altered"
    assert repeats.news_in(damage(ask(FENCED)).also(header), "/", "request") is None
