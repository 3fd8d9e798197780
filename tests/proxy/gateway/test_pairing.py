import pytest

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS, find_endpoint
from hopdiff.integrity.diff import similarity
from hopdiff.integrity.diff.similarity import Texts
from hopdiff.proxy.gateway.pairing import GatewayRequest, pair
from support.bodies import APIS, ask, encode

CHAT = MAIN_ENDPOINTS["openai-chat"]


def paired(bodies, arrival, named=None, api="openai-chat"):
    """Say which of the requests an arrival is paired with, and by what. Ids are their numbers."""
    requests = [GatewayRequest(str(n), CHAT, encode(b)) for n, b in enumerate(bodies)]
    found = pair(requests, GatewayRequest(named, MAIN_ENDPOINTS[api], encode(arrival)))
    return found and ([requests.index(twin) for twin in found.twins], found.by)


def test_the_header_wins_over_everything():
    assert paired([ask("One."), ask("Two.")], ask("One."), named="1") == ([1], "header")


def test_equal_bytes_pair_with_every_twin():
    assert paired([ask("One."), ask("Two."), ask("One.")], ask("One.")) == ([0, 2], "bytes")


@pytest.mark.parametrize("api", APIS)
def test_equal_texts_pair_in_any_api(api):
    arrival = ask("Two.", api=api, user="gateway")
    assert paired([ask("One."), ask("Two."), ask("Two.")], arrival, api=api) == ([1, 2], "segments")


def test_the_closest_words_pair():
    bodies = [ask(f"Please continue with task {n} right now.") for n in range(5)]
    assert paired(bodies, ask("Please with task 3 right now.")) == ([3], "words")


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_lead_of_one_token_is_not_enough_and_one_of_a_word_is(order):
    arrival = ask("tell me about the old red bridge")
    near = ask("tell me about the old red bridge today")
    by_a_token = ask("tell me about the old red", "bridge today")
    by_a_word = ask("tell me about the old red bridge today please")
    distances = [
        similarity.distance(Texts(encode(body), CHAT), Texts(encode(arrival), CHAT))
        for body in (near, by_a_token, by_a_word)
    ]
    assert distances == [2, 3, 4]

    # In the first case the one that is a token behind wins the tie, by its settings.
    behind, arrival = by_a_token | {"a": 1, "b": 2, "c": 3}, arrival | {"a": 1, "b": 2, "c": 3}
    assert paired([[near, behind][n] for n in order], arrival) == ([order.index(1)], "words")
    behind = by_a_word | {"a": 1, "b": 2, "c": 3}
    assert paired([[near, behind][n] for n in order], arrival) == ([order.index(0)], "words")


def test_settings_break_a_tie_of_equal_texts():
    bodies = [ask("Hi.", seed=seed) for seed in range(3)]
    assert paired(bodies, ask("Hi.", seed=1, user="gateway")) == ([1], "segments")
    assert paired(bodies[:2], ask("Hi.", seed=1, user="gateway")) == ([1], "segments")


def test_a_tie_that_nothing_breaks_is_not_guessed():
    assert (
        paired([ask("Say hi to Ann now"), ask("Say hi to Bob now")], ask("Say hi to now")) is None
    )


@pytest.mark.parametrize("text", ["Say hi to all now.", "Say hi to all."])
@pytest.mark.parametrize(("count", "is_paired"), [(64, True), (65, False)])
def test_too_many_ties_are_not_weighed(text, count, is_paired):
    found = paired(
        [ask("Say hi to all now.", seed=n) for n in range(count)], ask(text, seed=7, n=1)
    )
    assert (found and found[0]) == ([7] if is_paired else None)


def test_the_only_request_in_flight_is_not_paired_with_a_stranger():
    assert paired([ask("What is the capital of France?")], ask("Write a poem about rain.")) is None
    assert paired([], ask("Hi.")) is None


def test_nothing_is_guessed_past_an_unknown_id():
    assert paired([ask("One.")], ask("One."), named="another") is None


def test_requests_that_differ_only_in_what_the_gateway_dropped_are_twins():
    assert paired([ask("Hi.", user="a"), ask("Hi.", user="b")], ask("Hi.")) == ([0, 1], "segments")


def agent_turn(api, ticket, system="Be brief."):
    call = {"name": "read", "arguments": '{"path": "cart.js", "line": 7}'}
    chat = [
        {"role": "system", "content": system},
        {"role": "user", "content": f"Please continue with ticket {ticket}."},
        {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": call}]},
        {"role": "tool", "tool_call_id": "c", "content": "let total = 0;"},
    ]
    use = {"type": "tool_use", "id": "c", "name": "read", "input": {"line": 7, "path": "cart.js"}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "let total = 0;"}
    turns = [
        chat[1],
        {"role": "assistant", "content": [use]},
        {"role": "user", "content": [result]},
    ]
    body = {"messages": chat} if api == "openai-chat" else {"system": system, "messages": turns}
    return GatewayRequest(None, MAIN_ENDPOINTS[api], encode(body))


@pytest.mark.parametrize("lost", [b"", b"continue "])
@pytest.mark.parametrize("has_a_habit", [False, True])
def test_a_translated_request_is_not_taken_for_a_near_twin_in_its_new_api(lost, has_a_habit):
    sent = agent_turn("anthropic-messages", 1)
    if has_a_habit:
        texts = ["x-anthropic-billing-header: cc_version=2.1; cc_entrypoint=cli;", "Be brief."]
        sent = agent_turn("anthropic-messages", 1, [{"type": "text", "text": t} for t in texts])
    arrival = agent_turn("openai-chat", 1)
    arrival.body = arrival.body.replace(lost, b"")
    assert pair([agent_turn("openai-chat", 2), sent], arrival).twins == [sent]


def test_the_same_texts_in_two_apis_are_twins():
    twins = [agent_turn(api, 1) for api in ("openai-chat", "anthropic-messages")]
    arrival = agent_turn("openai-chat", 1)
    arrival.body += b" "
    assert pair(twins, arrival).twins == twins


def test_a_count_of_tokens_is_not_the_request_that_it_counts():
    body = encode(ask("Hi."))
    counting = GatewayRequest(None, find_endpoint("/v1/messages/count_tokens"), body)
    assert pair([GatewayRequest("0", MAIN_ENDPOINTS["anthropic-messages"], body)], counting) is None


def test_among_many_that_share_a_document_only_a_few_are_tokenised_again(monkeypatch):
    document, measured = " ".join(f"word{n}" for n in range(2_500)), []
    distance = similarity.distance
    monkeypatch.setattr(similarity, "distance", lambda *two: measured.append(1) or distance(*two))
    bodies = [ask(f"{document} Please continue with task {n}.") for n in range(200)]
    assert paired(bodies, ask(f"{document} Please with task 77.")) == ([77], "words")
    assert len(measured) <= 6
