"""A line as people copy it out of a reply, a page, a terminal or JSON."""

import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.bodies import ask
from support.commands import hopdiff_here
from support.flows import Rig
from support.ledgers import write
from support.proxies import DROP_CONTINUE

LINE = 'if (item.kind == "a_b" && n < 3) continue;'
SOURCE = f"Review this.\n```js\nfor (item of items) {{\n  {LINE}\n  draw(item);\n}}\n```"
DRESSINGS = {
    "straight": '"{}"',
    "single": "'{}'",
    "curly": "“{}”",
    "german": "„{}“",
    "french": "« {} »",
    "japanese": "「{}」。",
    "triple": '"""{}"""',
    "only the first": '"{}',
    "only the last": "{}”.",
    "full stop": "{}.",
    "full stop inside": '"{}."',
    "full stop outside": '"{}".',
    "ticks and a comma": "`{}`,",
    "ticks in marks": '"`{}`"',
    "one tick": "`{}",
    "bold code": "**`{}`**",
    "brackets": '("{}")',
    "open fence": "```js\n{}",
    "quoted fence": "> ```js\n> {}\n> ```",
    "quotation": '> "{}"',
    "bullet": "* `{}`",
    "numbered list": '1. "{}"',
    "line label": "Line 2: `{}`",
    "a terminal's diff": "  ⎿  12 -  {}",
    "box": "│ {} │",
    "colour": "\x1b[31m{}\x1b[0m",
    "our own": "  left hopdiff     ▶ {}   /messages/0/content, line 4",
    "diff": "@@ -1,3 +1,3 @@\n for (item of items) {{\n-  {}\n+  stop();\n   draw(item);",
    "two strings": '"{}",\n"draw(item);"',
    "ellipses": "…{}…",
    "dots": '"...{} ..."',
    "json": json.dumps,
    "json twice": lambda line: json.dumps(json.dumps(line)),
    "member": lambda line: f'"quote": {json.dumps(line)},',
    "escaped lines": lambda line: json.dumps(f"{line}\n  draw(item);"),
    "html": lambda line: f"<code>{line.replace('&', '&amp;').replace('<', '&lt;')}</code>",
    "markdown": lambda line: line.replace("_", r"\_"),
    "a gap": lambda line: f'"{line[:14]} … {line[25:]}"',
    "cut in a word": lambda line: f"…{line[6:]}",
}


def recorded(tmp_path, reply, route="", asked=SOURCE):
    rig = Rig(route=route)
    reply = ScriptedReply(reply) if isinstance(reply, str) else reply
    return write([rig.exchange(ask(asked), reply.body("openai-chat"))], tmp_path / "a.db")


def blamed(store, quote):
    return hopdiff_here("blame", "--quote", quote, "--ledger", store, "--json").json


@pytest.mark.parametrize(
    ("route", "line", "cause"),
    [
        ("", LINE, "grounded"),
        (DROP_CONTINUE, LINE.replace("continue", ""), "request-path"),
        ("", LINE.replace("continue", "break"), "upstream"),
    ],
    ids=["real", "damaged", "invented"],
)
def test_what_copying_adds_does_not_change_the_cause(tmp_path, route, line, cause):
    pasted = {n: d.format(line) if isinstance(d, str) else d(line) for n, d in DRESSINGS.items()}
    lines = f"for (item of items) {{\n{line}\ndraw(item);"
    store = recorded(tmp_path, f'The line "{line}" is odd, as is “{line}”.\n\n{lines}', route)
    assert {name: blamed(store, text)["cause"] for name, text in pasted.items()} == dict.fromkeys(
        pasted, cause
    )


@pytest.mark.parametrize("name", [name for name in DRESSINGS if name != "colour"])
def test_nor_does_it_if_the_model_wrote_it_just_so(tmp_path, name):
    dress = DRESSINGS[name]
    pasted = dress.format(LINE) if isinstance(dress, str) else dress(LINE)
    assert blamed(recorded(tmp_path, f"Look:\n\n{pasted}\n"), pasted)["cause"] == "grounded"


