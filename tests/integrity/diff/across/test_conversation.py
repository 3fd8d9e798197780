import base64
import json

import pytest

from hopdiff.integrity.dialects.writing import OfferedTool, Prompt, ToolUse
from support.bodies import APIS, ask
from support.transcripts import request_for
from support.translations import (
    CHAT,
    GEMINI,
    MESSAGES,
    RESPONSES,
    blocks,
    chat_call,
    chat_calls,
    chat_image,
    chat_result,
    compared,
    completion,
    contents,
    found,
    image,
    message,
    tool_result,
    tool_use,
    turns,
)

PROMPT = Prompt(
    ["Look.", ToolUse("read", {"path": "a.js"}, "if (x) continue;"), "It skips."],
    "Be brief.",
    [OfferedTool("read", "Opens files.", {"type": "object", "description": "Some path."})],
    settings={"max_tokens": 9},
)


@pytest.mark.parametrize("sent_api", APIS)
@pytest.mark.parametrize("received_api", APIS)
@pytest.mark.parametrize(
    "word", [None, "brief", "Look", "a.js", "continue", "skips", "Opens", "Some"]
)
def test_a_word_that_is_lost_anywhere_is_found_at_its_place_as_sent(sent_api, received_api, word):
    sent, received = (request_for(PROMPT, api, "m") for api in (sent_api, received_api))
    received = json.loads(json.dumps(received).replace(word, "")) if word else received
    comparison = compared(sent, received, (sent_api, received_api))
    assert comparison.verdict == ("corrupted" if word else "equivalent")
    assert len(comparison.changes) == (1 if word else 0)
    for change in comparison.changes:
        for step in change.pointer.split("/")[1:]:
            sent = sent[int(step) if isinstance(sent, list) else step]
        assert word in json.dumps(sent)


def test_what_is_dropped_or_added_is_named():
    sent = request_for(Prompt(PROMPT.turns, PROMPT.system), MESSAGES, "m")
    received = turns(("user", "Look."), ("assistant", "It skips."), ("user", "Thanks."))
    assert set(found(sent, received | {"max_tokens": sent["max_tokens"]})) == {
        "corrupted: text dropped at /system",
        "corrupted: tool call dropped at /messages/1/content/0",
        "corrupted: tool result dropped at /messages/2/content/0",
        "corrupted: text added at /messages/2/content",
    }


def test_within_a_turn_the_order_of_kinds_does_not_matter_and_that_of_turns_does():
    sent = turns(
        ("assistant", [tool_use("a"), *blocks("So.")]),
        ("user", [*blocks("Go."), tool_result("a", "x")]),
    )
    received = [chat_calls(chat_call("1"), content="So."), chat_result("1", "x"), ("user", "Go.")]
    assert found(sent, turns(*received)) == []
    assert compared(sent, turns(received[2], *received[:2])).verdict == "corrupted"


def test_the_models_name_is_recorded_and_is_no_change():
    comparison = compared(ask("Hi.", model="large"), ask("Hi.", model="other"))
    assert (comparison.verdict, comparison.models) == ("equivalent", ("large", "other"))


@pytest.mark.parametrize("became", [[], blocks("A hologram.")])
def test_a_block_of_an_unknown_type_is_unverified_and_named(became):
    sent = turns(("user", [*blocks("See."), {"type": "hologram", "depth": 3}]))
    comparison = compared(sent, turns(("user", [*blocks("See."), *became])))
    assert (comparison.verdict, comparison.reason) == (
        "unverified",
        "hopdiff cannot compare the content of the type hologram at /messages/0/content/1",
    )


def test_damage_beside_what_cannot_be_read_is_still_found():
    sent = turns(("user", [*blocks("See this."), {"type": "hologram"}]))
    assert compared(sent, turns(("user", "See."))).verdict == "corrupted"


@pytest.mark.parametrize(
    ("history", "verdict"), [(["Before.", "Yes."], "unverified"), ([], "corrupted")]
)
def test_a_history_that_the_server_kept_must_be_written_out(history, verdict):
    sent = ask("Go on.", api=RESPONSES, previous_response_id="resp_1")
    assert compared(sent, ask(*history, "Go on."), (RESPONSES, CHAT)).verdict == verdict


@pytest.mark.parametrize(("text", "verdict"), [("Go on.", "unverified"), ("Go.", "corrupted")])
def test_an_opening_that_went_into_a_cache_is_not_lost(text, verdict):
    sent = ask("Go on.", system="Be brief.", tools=[{"name": "read"}])
    received = ask(text, api=GEMINI, cachedContent="cachedContents/1")
    assert compared(sent, received, (MESSAGES, GEMINI)).verdict == verdict


