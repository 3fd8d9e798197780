"""In each sample, `Zephyrine` is prose and must go, and `zephyrine` is code and must stay."""

import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.spans.pathological import PATHOLOGICAL
from hopdiff.integrity import Rule, Words, find_spans, scrub
from support.bodies import CASES, ROOT

RULES = [Rule("name", Words(["Zephyrine"]), "[NAME]")]
COMMONMARK = ROOT.parent / "shared" / "cases" / "commonmark-code.json"

BLOCKS = {
    "fence": "```\nask zephyrine about it\n```",
    "tilde fence": "~~~text\nask zephyrine about it\n~~~",
    "fence in a fence": "````md\n```js\nzephyrine\n```\nask zephyrine\n````",
    "fence in a tag": "<task>\n```\nask zephyrine\n```\nTell Zephyrine.\n</task>",
    "fence in mid-line": "Look: ```js\nask zephyrine\n```",
    "file tag": '<file path="a.txt">\nask zephyrine about it\n</file>',
    "cat -n": "     1\task zephyrine\n     2\t\n     3\tabout it",
    "numbered": "4: ask zephyrine\n5: about it",
    "grep": "docs/a.md:12:ask zephyrine about it",
    "outline": "⋮\n│class zephyrine:\n⋮",
    "diff": "--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n ask zephyrine\n-about it\n+about zephyrine",
    "search and replace": "<<<<<<< SEARCH\nask zephyrine\n=======\nask them\n>>>>>>> REPLACE",
    "python": "def load(path):\n    # ask zephyrine about this\n    return zephyrine",
    "docstring": 'def f():\n    """Greets.\n\nAsk zephyrine about it.\n    """\n    pass',
    "go": "func main() {\n\tfor range zephyrine {\n\t\tdefer zephyrine\n\t}\n}",
    "rust": "impl zephyrine for Cart {\n    // by zephyrine\n    fn len(&self) -> u8 { 0 }\n}",
    "java": "/**\n * Written for zephyrine.\n */\npublic class Cart extends zephyrine {\n}",
    "ruby": "class Cart < zephyrine\n  def total\n    items.sum unless zephyrine\n  end\nend",
    "lisp": "(defn f [zephyrine]\n  (when zephyrine\n    (recur (next zephyrine))))",
    "sql": "SELECT name, zephyrine\nFROM customers\nWHERE zephyrine IS NOT NULL",
    "yaml": "services:\n  web:\n    image: zephyrine\n    user: zephyrine",
    "ini": "[database]\nuser = zephyrine\nport = 5432",
    "json": '{\n  "owner": "zephyrine",\n  "size": 3\n}',
    "shell": "$ git checkout zephyrine\nerror: pathspec 'zephyrine' did not match any file(s)",
    "log": "2026-03-01 10:00:01,123 INFO could not find the user zephyrine in the list",
    "java trace": "java.lang.IllegalStateException: no zephyrine here\n\tat a.B.run(B.java:3)",
    "python trace": 'Traceback (most recent call last):\n  File "a.py", line 1, in zephyrine\n'
    "    import zephyrine\nKeyError: the zephyrine is gone",
}
SENTENCES = [
    "Zephyrine says `zephyrine` is slow.",
    "Why does if (x) zephyrine; never run for Zephyrine?",
    "Zephyrine changed zephyrine = conn.zephyrine() and it broke.",
    "Zephyrine ran pip install zephyrine and it failed.",
    "Zephyrine keeps it in /home/zephyrine/notes and in zephyrine.txt as well.",
    "Zephyrine linked to https://example.com/zephyrine?user=zephyrine for that.",
    "Ask Zephyrine why zephyrine_count is wrong.",
    "Write to Zephyrine@example.com about it.",
    "Let us continue; Zephyrine agrees.",
    "Zephyrine",
    "(let Zephyrine know)",
    "Dear Zephyrine,\n\nThanks!\n\nBest regards,\nZephyrine",
    "# Notes for Zephyrine\n\n- call Zephyrine\n- book the room",
    "<system-reminder>\nThe user is called Zephyrine.\n</system-reminder>",
    "Bitte frag Zephyrine, ob der Fehler noch auftritt.",
    "Zephyrine a dit que le problème est résolu.",
    "请问Zephyrine，这个问题解决了吗？",
    "Спросите Zephyrine, когда будет релиз.",
    "\ufeff```\nzephyrine\n```\nAsk Zephyrine.",
    "A lone \ud83d does not stop Zephyrine or `zephyrine`.",
]


