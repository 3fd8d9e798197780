"""A payload may hold anything anywhere, and nothing that reads it may raise."""

import json
import random

import pytest

from hopdiff.integrity import Rule, Words
from hopdiff.integrity.dialects.framing import UNNAMED, Event
from hopdiff.integrity.dialects.registry import (
    DIALECTS,
    ENDPOINTS_OF_FORMS,
    FORMS,
    MAIN_ENDPOINTS,
    guess,
)
from hopdiff.integrity.dialects.writing import prompt_of
from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.compare import examine
from hopdiff.integrity.restoring.restorer import Restorer
from hopdiff.integrity.scrubbing.body import Scrubber
from support.bodies import CASES, encode
from support.forms import in_envelope
from support.stand_ins import acting_on, given, tokens_of

ODD = [None, True, 0, -1.5, "", "x", [], [[]], ["x", 1], {}, {"text": {}}, [{"text": 1}]]
CHAT = MAIN_ENDPOINTS["openai-chat"]
CASE = json.loads((CASES / "requests/chat-attachment-read-edit.json").read_bytes())["body"]
every_form = pytest.mark.parametrize("form", FORMS, ids=lambda form: form.main_path)


def with_one_odd_value(value, chance):
    if not (value and isinstance(value, dict | list)) or chance.random() < 0.15:
        return chance.choice(ODD)
    copy, key = (
        value.copy(),
        chance.choice(list(value if isinstance(value, dict) else range(len(value)))),
    )
    copy[key] = with_one_odd_value(copy[key], chance)
    return copy


@every_form
def test_a_request(form):
    request = DIALECTS[form.name].writer.request(prompt_of(CHAT.transcript(CASE, "request")))
    request = in_envelope(request) if form.request.envelope else request
    endpoint, chance = ENDPOINTS_OF_FORMS[form], random.Random(1)
    scrubber = Scrubber([Rule("clients", Words(["Zephyrine"]))])
    for _ in range(60):
        odd = encode(
            {"extra": 1}
            | {
                key: with_one_odd_value(v, chance) if chance.random() < 0.5 else v
                for key, v in request.items()
            }
        )
        guess(odd)
        assert json.loads(scrubber.scrub(odd, endpoint).body)
        for sent, near in ((encode(request), endpoint), (encode(CASE), CHAT)):
            assert examine(
                sent, odd, (near, endpoint), "request", Allowances(())
            ).verdict.is_finding


@every_form
def test_a_stream(form):
    stand_ins, chance = given("Zephyrine"), random.Random(1)
    reply, endpoint = acting_on(next(iter(stand_ins))), ENDPOINTS_OF_FORMS[form]
    for _ in range(60):
        events = list(form.writer.events(reply))
        at = chance.randrange(len(events))
        events[at] = events[at][0], with_one_odd_value(events[at][1], chance)
        odd = b"".join(
            form.framings[0].frame(Event(n or UNNAMED, json.dumps(d))) for n, d in events
        )
        guess(odd)
        restorer = Restorer(tokens_of(stand_ins), form, form.framings[0].content_types[0])
        assert restorer.feed(odd) + restorer.close() or restorer.stopped_at
        for far in (endpoint, CHAT):
            sent = reply.body(far.dialect)
            assert examine(sent, odd, (far, endpoint), "response", Allowances(())).comparison()