@pytest.mark.parametrize(("at", "verdict"), [(0, "equivalent"), (1, "corrupted")])
def test_a_signature_stays_on_its_call(at, verdict):
    calls = [chat_call(str(n), n=n) for n in range(2)]
    calls[0]["extra_content"] = {"google": {"thought_signature": "c2ln"}}
    parts = [{"functionCall": {"name": "read", "args": {"n": n}}} for n in range(2)]
    parts[at]["thoughtSignature"] = "c2ln"
    bodies = turns(chat_calls(*calls)), contents(("model", parts))
    assert compared(*bodies, (CHAT, GEMINI)).verdict == verdict


@pytest.mark.parametrize(("at", "verdict"), [(0, "equivalent"), (1, "corrupted")])
def test_an_image_stays_in_its_result(at, verdict):
    uses = ("assistant", [tool_use("a", n=0), tool_use("b", n=1)])
    sent = turns(uses, ("user", [tool_result("a", [image()]), tool_result("b", [])]))
    calls = [chat_call(key, n=n)["function"] | {"call_id": key} for n, key in enumerate("ab")]
    results = [{"type": "function_call_output", "call_id": key, "output": []} for key in "ab"]
    results[at]["output"] = [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]
    received = {"input": [*(call | {"type": "function_call"} for call in calls), *results]}
    assert compared(sent, received, (MESSAGES, RESPONSES)).verdict == verdict


def test_images_that_lose_the_text_between_them_are_altered():
    sent = turns(("user", [*blocks("Before:"), image(), *blocks("After:"), image("BBBB")]))
    images = [chat_image(), chat_image("data:image/png;base64,BBBB")]
    assert found(sent, turns(("user", [*blocks("Before:", "After:"), *images]))) == [
        "altered: attachment moved at /messages/0/content/3/source"
    ]


@pytest.mark.parametrize(("text", "verdict"), [('{"a": 1}', "altered"), ("{}", "corrupted")])
def test_a_forced_call_may_come_back_as_the_answer(text, verdict):
    replies = message(tool_use("a", "json", a=1), stop="tool_use"), completion(content=text)
    assert compared(*replies, direction="response").verdict == verdict


URL = "https://a.example/page"


@pytest.mark.parametrize(
    ("became", "verdict"),
    [
        ([chat_image()], "equivalent"),
        ([chat_image("data:image/png;base64,AAAB")], "corrupted"),
        ([chat_image("data:image/jpeg;base64,AAAA")], "corrupted"),
        ([chat_image(), chat_image()], "corrupted"),
        (blocks("data:image/png;base64,AAAA"), "corrupted"),
        ([], "corrupted"),
        ([chat_image(URL)], "unverified"),
    ],
)
def test_an_image_is_known_by_its_bytes_and_its_type(became, verdict):
    assert compared(turns(("user", [image()])), turns(("user", became))).verdict == verdict


def test_two_images_must_keep_their_order():
    sent = turns(("user", [image("AAAA"), image("BBBB")]))
    received = turns(("user", [chat_image("data:image/png;base64,BBBB"), chat_image()]))
    assert compared(sent, received).verdict == "corrupted"


