"""What a run says of a spec that will not measure what its writer meant."""

import pytest

from support.commands import hopdiff
from support.experiments import CASE, arm


async def test_two_arms_that_are_the_same(spec, upstream):
    run = spec("trials = 1", CASE, arm("a", upstream), arm("b", upstream))
    assert 'arms "a" and "b" are the same in every way' in (await hopdiff(*run)).err


@pytest.mark.parametrize(
    ("expected", "is_warned_of"),
    [("if (x.skip) continue;", False), ("None", False), ("f();", True)],
)
async def test_an_expected_line_that_is_in_no_file(spec, upstream, expected, is_warned_of):
    run = spec(
        "trials = 1", CASE, f'expected = "{expected}"', arm("a", upstream), arm("b", upstream)
    )
    assert ("`expected` is no line of its files" in (await hopdiff(*run)).err) == is_warned_of
