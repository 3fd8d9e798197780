import pytest

from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.compare import compare
from hopdiff.integrity.errors import InputError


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
