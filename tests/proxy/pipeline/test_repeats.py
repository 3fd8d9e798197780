from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.examination import examine
from hopdiff.integrity.verdicts import Change, Verdict
from hopdiff.proxy.pipeline.repeats import Repeats
from support.bodies import FENCED, LOOP, ask, encode, with_tool_result

ENDPOINT = MAIN_ENDPOINTS["openai-chat"]
HEADER = Change("", "header dropped", Verdict.ALTERED)


def news(repeats, body, old=b"continue", new=b"", route="/", direction="request", also=()):
    sent = encode(body)
    found = examine(sent, sent.replace(old, new), (ENDPOINT, ENDPOINT), direction, Allowances())
    transcript = ENDPOINT.read(sent, "request")
    return repeats.news_in(found.also(*also), route, direction, lambda: transcript)


def test_a_resent_change_is_news_once_and_a_new_message_is_news_again():
    repeats, turns = Repeats(100), [FENCED, "Fine.", "Sure?", "Yes.", FENCED]
    told = [news(repeats, ask(*turns[:n])) for n in (1, 1, 3, 5)]
    assert [found and [d.path[1] for d in found.differences] for found in told] == [
        [0],
        None,
        None,
        [4],
    ]


def test_another_route_or_another_text_is_news():
    repeats = Repeats(100)
    cases = [("/a", FENCED), ("/b", FENCED), ("/a", FENCED + " Thanks.")]
    assert all(news(repeats, ask(text), route=route) for route, text in cases)


def test_each_conversation_that_reads_the_same_file_gets_its_own_alert():
    repeats, bodies = Repeats(100), [with_tool_result(LOOP) for _ in range(2)]
    bodies[1]["messages"][0]["content"] = "Read it, and say what it does."
    assert all(news(repeats, body) for body in bodies)
    for body in bodies:
        body["messages"] += ask("", "It loops.", "Why?")["messages"][1:]
    assert not any(news(repeats, body) for body in bodies)


def test_conversations_that_open_alike_and_then_part_are_two():
    repeats = Repeats(100)
    assert all(news(repeats, ask("Hi.", answer, FENCED)) for answer in ("Hello.", "Yes?"))


def test_a_client_may_reword_its_newest_message_once_it_is_answered():
    repeats, opening = Repeats(100), [FENCED, "Fine."]
    assert news(repeats, ask(*opening, "Sure? It is noon."))
    assert not news(repeats, ask(*opening, "Sure?", "Yes.", "Thanks."))


def test_a_setting_is_news_once_whatever_its_value():
    repeats = Repeats(100)
    told = [news(repeats, ask("Hi"), b'"m"', name) for name in (b'"a"', b'"b"')]
    assert [found and found.verdict for found in told] == ["altered", None]


def test_a_damaged_reply_is_always_news():
    repeats, reply = Repeats(100), {"choices": [{"text": FENCED}]}
    assert [news(repeats, reply, direction="response").size for _ in range(2)] == [1, 1]


def test_the_verdict_of_the_news_is_that_of_what_is_new():
    repeats = Repeats(100)
    news(repeats, ask(FENCED))
    assert news(repeats, ask(FENCED), also=[HEADER]).verdict == "altered"
    assert news(repeats, ask(FENCED), also=[HEADER]) is None
