import json

import pytest

from hopdiff.integrity import compare, restore
from hopdiff.integrity.dialects.gemini.stream import assemble
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.dialects.transcript import ToolCall
from hopdiff.integrity.jsontext.values import spell
from support.bodies import ask
from support.stand_ins import KIND, restoring_rule
from support.transcripts import parts_of
from support.wire import exact

HI = {"text": "Hi."}


def sse(*chunks):
    return "".join(f"data: {spell(c)}\n\n" for c in chunks).encode()


def judged(sent, received):
    return compare(sent, received, api="gemini", direction="response").verdict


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


def test_an_ending_may_be_a_number_and_zero_is_none():
    assert not assemble([piece(finishReason=0)]).ended
    assembly = assemble([piece(finishReason="FINISH_REASON_UNSPECIFIED"), piece(finishReason=1)])
    assert assembly.ended and not assembly.flaws
    assert (
        judged(sse(piece(HI, finishReason=1)), sse(piece(HI, finishReason="STOP"))) == "equivalent"
    )
    assert judged(sse(piece(HI, finishReason=1)), sse(piece(HI, finishReason=2))) == "corrupted"


def test_a_chunk_of_an_unknown_kind_is_not_passed_over():
    last = piece(HI, finishReason="STOP")
    assert judged(sse({"notice": "a"}, last), sse({"notice": "b"}, last)) == "unverified"
    assert judged(sse({"responseId": "r"}, last), sse(last)) == "equivalent"


def call_in_pieces(*arguments):
    going_on = ({"partialArgs": [a], "willContinue": True} for a in arguments)
    calls = [{"name": "book", "willContinue": True}, *going_on, {}]
    return [piece({"functionCall": call}) for call in calls]


def test_a_streamed_call_is_put_together():
    events = call_in_pieces(
        {"jsonPath": "$.legs[0].to", "stringValue": "Ob", "willContinue": True},
        {"jsonPath": "$.legs[0].to", "stringValue": "an"},
        {"jsonPath": "$.legs[1]['by sea']", "boolValue": True},
        {"jsonPath": "$.seats", "numberValue": 2},
        {"jsonPath": "$.note", "nullValue": "NULL_VALUE"},
    )
    arguments = {"legs": [{"to": "Oban"}, {"by sea": True}], "seats": 2, "note": None}
    whole = {"functionCall": {"name": "book", "args": arguments}}
    assert assemble(events * 2).value["candidates"][0]["content"]["parts"] == [whole, whole]
    cut = MAIN_ENDPOINTS["gemini"].read(sse(*events[:-1]), "response")
    assert parts_of(cut, ToolCall) == []


@pytest.mark.parametrize("path", ["$.a[999999]", "$.a[0].b", "$", "a", "$.a[0]", "$" + ".b" * 999])
def test_a_value_that_has_no_place_is_kept(path):
    odd = {"jsonPath": path, "numberValue": 2}
    events = call_in_pieces({"jsonPath": "$.a[0]", "numberValue": 1}, odd)
    (part,) = assemble(events).value["candidates"][0]["content"]["parts"]
    assert part["functionCall"] == {"name": "book", "args": {"a": [1]}, "partialArgs": [odd]}


def test_an_error_may_come_as_bare_json():
    start, error = sse(piece(HI)), {"error": {"code": 503, "message": 'a "}" is no end'}}
    bare = start + json.dumps(error, indent=2).encode()
    assert judged(bare, start + sse(error)) == "equivalent"
    assert judged(bare + b"\n", start) == "corrupted"
    assert judged(bare, bare[:-1]) == "corrupted"


@pytest.mark.parametrize("is_streamed", [False, True])
def test_grounding_gets_its_values_back(is_streamed):
    def grounded(name):
        support = {"segment": {"endIndex": 9, "text": f"{name} sails."}}
        grounding = {"groundingSupports": [support], "webSearchQueries": [f"who is {name}"]}
        said = piece({"text": f"{name} sails."}, finishReason="STOP", groundingMetadata=grounding)
        return sse(said).decode() if is_streamed else spell(said)

    request = json.dumps(ask("Who is Zephyrine?", api="gemini"))
    reply = grounded(KIND.token_for("Zephyrine"))
    assert restore(reply, request, [restoring_rule()], api="gemini") == grounded("Zephyrine")
