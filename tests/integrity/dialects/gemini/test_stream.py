import pytest

from hopdiff.integrity.dialects.gemini.stream import assemble
from support.wire import exact


def piece(*parts, **more):
    return exact({"candidates": [{"content": {"parts": parts}, **more}]})


def test_text_is_joined_until_a_signature_or_a_change_of_kind():
    thoughts = [piece({"text": text, "thought": True}) for text in "ab"]
    events = [
        *thoughts,
        piece({"text": "c"}, {"text": "d", "thoughtSignature": "s"}),
        piece({"text": "e"}),
    ]
    assert assemble(events).value["candidates"][0]["content"]["parts"] == [
        {"text": "ab", "thought": True},
        {"text": "cd", "thoughtSignature": "s"},
        {"text": "e"},
    ]


@pytest.mark.parametrize(
    ("events", "ended"),
    [
        ([], False),
        ([piece()], False),
        ([piece(finishReason="STOP")], True),
        ([piece(finishReason="STOP"), piece(index=1)], False),
        ([{"promptFeedback": {"blockReason": "SAFETY"}}], True),
        ([piece(), {"error": {"code": 500}}], True),
    ],
)
def test_what_ends_it(events, ended):
    assert assemble(events).ended is ended
