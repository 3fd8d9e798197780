import json

import pytest

from hopdiff.integrity import Blocked, Rule, Words, restore, scrub
from support.bodies import APIS, ask, with_tool_result
from support.client_files import KEY, as_read, numbered, outlined, three_rules

RULES = three_rules("Globex", in_code="omit")
PEM = "-----BEGIN PRIVATE KEY-----\n" + ("MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2 + "\n") * 2
PEM += "-----END PRIVATE KEY-----"


@pytest.mark.parametrize("api", APIS)
def test_only_the_line_with_a_key_is_left_out_of_source(api):
    printed = f'def f():\n    token = "{KEY}"  # ours\n    return token'
    assert outlined(as_read(numbered(printed), {"path": "a.py"}, api=api)) == numbered(
        'def f():\n    ⊘‹LEFTOUT› "‹LEFTOUT›"  ‹LEFTOUT›\n    return token'
    )


@pytest.mark.parametrize(
    ("call", "printed", "read"),
    [
        ("cat a.py", "a = 1\r\n\tb = Globex\r\n", "a = 1\r\n\t⊘‹LEFTOUT›\r\n"),
        ("grep -rn b .", "a.py:7:  b = Globex", "a.py:7:  ⊘‹LEFTOUT›"),
        (
            "git diff",
            "--- a.c\n+++ a.c\n@@ -1 +1 @@\n- Globex;",
            "--- a.c\n+++ a.c\n@@ -1 +1 @@\n- ⊘‹LEFTOUT›",
        ),
        ("pwd", "/srv/clients/globex/app", "/srv/clients/‹LEFTOUT›/app"),
        ("cat a.js", "f();" * 200 + f'g("x {KEY}");', "f();" * 200 + 'g("∘‹LEFTOUT›");'),
        ("cat a.py", numbered(f'k = """{PEM}"""'), None),
    ],
)
def test_margins_and_the_rest_of_a_path_or_a_long_line_stay(call, printed, read):
    lines = ['⊘‹LEFTOUT› """‹LEFTOUT›', "⊘‹LEFTOUT›", "⊘‹LEFTOUT›", '⊘‹LEFTOUT›"""']
    assert outlined(as_read(printed, call, RULES)) == (read or numbered("\n".join(lines)))


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Ask Globex about `f(Globex)`.", "Ask ‹NAME› about `∘‹LEFTOUT›`."),
        ("See:\n```\na = 1\n  b = Globex\n```\nWhy?", "See:\n```\na = 1\n  ⊘‹LEFTOUT›\n```\nWhy?"),
        (
            "```\n'Globex': \"$x\\n\"\n```",
            "```\n⊘‹LEFTOUT›'‹LEFTOUT›'‹LEFTOUT› \"$‹LEFTOUT›\\‹LEFTOUT›\"\n```",
        ),
        ("Directory: /srv/globex/app\nOS: Linux", "Directory: /srv/‹LEFTOUT›/app\nOS: Linux"),
    ],
)
def test_a_model_that_copies_a_note_gives_the_original_back(text, read):
    sent = scrub(text, RULES)
    assert (outlined(sent), restore(sent, text, RULES)) == (read, text)


def test_a_note_may_be_reworded_or_dropped():
    text = "```\nb = Globex\n```"
    token = scrub(text, RULES).split()[-2]
    assert (
        restore(f"[hopdiff left out a line]{token} {token}", text, RULES) == "b = Globex b = Globex"
    )


def test_a_rule_with_no_key_leaves_a_note_with_no_stand_in():
    sent = scrub("```\na = 1\nb = Globex\n```", [Rule("r", Words(["Globex"]), in_code="omit")])
    assert sent == "```\na = 1\n[hopdiff left out this line by a rule; do not copy it]\n```"


def test_what_is_left_out_takes_other_rules_matches_with_it():
    rules = [Rule("others", Words(["Quillon"]), in_code="block"), *RULES]
    assert "Quillon" not in scrub("See `Quillon(Globex)`.", rules)
    with pytest.raises(Blocked, match='"others" matched at line 2'):
        scrub("See `Quillon(Globex)`\nand `Quillon`.", rules)


def test_the_edit_is_the_same_on_every_turn():
    first = with_tool_result(f"f('{KEY}');\nf(Globex);")
    later = first | {"messages": [*first["messages"], {"role": "user", "content": "And?"}]}
    before, after = (
        json.loads(scrub(json.dumps(b), RULES, api="openai-chat")) for b in (first, later)
    )
    assert after["messages"][:3] == before["messages"]


@pytest.mark.parametrize(
    "body",
    [
        with_tool_result("", json.dumps({"command": f"cd globex && export T={KEY}"})),
        {"tools": [{"function": {"description": f"Globex, with {KEY}"}}], **ask("Hi")},
        {"client_metadata": {"turn": json.dumps({"/srv/globex/app": KEY})}, **ask("Hi")},
    ],
)
def test_where_no_line_can_be_left_out_the_match_gets_a_stand_in(body):
    sent = scrub(json.dumps(body), RULES, api="openai-chat")
    assert ("globex" in sent.lower(), KEY in sent, "left out" in sent) == (False, False, False)


def test_thinking_is_neither_changed_nor_refused():
    thought = {"type": "thinking", "thinking": f"Globex has {KEY}.", "signature": "AA"}
    body = json.dumps({"messages": [{"role": "assistant", "content": [thought]}]})
    assert scrub(body, RULES, api="anthropic-messages") == body


def test_a_tools_name_cannot_have_a_stand_in():
    body = {"tools": [{"function": {"name": "ask_globex"}}], **ask("Hi")}
    with pytest.raises(Blocked):
        scrub(json.dumps(body), RULES, api="openai-chat")
