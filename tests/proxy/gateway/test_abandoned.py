import pytest

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.proxy.gateway import abandoned
from hopdiff.proxy.gateway.pairing import Request


@pytest.mark.parametrize(
    ("limit", "value", "kept"),
    [("_MOST_REQUESTS", 3, "bcd"), ("_MOST_BYTES", 25, "cd"), ("_SECONDS", -1, "")],
)
def test_the_oldest_are_forgotten_at_each_limit(monkeypatch, limit, value, kept):
    monkeypatch.setattr(abandoned, limit, value)
    memory = abandoned.Abandoned()
    for name in "abcd":
        memory.add(Request(name, MAIN_ENDPOINTS["openai-chat"], b"0123456789"))
    assert "".join(request.exchange_id for request in memory if request.is_abandoned) == kept
