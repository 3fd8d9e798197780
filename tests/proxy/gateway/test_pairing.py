import pytest

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.diff.similarity import Similarity, Texts
from hopdiff.proxy.gateway.bracket import Bracket
from hopdiff.proxy.gateway.pairing import pair
from support.bodies import APIS, ask, encode
from support.flows import Rig, as_bytes

CHAT_ENDPOINT = MAIN_ENDPOINTS["openai-chat"]


@pytest.fixture
def paired():
    """Says which of the requests in flight an arrival is paired with, and by what."""
    rig = Rig()

    def run(bodies, arrival, named=None, api="openai-chat"):
        bracket = Bracket(rig.route, rig.config.limits)
        flights = [bracket.track(rig.sent(body), encode(body)) for body in bodies]
        name = flights[named].flow.id if isinstance(named, int) else named
        found = pair(flights, name, as_bytes(arrival), MAIN_ENDPOINTS[api])
        return found and ([flights.index(twin) for twin in found.twins], found.by)

    return run


def test_the_header_wins_over_everything(paired):
    assert paired([ask("One."), ask("Two.")], ask("One."), named=1) == ([1], "header")


def test_equal_bytes_pair_with_every_twin(paired):
    assert paired([ask("One."), ask("Two."), ask("One.")], ask("One.")) == ([0, 2], "bytes")


@pytest.mark.parametrize("api", APIS)
def test_equal_texts_pair_in_any_api(paired, api):
    arrival = ask("Two.", api=api, user="gateway")
    assert paired([ask("One."), ask("Two."), ask("Two.")], arrival, api=api) == ([1, 2], "segments")


def test_the_closest_words_pair(paired):
    bodies = [ask(f"Please continue with task {n} right now.") for n in range(5)]
    assert paired(bodies, ask("Please with task 3 right now.")) == ([3], "words")


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_lead_of_one_token_is_not_enough_and_one_of_a_word_is(paired, order):
    arrival = ask("tell me about the old red bridge")
    near = ask("tell me about the old red bridge today")
    by_a_token = ask("tell me about the old red", "bridge today")
    by_a_word = ask("tell me about the old red bridge today please")
    similarity = Similarity(Texts(encode(arrival), CHAT_ENDPOINT))
    distances = [
        similarity.distance(Texts(encode(b), CHAT_ENDPOINT)) for b in (near, by_a_token, by_a_word)
    ]
    assert distances == [2, 3, 4]

    # In the first case the one that is a token behind wins the tie, by its settings.
    behind, arrival = by_a_token | {"a": 1, "b": 2, "c": 3}, arrival | {"a": 1, "b": 2, "c": 3}
    assert paired([[near, behind][n] for n in order], arrival) == ([order.index(1)], "words")
    behind = by_a_word | {"a": 1, "b": 2, "c": 3}
    assert paired([[near, behind][n] for n in order], arrival) == ([order.index(0)], "words")


def test_settings_break_a_tie_of_equal_texts(paired):
    bodies = [ask("Hi.", seed=seed) for seed in range(3)]
    assert paired(bodies, ask("Hi.", seed=1, user="gateway")) == ([1], "segments")
    assert paired(bodies[:2], ask("Hi.", seed=1, user="gateway")) == ([1], "segments")


def test_a_tie_that_nothing_breaks_is_not_guessed(paired):
    assert paired([ask("Hi.", seed=1), ask("Hi.", seed=2)], ask("Hi.")) is None
    assert (
        paired([ask("Say hi to Ann now"), ask("Say hi to Bob now")], ask("Say hi to now")) is None
    )


@pytest.mark.parametrize("text", ["Say hi to all now.", "Say hi to all."])
@pytest.mark.parametrize(("count", "is_paired"), [(64, True), (65, False)])
def test_too_many_ties_are_not_weighed(paired, text, count, is_paired):
    found = paired(
        [ask("Say hi to all now.", seed=n) for n in range(count)], ask(text, seed=7, n=1)
    )
    assert (found and found[0]) == ([7] if is_paired else None)


def test_the_only_request_in_flight_is_not_paired_with_a_stranger(paired):
    assert paired([ask("What is the capital of France?")], ask("Write a poem about rain.")) is None
    assert paired([], ask("Hi.")) is None
