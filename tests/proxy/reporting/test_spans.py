import pytest

from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.proxy.reporting.tracing.spans import known_part


@pytest.mark.parametrize(
    ("api", "kept", "cut"),
    [
        ("openai-chat", "/messages/2/content/0/text", ""),
        ("openai-chat", "", "/quokka/0"),
        ("openai-chat", "/messages", "/5550123456/content"),
        ("openai-chat", "/tools/0/function/parameters/properties", "/quokka/description"),
        ("anthropic-messages", "/messages/1/content/0", "/input/quokka"),
        ("gemini", "/contents/0/parts/1/functionCall/args", "/1234"),
    ],
)
def test_a_pointer_stops_before_a_users_key(api, kept, cut):
    assert known_part(kept + cut, DIALECTS[api].request) == kept
