import pytest

from hopdiff.integrity.dialects.endpoint import read_payload
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.restoring.check import differs_only_by_values
from support.bodies import encode
from support.stand_ins import given

STAND_INS = given("Ann", "Bob")
ANN, BOB = STAND_INS


def message(text, thought=ANN, **more):
    blocks = [{"type": "thinking", "thinking": thought}, {"type": "text", "text": text}]
    return encode({"content": blocks, **more})


@pytest.mark.parametrize(
    ("delivered", "holds"),
    [
        (message("Ann owes Bob."), True),
        (message("Bob owes Ann."), False),
        (message("Ann owes Bob"), False),
        (message(f"Ann owes {BOB}."), False),
        (message("Ann owes Bob.", thought="Ann"), False),
        (message("Ann owes Bob.", model="m"), False),
    ],
)
def test_only_each_value_in_its_own_place_passes(delivered, holds):
    endpoint, reply = MAIN_ENDPOINTS["anthropic-messages"], message(f"{ANN} owes {BOB}.")
    assert (
        differs_only_by_values(
            read_payload(reply, endpoint.dialect), delivered, STAND_INS, endpoint
        )
        is holds
    )