def test_the_terminal_says_what_it_took_the_text_to_mean(tmp_path):
    store = recorded(tmp_path, 'It calls "draw(item);" there.')
    shown = hopdiff_here("blame", "--quote", '"draw(item);"', "--ledger", store).out
    assert "grounded: The client sent" in shown
    assert "taken to mean `draw(item);`" in shown


@pytest.mark.parametrize(
    "reply",
    [
        lambda text: f"```js\n{text}\n```",
        lambda text: f"It has `{text}` there.",
        lambda text: ScriptedReply("", (ScriptedCall("edit", {"old": text}),)),
    ],
    ids=["fence", "ticks", "call"],
)
@pytest.mark.parametrize("text", ['"draw(item);"', "draw(item);.", LINE.replace('"', r"\"")])
def test_punctuation_that_the_model_put_in_its_code_is_the_models(tmp_path, reply, text):
    found = blamed(recorded(tmp_path, reply(text)), text)
    assert found["cause"] == "upstream"
    assert "whose cause is grounded" in found["note"]


@pytest.mark.parametrize(
    "text",
    ["draw(item); … launch(rockets);", "for (item of iten…", "Review this … nothing", '"draw(x);"'],
)
def test_a_gap_or_a_mark_does_not_make_an_invention_real(tmp_path, text):
    assert blamed(recorded(tmp_path, f"It has {text}"), text)["cause"] == "upstream"


def test_an_arguments_name_is_left_out_only_if_nobody_wrote_it(tmp_path):
    store = recorded(tmp_path, "It has step: draw(item); there.")
    causes = [blamed(store, f"{name}: draw(item);")["cause"] for name in ("old_string", "step")]
    assert causes == ["grounded", "upstream"]


def test_half_of_the_marks_do_not_make_a_cut_line_the_models(tmp_path):
    store = recorded(tmp_path, 'It opens with "for (item of items)" there.')
    assert blamed(store, '"for (item of it…".')["cause"] == "grounded"


def test_an_ellipsis_in_an_edit_is_the_models(tmp_path):
    text = "for (item of items) { ... }"
    reply = ScriptedReply("", (ScriptedCall("edit", {"old": text}),))
    assert blamed(recorded(tmp_path, reply), text)["cause"] == "upstream"


@pytest.mark.parametrize(
    "damaged", ['"draw(item);"', "> draw(item);", "7: draw(item);", "draw(it…"]
)
async def test_marks_that_a_gateway_added_are_its_damage(bracketed, gateway, damaged):
    running = await bracketed()
    spelled = json.dumps(damaged)[1:-1].encode()
    gateway.on_request = lambda body: body.replace(b"draw(item);", spelled)
    await running.post(ask(SOURCE))
    await running.stop()
    found = hopdiff_here("blame", "--quote", damaged, "--json").json
    assert (found["cause"], found["hop"]) == ("request-path", "gateway")


def test_a_user_who_quotes_an_invention_later_does_not_make_it_real(tmp_path):
    rig, said = Rig(), ScriptedReply("It has launch(rockets); in it.").body("openai-chat")
    later = rig.exchange(ask(SOURCE), said), rig.exchange(ask('Why "launch(rockets);" now?'))
    assert blamed(write(later, tmp_path / "a.db"), '"launch(rockets);"')["cause"] == "upstream"


@pytest.mark.parametrize("marks", ["`{}`", '"{}"', "“{}”"])
@pytest.mark.parametrize(("start", "cause"), [("The line", "upstream"), ("My words", "not-found")])
def test_a_sentence_gives_the_cause_of_the_line_that_it_quotes(tmp_path, marks, start, cause):
    said = f"here {marks.format('n < 3) ;')} does nothing, unlike `launch(rockets);`"
    found = blamed(recorded(tmp_path, f"The line {said}", DROP_CONTINUE), f"{start} {said}")
    assert found["cause"] == cause
    assert "`n < 3) ;` is request-path" in found["note"]
    assert cause == "not-found" or not found["is_sure"]


def test_an_invented_term_of_a_sum_is_not_a_line_that_a_diff_adds(tmp_path):
    text = "total = (price\n    + shipping"
    store = recorded(tmp_path, f"```py\n{text}\n```", asked="total = (price\n    + tax)")
    assert blamed(store, text)["cause"] == "upstream"
