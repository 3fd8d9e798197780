import pytest

from hopdiff.integrity.dialects.replies import was_stopped_early


@pytest.mark.parametrize(
    ("reply", "early"),
    [
        ({"choices": [{"finish_reason": "stop"}]}, False),
        ({"choices": [{"finish_reason": "length"}]}, True),
        ({"choices": [{"finish_reason": "content_filter"}]}, True),
        ({"incomplete_details": {"reason": "content_filter"}}, True),
        ({"stop_reason": "refusal"}, True),
        ({"candidates": [{"finishReason": "SAFETY"}]}, True),
    ],
)
def test_a_cap_or_a_filter_stops_a_reply_early(reply, early):
    assert was_stopped_early(reply) == early