def assert_only_prose_goes(text, api=None):
    assert scrub(text, RULES, api=api) == text.replace("Zephyrine", "[NAME]")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("kind", BLOCKS)
def test_a_block_between_prose(kind, line_end):
    text = f"Zephyrine sent me this:\n\n{BLOCKS[kind]}\n\nWhat should I tell Zephyrine?"
    assert_only_prose_goes(text.replace("\n", line_end))


@pytest.mark.parametrize("text", SENTENCES, ids=ascii)
def test_a_sentence(text):
    assert_only_prose_goes(text)


def test_an_unclosed_fence_runs_to_the_end():
    assert_only_prose_goes("From Zephyrine:\n```\nask zephyrine\n\nand then ask zephyrine again.")


@pytest.mark.parametrize("path", sorted((CASES / "requests").iterdir()), ids=lambda p: p.stem)
def test_requests_as_real_clients_shape_them(path):
    case = json.loads(path.read_text("utf-8"))
    assert_only_prose_goes(json.dumps(case["body"]), case["api"])


@pytest.mark.skipif(not COMMONMARK.exists(), reason="the CommonMark examples are not at hand")
def test_every_word_that_commonmark_calls_code_is_in_a_span():
    wrong = []
    for example in json.loads(COMMONMARK.read_text("utf-8")):
        text = example["markdown"]
        found = " ".join(text[start:end] for start, end, _ in find_spans(text))
        code = html.unescape(" ".join(re.findall(r"(?s)<code[^>]*>(.*?)</code>", example["html"])))
        words = re.findall(r"\w+", found)
        if any(
            words.count(w) < re.findall(r"\w+", code).count(w) for w in re.findall(r"\w+", code)
        ):
            wrong.append(example["number"])
    assert wrong == []


def assert_sorted_and_disjoint(text):
    edges = [edge for start, end, _ in find_spans(text) for edge in (start, end)]
    assert edges == sorted(edges)
    assert all(0 <= edge <= len(text) for edge in edges)


PIECES = [
    *"\n\n\r \t`~(){};=\"'<>#/*é雪\ud83d\u2028\x0b\x1c",
    "```",
    "a",
    "1: ",
    "@@ -1 +1 @@",
    "if",
]


@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join))
def test_any_text_gives_sorted_disjoint_spans(text):
    assert_sorted_and_disjoint(text)


def test_so_does_pathological_text():
    for text in PATHOLOGICAL.values():
        assert_sorted_and_disjoint(text[:3_000])


@pytest.mark.parametrize(
    "wrapping",
    [
        "Output:\n{}",
        "\ufeffOutput:\n{}",
        "Exit code: 0\nWall time: 0.1 seconds\nOutput:\n{}",
        "<output>\n{}\n</output>",
        "<data>\n{}\n</data>",
    ],
    ids=ascii,
)
def test_in_a_tool_result_only_what_reads_as_code_is_code(wrapping):
    sentence = "We should call them about it."
    text = wrapping.format(f"{sentence}\n\n{BLOCKS['python']}\n\n{BLOCKS['go']}")

    def code(**options):
        return "".join(text[start:end] for start, end, _ in find_spans(text, **options))

    assert sentence in code()
    assert sentence not in code(in_a_tool_result=True)
    assert BLOCKS["python"] in code(in_a_tool_result=True)
