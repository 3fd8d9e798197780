import json

import pytest

from hopdiff.integrity.errors import Unreadable
from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.words import Words
from hopdiff.integrity.scrubbing.dry_run import dry_run
from support.bodies import with_tool_result


def rule(**more):
    return Rule("clients", Words(["Ann"]), "[X]", **more)


def test_a_text_comes_with_its_decisions():
    run = dry_run("Ask Ann about `Ann`.", [rule()])
    (text,) = run.texts
    assert (run.output, run.blocked) == ("Ask [X] about `Ann`.", False)
    assert text[:3] == ("", True, "Ask Ann about `Ann`.")
    assert (text.decisions.edits, text.decisions.sent_on[0].reason) == (
        [("clients", 4, 7, "[X]")],
        "markdown",
    )


def test_a_request_comes_with_each_text_that_the_rules_looked_at():
    body = json.dumps(with_tool_result("Ann", arguments="{}"))
    run = dry_run(body, [rule(in_code="block")], "openai-chat")
    assert (run.output, run.blocked) == (body, True)
    assert [(t.pointer, t.is_prose, t.text, len(t.decisions.sent_on)) for t in run.texts] == [
        ("/messages/0/content", True, "Read it.", 0),
        ("/messages/1/tool_calls/0/function/name", False, "read", 0),
        ("/messages/1/tool_calls/0/function/arguments", False, "{}", 0),
        ("/messages/2/content", False, "Ann", 1),
    ]


def test_a_request_that_is_not_json():
    with pytest.raises(Unreadable):
        dry_run("Ann", [rule()], "gemini")