@pytest.mark.parametrize(("api", "verdict"), [(MESSAGES, "altered"), (CHAT, "corrupted")])
def test_a_lost_sound_is_damage_only_where_it_had_a_place(api, verdict):
    sound = {"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}}
    sent = contents(("user", [{"text": "Hear."}, sound]))
    assert compared(sent, turns(("user", "Hear.")), (GEMINI, api)).verdict == verdict


@pytest.mark.parametrize(("text", "verdict"), [(b"A note.", "equivalent"), (b"A.", "corrupted")])
def test_a_text_document_may_become_a_file(text, verdict):
    document = {"type": "document", "source": {"type": "text", "data": "A note."}}
    file = {"inlineData": {"mimeType": "text/plain", "data": base64.b64encode(text).decode()}}
    sent, received = turns(("user", [document])), contents(("user", [file]))
    assert compared(sent, received, (MESSAGES, GEMINI)).verdict == verdict


@pytest.mark.parametrize(
    ("pages", "verdict"),
    [
        ([(URL, "Page")], "equivalent"),
        ([(URL, "")], "altered"),
        ([(URL, "Other")], "corrupted"),
        ([(URL, "Page"), ("https://b.example", "")], "corrupted"),
        ([], "corrupted"),
    ],
)
def test_a_reply_keeps_the_pages_that_it_cites(pages, verdict):
    citation = {"type": "web_search_result_location", "url": URL, "title": "Page"}
    sent = message({"type": "text", "text": "So.", "citations": [citation]})
    notes = [{"type": "url_citation", "url_citation": {"url": u, "title": t}} for u, t in pages]
    received = completion(content="So.", annotations=notes)
    assert compared(sent, received, direction="response").verdict == verdict


@pytest.mark.parametrize(("start", "verdict"), [(4, "equivalent"), (0, "corrupted")])
def test_a_citation_backs_the_same_words(start, verdict):
    note = {"type": "url_citation", "url": URL, "start_index": 4, "end_index": 8}
    text = {"type": "output_text", "text": "No. Yes.", "annotations": [note]}
    sent = {"output": [{"type": "message", "content": [text]}], "status": "completed"}
    moved = {"url_citation": note | {"start_index": start, "end_index": start + 4}}
    received = completion(content="No. Yes.", annotations=[moved])
    assert compared(sent, received, (RESPONSES, CHAT), "response").verdict == verdict


CALLS = [chat_call(call_id, n=call_id) for call_id in "12"]
RESULTS, GO = [chat_result(call_id, "x") for call_id in "12"], ("user", "Go.")
USES = ("assistant", [tool_use(call_id, n=call_id) for call_id in "12"])
ANSWERS = [tool_result(call_id, "x") for call_id in "12"]
IN_MESSAGES = turns(USES, ("user", [*ANSWERS, *blocks("Go.")]))
IN_CHAT = turns(chat_calls(*CALLS), *RESULTS, GO)
ASKED = ("model", [{"functionCall": {"name": "read", "args": {"n": n}}} for n in "12"])
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
SCHEMA = {"type": "STRING"}


def response(value):
    return {"functionResponse": {"name": "read", "response": value}}


WRAPPED, SAID = response({"output": "x"}), {"text": "Go."}
HALF_DONE = {
    "a role": ((GEMINI, CHAT), contents(("model", [SAID])), turns(("model", "Go."))),
    "a role in Gemini": ((CHAT, GEMINI), turns(("system", "Go.")), contents(("system", [SAID]))),
    "arguments as an object": (
        (MESSAGES, CHAT),
        turns(("assistant", [tool_use("a")])),
        turns(chat_calls({"id": "a", "function": {"name": "read", "arguments": {}}})),
    ),
    "arguments as a string": (
        (CHAT, MESSAGES),
        turns(chat_calls(chat_call("a"))),
        turns(("assistant", [tool_use("a") | {"input": "{}"}])),
    ),
    "bare base64": (
        (MESSAGES, CHAT),
        turns(("user", [image()])),
        turns(("user", [chat_image("AAAA")])),
    ),
    "a data URL": (
        (CHAT, MESSAGES),
        turns(("user", [chat_image()])),
        turns(("user", [image("data:image/png;base64,AAAA")])),
    ),
    "capital types": (
        (GEMINI, MESSAGES),
        contents(tools=[{"functionDeclarations": [{"name": "f", "parameters": SCHEMA}]}]),
        turns(tools=[{"name": "f", "input_schema": SCHEMA}]),
    ),
    "a nested choice": (
        (CHAT, RESPONSES),
        *[{"tool_choice": {"type": "function", "function": {"name": "f"}}}] * 2,
    ),
    "one stop string": ((CHAT, MESSAGES), turns(stop="END"), turns(stop_sequences="END")),
    "text before results": ((MESSAGES, CHAT), IN_MESSAGES, turns(chat_calls(*CALLS), GO, *RESULTS)),
    "calls in two messages": (
        (MESSAGES, CHAT),
        IN_MESSAGES,
        turns(*map(chat_calls, CALLS), *RESULTS, GO),
    ),
    "a block before results": (
        (CHAT, MESSAGES),
        IN_CHAT,
        turns(USES, ("user", [*blocks("Go."), *ANSWERS])),
    ),
    "results in two turns": (
        (CHAT, GEMINI),
        IN_CHAT,
        contents(ASKED, ("user", [WRAPPED]), ("user", [WRAPPED, SAID])),
    ),
    "a bare result": (
        (CHAT, GEMINI),
        IN_CHAT,
        contents(ASKED, ("user", [response("x"), WRAPPED]), ("user", [SAID])),
    ),
    "late thinking": (
        (CHAT, MESSAGES),
        turns(chat_calls(*CALLS, thinking_blocks=[THINKING])),
        turns(("assistant", [*USES[1], THINKING])),
    ),
}


@pytest.mark.parametrize("name", HALF_DONE)
def test_a_translation_that_is_half_done_is_corrupted(name):
    apis, sent, received = HALF_DONE[name]
    (change,) = compared(sent, received, apis).changes
    assert (change.verdict, change.kind, bool(change.pointer)) == ("corrupted", "form broken", True)


def test_an_ending_that_was_left_in_the_other_apis_word_is_shown_as_sent():
    replies = message(*blocks("So"), stop="max_tokens"), completion("max_tokens", content="So")
    (change,) = compared(*replies, direction="response").changes
    assert (change.verdict, change.pointer) == ("corrupted", "/stop_reason")


def test_a_flaw_that_the_client_made_is_not_the_translators():
    sent = turns(USES, ("user", [*blocks("Go."), *ANSWERS]))
    assert compared(sent, turns(chat_calls(*CALLS), GO, *RESULTS)).verdict == "equivalent"
