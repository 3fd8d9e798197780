import pytest

from support.translations import CHAT, MESSAGES, blocks, compared, completion, message


@pytest.mark.parametrize(
    ("stop", "finish", "verdict"),
    [
        ("end_turn", "stop", "equivalent"),
        ("stop_sequence", "stop", "equivalent"),
        ("max_tokens", "length", "equivalent"),
        ("refusal", "content_filter", "equivalent"),
        ("max_tokens", "stop", "corrupted"),
        ("refusal", "stop", "corrupted"),
        ("end_turn", "tool_calls", "corrupted"),
        ("end_turn", None, "corrupted"),
        ("pause_turn", "stop", "altered"),
    ],
)
def test_a_reply_ends_for_the_same_reason(stop, finish, verdict):
    sent, received = message(*blocks("So."), stop=stop), completion(finish, content="So.")
    assert compared(sent, received, direction="response").verdict == verdict


@pytest.mark.parametrize(
    ("stop", "verdict"), [("refusal", "equivalent"), ("end_turn", "corrupted")]
)
def test_a_refusal_must_not_become_an_answer(stop, verdict):
    sent, received = completion(refusal="No."), message(*blocks("No."), stop=stop)
    assert compared(sent, received, (CHAT, MESSAGES), "response").verdict == verdict


@pytest.mark.parametrize(
    ("received", "verdict"),
    [
        ({"error": {"message": "Upstream said: Overloaded"}}, "equivalent"),
        ({"error": {"message": "Something went wrong."}}, "altered"),
        (completion(content=""), "corrupted"),
    ],
)
def test_an_error_stays_an_error(received, verdict):
    sent = {"type": "error", "error": {"message": "Overloaded"}}
    assert compared(sent, received, direction="response").verdict == verdict
