"""What a person reads first, in the terminal, in Markdown and in HTML."""

import json

import pytest
from aiohttp import web
from markdown_it import MarkdownIt

from hopdiff.ab_runs.report_formats import escape, with_bold
from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import FENCED, ask
from support.commands import hopdiff, hopdiff_here
from support.experiments import CASE, arm
from support.flows import Rig
from support.ledgers import write
from support.proxies import DROP_CONTINUE

HIDDEN = "\x1b\x07\x85\u061c\u200b\u200e\u200f\u202e\u2067"


def formats(result, folder):
    return result.out, *((folder / f"report.{kind}").read_text() for kind in ("md", "html"))


def assert_the_lost_word_leads(result, folder):
    printed, markdown, page = formats(result, folder)
    assert "source  if (x.skip) continue;\n" + " " * 22 + "^^^^^^^^\n" in printed.split("95%")[0]
    assert "source: if (x.skip) **continue**;" in markdown.split("95%")[0]
    assert "if (x.skip) <mark>continue</mark>;" in page.split("95% interval")[0]


async def test_the_example_comes_before_the_numbers_with_its_word_marked(spec, upstream):
    words = spec("trials = 2", CASE, arm("a", upstream), arm("b", upstream, DROP_CONTINUE))
    assert_the_lost_word_leads(await hopdiff(*words), words[-1])


async def test_a_replay_with_a_quote_shows_the_real_line_even_when_scored_again(
    spec, upstream, tmp_path
):
    upstream.reply = reply = ScriptedReply("See `if (x.skip) ;`.")
    exchange = Rig().exchange(ask(FENCED), json.loads(reply.body("openai-chat")))
    store = write([exchange], tmp_path / "ledger.db")
    case = f'[[case]]\nname = "turn"\nexchange = "{exchange.id}"\nquote = "if (x.skip) ;"'
    words = spec("trials = 1", case, arm("a", upstream), arm("b", upstream))
    assert_the_lost_word_leads(await hopdiff(*words, "--ledger", store), words[-1])
    assert_the_lost_word_leads(hopdiff_here("ab", "score", words[-1]), words[-1])


async def test_an_arm_that_only_fails_is_in_the_heading_with_its_status(spec, upstream):
    async def answer(request):
        if "locked" in request.headers:
            return web.json_response({"error": {"message": "No such key"}}, status=401)
        return web.json_response(text=ScriptedReply("[]").body("openai-chat").decode())

    upstream.answer, locked = answer, 'headers = { Locked = "yes" }'
    words = spec("trials = 2", CASE, arm("a", upstream), arm("b", upstream, locked))
    printed, markdown, page = formats(await hopdiff(*words), words[-1])
    for heading in printed, markdown, page.partition("<h1>")[2].replace("&#34;", '"'):
        assert heading.lstrip("*").startswith('Every call of arm "b" failed: status 401')
        assert heading.count("Every call") == 1


async def test_control_and_direction_characters_are_spelled_out(spec, upstream):
    finding = {"file": "a.js", "line": 2, "quote": f"if (x.skip) <i>{HIDDEN}go;", "claim": "c"}
    upstream.reply = ScriptedReply(json.dumps(finding, ensure_ascii=False).replace("\x85", ""))
    arms = arm("a\\u202e", upstream), arm("b", upstream)
    words = spec("trials = 1", CASE, CASE.replace("loop", "lo\\u001bop"), *arms)
    printed, *files = formats(await hopdiff(*words), words[-1])
    for text in printed, *files:
        assert set(HIDDEN).isdisjoint(text)
        assert all(code in text for code in ("x1b", "u200f", "u202e"))
    assert not any("<i>" in text for text in files)


@pytest.mark.parametrize("text", ["- a", "+ a", "12. a", "---", "$a$ *b*", "https://a.example"])
def test_markdown_shows_text_as_it_is(text):
    assert MarkdownIt().render(escape(text)) == f"<p>{text}</p>\n"


@pytest.mark.parametrize("changed", ["b", "b c", "+", "*", "(b", "b_"])
def test_any_change_can_be_marked_in_markdown(changed):
    marked = with_bold([("a", False), (changed, True), ("z", False)])
    assert MarkdownIt().renderInline(marked) == f"a<strong>{changed}</strong>z"


async def test_a_wrong_answer_is_set_beside_a_right_one(spec, upstream):
    upstream.reply = lambda sent: ScriptedReply(f"It is {sent.headers['Says']}.")
    arms = (arm(name, upstream, f'headers.Says = "{name}"') for name in ("Max", "Rex"))
    words = spec('trials = 5\nanswers = "text"', CASE + 'correct_if = "Rex"', *arms)
    printed, markdown, page = formats(await hopdiff(*words), words[-1])
    assert "Max, 5 × this wrong answer, loop\n  right  It is Rex." in printed
    assert "- right: It is **Rex**.\n- wrong: It is **Max**." in markdown
    assert "It is <mark>Max</mark>." in page
