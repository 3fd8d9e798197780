import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.compare import compare
from hopdiff.integrity.errors import InputError
from support.bodies import FENCED
from support.translations import CHAT, MESSAGES, blocks, compared, turns


@pytest.mark.parametrize(
    ("entry", "path", "is_covered"),
    [
        ("request:/model", ("model",), True),
        ("request:/model/", ("model",), True),
        ("request:/model", ("model", "name", 0), True),
        ("request:/model", ("models",), False),
        ("request:/model", ("extra", "model"), False),
        ("request:/messages/*/name", ("messages", 12, "name"), True),
        ("request:/messages/*/name", ("messages", 12, "content", "name"), False),
        ("request:/messages/0/name", ("messages",), False),
        ("request:/x-*", ("x-trace",), True),
        ("request:*", ("anything",), True),
        ("request:/a.c", ("abc",), False),
        ("request:/a~1b", ("a/b",), True),
        ("request:/a:b", ("a:b",), True),
    ],
)
def test_what_an_entry_covers(entry, path, is_covered):
    assert Allowances([entry]).cover("request", path) is is_covered


@pytest.mark.parametrize("allowed", ["request", "response"])
@pytest.mark.parametrize("direction", ["request", "response"])
def test_an_entry_covers_its_own_direction_only(allowed, direction):
    assert Allowances([f"{allowed}:/model"]).cover(direction, ("model",)) is (allowed == direction)
    found = compare(
        '{"model": "a"}', '{"model": "b"}', direction=direction, allow=[f"{allowed}:/model"]
    )
    assert found.verdict == ("equivalent" if allowed == direction else "altered")


@pytest.mark.parametrize("entry", ["/model", "reply:/model", "request:model", "request:", ""])
def test_a_wrong_entry_is_quoted_with_an_example(entry):
    with pytest.raises(InputError, match=f'^allow: write {entry!r} like "request:/model"'):
        Allowances([entry])


GATE = {"pointer": "request:/messages/*", "text": r"Routed by gate \d+\."}
PREAMBLE, DAMAGED = "Routed by gate 7.", FENCED.replace("continue", "")


def with_preamble(text, form):
    return {
        "message": turns(("system", PREAMBLE), ("user", text)),
        "block": turns(("user", blocks(PREAMBLE, text))),
        "first line": turns(("user", f"{PREAMBLE}\n\n{text}")),
        "last line": turns(("user", f"{text}\n{PREAMBLE}")),
    }[form]


@pytest.mark.parametrize("apis", [(CHAT, CHAT), (MESSAGES, CHAT)])
@pytest.mark.parametrize("form", ["message", "block", "first line", "last line"])
class TestAnAllowedText:
    def test_may_be_added_or_dropped(self, apis, form):
        bodies = turns(("user", FENCED)), with_preamble(FENCED, form)
        assert compared(*bodies, apis).verdict == "corrupted"
        assert compared(*bodies, apis, allow=[GATE]).verdict == "equivalent"
        assert compared(*bodies[::-1], apis[::-1], allow=[GATE]).verdict == "equivalent"

    def test_hides_no_damage_beside_it(self, apis, form):
        found = compared(turns(("user", FENCED)), with_preamble(DAMAGED, form), apis, allow=[GATE])
        assert [change.kind for change in found.changes] == ["word removed in code"]

    @pytest.mark.parametrize("other", [{"text": "Routed by gate"}, {"pointer": "request:/system"}])
    def test_must_match_whole_and_in_its_place(self, apis, form, other):
        bodies = turns(("user", FENCED)), with_preamble(FENCED, form)
        assert compared(*bodies, apis, allow=[GATE | other]).verdict == "corrupted"

    def test_is_printed_as_an_entry_to_paste(self, apis, form):
        bodies = turns(("user", FENCED)), with_preamble(FENCED, form)
        (change,) = compared(*bodies, apis).changes
        allow = tomllib.loads(f"allow = [{change.allow}]")["allow"]
        assert compared(*bodies, apis, allow=allow).verdict == "equivalent"


@given(st.text(min_size=1, max_size=30).filter(str.strip))
def test_the_entry_for_any_text_is_valid_and_accepts_it(text):
    bodies = turns(("user", "Hi.")), turns(("system", text), ("user", "Hi."))
    (change,) = compared(*bodies).changes
    allow = tomllib.loads(f"allow = [{change.allow}]")["allow"]
    assert compared(*bodies, allow=allow).verdict == "equivalent"


def test_the_entry_leaves_room_for_other_numbers_and_ids():
    bodies = turns(("user", "Hi.")), turns(("system", "Gate 7 (req_8f3a)."), ("user", "Hi."))
    assert compared(*bodies).changes[0].allow.endswith(r"text = 'Gate \d+ \(\w+\)\.' }")


@pytest.mark.parametrize("received", [DAMAGED, FENCED[:20], f"Key sk-{'a1B2c3' * 5}\n{FENCED}"])
def test_no_entry_is_offered_for_damage_or_for_a_key(received):
    changes = compared(turns(("user", FENCED)), turns(("user", received))).changes
    assert changes
    assert not any(change.allow for change in changes)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"pointer": "request:/a"}, "a table takes two strings"),
        ({"pointer": "request:/a", "text": 1}, "a table takes two strings"),
        ({"pointer": "request:/a", "text": "("}, "missing \\)"),
    ],
)
def test_a_wrong_table_is_refused(entry, message):
    with pytest.raises(InputError, match=f"^allow: .*{message}"):
        Allowances([entry])
