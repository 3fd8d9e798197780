import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import ask
from support.counted import alerts_of
from support.flows import Rig
from support.wire import sse

TOOLS = [{"type": "function", "function": {"name": "tide"}}]


def kinds(message, ending="stop", question="When is high tide?", tools=TOOLS, **fields):
    request = {"model": "m", "messages": [{"role": "user", "content": question}], "tools": tools}
    reply = {"choices": [{"message": message, "finish_reason": ending}], **fields}
    return [alert.fields["kind"] for alert in alerts_of(Rig(), request, reply)]


def calling(arguments):
    return {"tool_calls": [{"id": "c", "function": {"name": "tide", "arguments": arguments}}]}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("At noon.<|im_end|>", "template_token"),
        ("At noon.<｜end▁of▁sentence｜>", "template_token"),
        ("At noon.<end_of_turn>", "template_token"),
        ("Let me see.</think>At noon.", "template_token"),
        ("<tool_call>\n<function=tide>", "call_as_text"),
        ('```json\n{"name": "tide", "arguments": {}}\n```', "call_as_text"),
        ('[tide(port="Oban")]', "call_as_text"),
    ],
)
def test_markup_is_a_fault_unless_it_is_discussed(text, kind):
    assert kinds({"content": text}) == [kind]
    assert kinds({"content": text}, question=f"What is this? {text}") == []
    assert kinds({"content": text}, tools=[]) == [kind] * (kind == "template_token")


@pytest.mark.parametrize(
    "text", ["Write `<|im_end|>` there.", "<think>Hm.</think>Noon.", "<s>One</s>", "f <| x |> g"]
)
def test_what_only_looks_like_markup_is_no_fault(text):
    assert kinds({"content": text}) == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"<!doctype html><title>Sign in</title>", ["error"]),
        (ScriptedReply("At noon.", model="m").body("openai-chat"), []),
    ],
)
def test_a_web_page_is_no_answer_but_a_mislabelled_reply_is(body, expected):
    rig = Rig()
    exchange = rig.exchange(ask("When?"), body, reply_headers={"Content-Type": "text/html"})
    assert [alert.fields["kind"] for alert in rig.checked(exchange).alerts] == expected


def test_endings_and_errors():
    assert kinds({"content": "Noon."}, "end_turn") == ["ending"]
    assert kinds({"content": "Noon."}, "eos") == []
    assert kinds({"content": "Noon."}, "tool_calls") == ["missing_call"]
    assert kinds({}, "error") == kinds({}, error={"message": "Overloaded"}) == ["error"]


def test_arguments():
    assert kinds(calling('{"port": "Ob'), "tool_calls") == ["arguments"]
    assert kinds(calling('{"port": "Ob'), "length") == kinds(calling(""), "tool_calls") == []
    assert kinds(calling('{"port": "Oban</tool_call>"}')) == ["markup_in_argument"]
    assert kinds(calling('{"file": "<tool_call>a</tool_call>"}')) == []


@pytest.mark.parametrize(
    ("api", "lost"),
    [("anthropic-messages", b"content_block_start"), ("openai-responses", b"output_item.added")],
)
def test_a_stream_that_adds_to_what_it_never_opened(api, lost):
    stream = [event for event in ScriptedReply("At noon.").events(api) if lost not in event]
    (alert,) = alerts_of(Rig(), {"model": "m"}, stream, api)
    assert (alert.event, alert.fields["kind"]) == ("reply.malformed", "stream")


@pytest.mark.parametrize(
    "text",
    ['<parameter name="browser"/>', "[TOOL_CHANGER]", "Split on </think> and keep the rest."],
)
def test_other_languages_markup_is_no_fault(text):
    assert kinds({"content": text}) == []


def test_an_everyday_token_is_not_a_templates():
    found = kinds({"content": "Done.<|im_end|>"}, question="Fix the token in my email template.")
    assert found == ["template_token"]


def test_arguments_that_come_after_the_ending_break_a_client():
    call = {"index": 0, "id": "c", "type": "function", "function": {"name": "tide"}}
    deltas = {"tool_calls": [call]}, {"tool_calls": [{"index": 0, "function": {"arguments": "{}"}}]}
    choices = ({"index": 0, "delta": delta, "finish_reason": "tool_calls"} for delta in deltas)
    stream = [sse({"object": "chat.completion.chunk", "choices": [one]}) for one in choices]
    request = {"model": "m", "messages": [{"role": "user", "content": "When?"}]}
    assert [alert.fields["kind"] for alert in alerts_of(Rig(), request, stream)] == ["stream"]
