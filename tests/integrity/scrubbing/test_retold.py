import json

import pytest

from hopdiff.integrity.dialects.registry import find_endpoint
from hopdiff.integrity.edits import Edit, Written
from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.stand_ins import StandIns
from hopdiff.integrity.rules.words import Words
from hopdiff.integrity.scrubbing.body import Scrubber
from hopdiff.integrity.scrubbing.memory import Memory, Recall

RULE = Rule("names", Words(["Zephyrine"]), stand_ins=StandIns("name", bytes(32)))
LINE = 'owner = "Zephyrine"  # é'


@pytest.mark.parametrize("is_the_models", [False, True])
def test_a_line_of_code_in_a_summary_is_masked_only_if_the_model_wrote_it(is_the_models):
    recall, token = (
        Recall(Memory(10_000, bytes(32)), b"client"),
        RULE.stand_ins.token_for("Zephyrine"),
    )
    if is_the_models:
        edits = [Edit("names", 9, 18, token)]
        recall.memory.note([Written(recall.memory.digest(LINE), edits, client=recall.client)])
    message = {"role": "user", "content": f"You wrote this:\n```\n{LINE}\n```"}
    body = json.dumps({"messages": [message]}).encode()
    scrubbed = Scrubber([RULE]).scrub(body, find_endpoint("/v1/chat/completions"), recall=recall)
    assert scrubbed.body == (body.replace(b"Zephyrine", token.encode()) if is_the_models else body)
