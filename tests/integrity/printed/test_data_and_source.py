import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity import Rule, Words, restore, scrub
from support.bodies import APIS, ask
from support.client_files import (
    COMMIT,
    DATA,
    KEY,
    SOURCE,
    as_read,
    leaks_in,
    numbered,
    outlined,
    three_rules,
)
from support.tool_turns import tool_turn

RULES = three_rules()
CSV = DATA["customers.csv"]
FRAMES = {
    "bare": str,
    "numbered": numbered,
    "status lines": "Wall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n{}".format,
    "tags": "<returncode>0</returncode>\n<output>\n{}</output>".format,
    "JSON": lambda text: json.dumps({"output": text, "exit_code": 0}, ensure_ascii=False),
    "one heading": "Output: {}\nProcess Group PGID: 12".format,
    "a reminder": lambda text: (
        f"{numbered(text)}\n\n<system-reminder>\nBe\ncareful\nwith\nit.\n</system-reminder>"
    ),
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("call", ["cat {}", "./export"])
@pytest.mark.parametrize("name", DATA)
def test_every_value_of_data_gets_a_stand_in_and_comes_back(name, call, frame):
    printed = FRAMES[frame](DATA[name])
    read = as_read(printed, call.format(name))
    assert leaks_in(read) == []
    request = json.dumps(tool_turn("openai-chat", printed, {"command": call.format(name)}))
    reply = json.dumps({"choices": [{"message": {"content": read}}]})
    restored = json.loads(restore(reply, request, RULES, api="openai-chat"))
    assert restored["choices"][0]["message"]["content"] == printed


@pytest.mark.parametrize("api", APIS)
def test_a_fragment_takes_the_kind_of_its_file_in_every_api(api):
    line = "    continue"
    rules = three_rules("continue")
    assert as_read(line, {"path": "a.py"}, rules, api) == line
    assert outlined(as_read(line, {"path": "a.csv"}, rules, api)) == "    ‹NAME›"


@pytest.mark.parametrize(
    ("call", "printed", "read"),
    [
        ("grep Ann a.csv", "Ann Lee Jr,Globex Corp", "‹NAME› Jr,‹NAME› Corp"),
        ("head -1 a.csv", "name,Globex revenue,Globex", "name,Globex revenue,‹NAME›"),
        (
            "head -3 a.json",
            '{\n "Globex id": "Ann",\n "a": [',
            '{\n "Globex id": "‹NAME›",\n "a": [',
        ),
        ("grep -n Ann a.json", '4:  "name": "Ann Lee",', '4:  "name": "‹NAME›",'),
        ("cd x && sed -n 5,6p a.yml 2>&1 | cat", "  Globex id: Ann", "  Globex id: ‹NAME›"),
        ("bash -lc 'tail -n 1 .env.local'", "GLOBEX_ID=Globex", "GLOBEX_ID=‹NAME›"),
        ("git show HEAD:a.toml", "to = 'Ann'", "to = '‹NAME›'"),
        ("cat a.csv", "id,,password\n1,,Summer2026!\n", "id,,password\n1,,‹KEY›\n"),
        ("./show", 'Password;id\r\n"Summer2026!";1', 'Password;id\r\n"‹KEY›";1'),
        ("grep --color Ann a.csv", "\x1b[31mAnn\x1b[m,1", "\x1b[31m‹NAME›\x1b[m,1"),
        ("cat a.json", '["<p>Call <b>Ann</b></p>"]', '["<p>Call <b>‹NAME›</b></p>"]'),
        (
            "git log --oneline",
            "74e0f38 fix(tax): round for Globex (#12)",
            "74e0f38 fix(tax): round for ‹NAME› (#12)",
        ),
        (
            "git log --format=x",
            "Ann Lee|ann@example.com|fix(a): `Ann`",
            "‹NAME›|‹EMAIL›|fix(a): `Ann`",
        ),
        (
            "git log",
            COMMIT.replace("Add", "fix(a): add"),
            outlined(as_read(COMMIT, "git log")).replace("Add", "fix(a): add"),
        ),
        (
            "tail a.log",
            "09:00 INFO client=Globex by=ann@example.com\n    return f(Ann)",
            "09:00 INFO client=‹NAME› by=‹EMAIL›\n    return f(Ann)",
        ),
        ("git config -l", "user.name=Ann Lee", "user.name=‹NAME›"),
        (
            "psql -c x",
            " id | by\n----+-----\n  1 | Ann Lee\n(1 row)",
            " id | by\n----+-----\n  1 | ‹NAME›\n(1 row)",
        ),
        (
            "./show",
            "+----+\n| by |\n+----+\n| Ann Lee |\n+----+",
            "+----+\n| by |\n+----+\n| ‹NAME› |\n+----+",
        ),
        (
            "./show",
            "┌────┐\n│ by │\n├────┤\n│ Ann Lee │\n└────┘",
            "┌────┐\n│ by │\n├────┤\n│ ‹NAME› │\n└────┘",
        ),
        ("sqlite3 -line a.db x", "   id = 1\n name = Ann Lee", "   id = 1\n name = ‹NAME›"),
        (
            "curl -si x",
            'HTTP/2 200\ncontent-type: a/b\nx-id: 1\n\n{"by": "Ann"}',
            'HTTP/2 200\ncontent-type: a/b\nx-id: 1\n\n{"by": "‹NAME›"}',
        ),
        (
            "rg --heading Ann",
            'a.json\n4: "by": "Ann",\n\nb.py\n2:# Ask Ann.',
            'a.json\n4: "by": "‹NAME›",\n\nb.py\n2:# Ask Ann.',
        ),
        ("cat a.py a.md", "# Ask Ann.\nAsk Ann about it.", "# Ask Ann.\nAsk ‹NAME› about it."),
        (
            "cat a.yml",
            "env:\n- CLIENT=Globex\nby: 'O''Neil'",
            "env:\n- CLIENT=‹NAME›\nby: '‹NAME›''‹NAME›'",
        ),
        (
            "tail a.csv",
            "Globex/EMEA,GLOBEX_01,globex.com,globex/a.py,GlobexClient",
            "‹NAME›/EMEA,‹NAME›_01,‹NAME›.com,globex/a.py,GlobexClient",
        ),
        ("jq -r .job a.json", 'def f():\n    return bill("Globex")', None),
        ("cat a.yml", "run: echo Ann now\nthen: |\n  for Ann in a b; do\n    Ann\n  done", None),
        (
            "cat a.json",
            '{"scripts": {"a": "echo Ann"}, "b": "echo Ann"}',
            '{"scripts": {"a": "echo Ann"}, "b": "echo ‹NAME›"}',
        ),
        ("cat a.ini", "[x]\nowner: Ann", "[x]\nowner: ‹NAME›"),
        ("jq -r .[] a.json", "Call Ann: today", "Call ‹NAME›: today"),
        ("cat a.json", '["[urgent] Call Ann: today"]', '["[urgent] Call ‹NAME›: today"]'),
        ("grep Ann a.py", '{"Ann": 1}', None),
        ("git log --oneline", "565acc6 Add Globex", "565acc6 Add ‹NAME›"),
        ("git shortlog -se", "  2\tAnn Lee <ann@example.com>", "  2\t‹NAME› <‹EMAIL›>"),
        ("python show.py", "{'name': 'Ann Lee'}", "{'name': '‹NAME›'}"),
        ("cat a.csv", "a,b\n1,run `f(Ann)` for Ann", "a,b\n1,run `f(Ann)` for ‹NAME›"),
        ("cat a.json", '["if (x) { f(Ann); }", "/srv/Globex/x"]', None),
        ("cat a.yml", "run: |\n  if [ -f x ]; then\n    echo Ann;\n  fi\n", None),
        (
            "cat a.md",
            "---\nby: Ann\n---\nAsk Ann.\n```\nAnn\n```",
            "---\nby: ‹NAME›\n---\nAsk ‹NAME›.\n```\nAnn\n```",
        ),
        (
            "grep -rn Ann .",
            "a.csv:2:Ann,1\nb.py:6:# Ann says so\nc.md:3:Ask Ann.\nGlobex/d.yml:4:to: Ann",
            "a.csv:2:‹NAME›,1\nb.py:6:# Ann says so\nc.md:3:Ask ‹NAME›.\nGlobex/d.yml:4:to: ‹NAME›",
        ),
        (
            "head a.csv b.py",
            "==> a.csv <==\na,b\nAnn,1\n\n==> b.py <==\n# Ann says so",
            "==> a.csv <==\na,b\n‹NAME›,1\n\n==> b.py <==\n# Ann says so",
        ),
        (
            "git blame a.py",
            "565acc69 (Ann Lee 2027-01-01 01:11:02 +0000 1) # Ann says so",
            "565acc69 (‹NAME› 2027-01-01 01:11:02 +0000 1) # Ann says so",
        ),
    ],
)
def test_what_the_model_reads(call, printed, read):
    assert outlined(as_read(printed, call)) == (read or printed)


def test_a_result_that_is_nested_too_deeply_to_parse_is_not_refused():
    assert "ann@example.com" not in as_read("[" * 5_000 + '"ann@example.com"', "cat a.json")


def test_each_file_of_a_patch_has_its_own_kind():
    of_source = "--- a/b.py\n+++ b/b.py\n@@ -1 +1,2 @@\n # Ann says so\n+# Ask Ann.\n"
    printed = f"{COMMIT}\n--- a/a.csv\n+++ b/a.csv\n@@ -2 +2,2 @@\n Ann,1\n+Zoë,2\n{of_source}"
    read = as_read(printed, "git log -p")
    assert read.endswith(of_source)
    assert leaks_in(read.removesuffix(of_source)) == []


def test_several_files_of_data_in_one_result():
    read = as_read("".join(DATA.values()) + COMMIT, f"cat {' '.join(DATA)}; git log")
    assert leaks_in(read) == []


def test_data_beside_source():
    read = as_read(SOURCE + CSV, "cat a.py a.csv")
    assert (read.startswith(SOURCE), leaks_in(read.removeprefix(SOURCE))) == (True, [])


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("call", ["cat a.py", "sed -n 1,9p a.py", {"file_path": "a.py"}, "./show"])
@pytest.mark.parametrize("replace", [None, "[X]"])
@pytest.mark.parametrize(
    "printed", [SOURCE, "continue", "for x in y:\n    if x:\n        continue\n", "    return Ann"]
)
def test_source_stays_with_its_comments(printed, replace, call, frame):
    rules = three_rules("Ann", "for", "continue", replace=replace, tool_results=True)
    assert as_read(FRAMES[frame](printed), call, rules) == FRAMES[frame](printed)


def test_a_plain_replacement_does_not_reach_the_values_of_a_file():
    rule = Rule("clients", Words(["Globex"]), "[X]", tool_results=True)
    assert as_read(DATA["app.toml"], "cat app.toml", [rule]).startswith('title = "Globex"')


def test_a_password_in_a_structured_result_is_known_by_its_name():
    result = {"functionResponse": {"name": "get", "response": {"db": {"password": "Summer2026!"}}}}
    sent = scrub(json.dumps({"contents": [{"parts": [result]}]}), RULES, api="gemini")
    assert '{"password": "‹KEY›"}' in outlined(sent)


def test_calls_with_no_id_are_answered_in_order():
    calls = [{"functionCall": {"name": "read", "args": {"path": p}}} for p in ("a.py", "a.yml")]
    result = {"functionResponse": {"name": "read", "response": {"output": "# Ann says so"}}}
    body = {"contents": [{"role": "model", "parts": calls}, {"parts": [result, result]}]}
    sent = outlined(scrub(json.dumps(body), RULES, api="gemini"))
    assert 0 < sent.index("# Ann says") < sent.index("# ‹NAME› says")


ATTACHED = {
    "a tag": lambda name, text: [f'See <file path="{name}">\n{text}</file> now.'],
    "two tags": lambda name, text: [f"<path>{name}</path>\n<content>\n{numbered(text)}</content>"],
    "a told call": lambda name, text: [
        f"<system-reminder>\nCalled the Read tool with the following input: "
        f"{json.dumps({'file_path': name})}\n</system-reminder>",
        f"<system-reminder>\nResult of calling the Read tool:\n{numbered(text)}</system-reminder>",
    ],
    "a change": lambda name, text: [f"Note: {name} changed on disk:\n{numbered(text)}\n\nGo on."],
}


@pytest.mark.parametrize("way", ATTACHED)
def test_an_attached_file_is_read_by_its_kind(way):
    def sent(name, text):
        messages = [{"role": "user", "content": text} for text in ATTACHED[way](name, text)]
        body = json.dumps({"messages": messages}, ensure_ascii=False)
        return body, scrub(body, RULES, api="anthropic-messages")

    assert [leaks_in(sent(name, text)[1]) for name, text in DATA.items()] == [[]] * len(DATA)
    assert leaks_in(sent("notes.md", "Ask Ann Lee about it.\n")[1]) == []
    assert len(set(sent("a.py", SOURCE))) == 1


def test_the_commits_in_an_agents_prompt_are_data():
    text = "Status:\n?? a.py\n\nRecent commits:\n273fdeb Import the Globex accounts\n\nGo on."
    assert outlined(scrub(text, RULES)) == text.replace("Globex", "‹NAME›")


def test_a_line_that_is_left_out_may_end_in_an_attached_file():
    text = f'<file path="a.csv">a,b\nAnn,1</file> f("{KEY}");'
    sent = scrub(text, RULES)
    assert (leaks_in(sent), restore(sent, text, RULES)) == ([], text)


@pytest.mark.parametrize("call", ["cat .env", "psql"])
def test_a_match_across_two_values_never_uncovers_a_key(call):
    assert KEY not in as_read(f'Ann\nLee\tf("{KEY}");\n', call, three_rules(in_code="omit"))


def test_a_fence_stays_whatever_it_holds():
    text = f"customers.csv\n```csv\n{CSV}```\n"
    assert scrub(text, RULES) == text


@pytest.mark.parametrize(
    ("api", "block"),
    [
        ("anthropic-messages", {"type": "document", "source": {"type": "base64", "data": "%s"}}),
        ("openai-responses", {"type": "input_file", "file_data": "%s"}),
        ("openai-chat", {"type": "file", "file": {"file_data": "data:text/csv;base64,%s"}}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_a_text_in_base64_is_scrubbed(api, block, encoding):
    text = f"{CSV}Ann,café,\n"
    body = json.dumps(ask("Hi.", "Hello.", [block], api=api))
    before, after = body.split("%s")
    sent = scrub(body % base64.b64encode(text.encode(encoding)).decode(), RULES[:2], api=api)
    read = base64.b64decode(sent.removeprefix(before).removesuffix(after)).decode(encoding)
    assert read == as_read(text, "cat a.csv")


SCRAPS = [*"\"'\\,;:=#[]{}|-+\t\n\r ", "Ann", "Ann Lee", "a@example.com", "1", "a.csv", "\\u00eb"]


@given(
    st.lists(st.sampled_from([*SCRAPS, *DATA[".env"].split("\n")]), max_size=30).map("".join),
    st.sampled_from([*DATA, "a.py", "a.md", "a"]),
)
def test_whatever_is_printed_comes_back(printed, name):
    request = json.dumps(tool_turn("openai-chat", printed, {"path": name}))
    read = json.loads(scrub(request, RULES, api="openai-chat"))["messages"][-1]["content"]
    reply = json.dumps({"choices": [{"message": {"content": read}}]})
    restored = json.loads(restore(reply, request, RULES, api="openai-chat"))
    assert restored["choices"][0]["message"]["content"] == printed


def test_a_block_of_lines_in_yaml_keeps_its_indent_and_loses_its_values():
    text = "id: 7\nnotes: |\n  Write to ann@example.com today.\n  Then close it.\nopen: true\n"
    read = as_read(text, "cat ticket.yaml")
    assert "ann@example.com" not in read
    assert (read[:26], read[-36:]) == (text[:26], text[-36:])
