"""What a run says of a spec that will not measure what its writer meant."""

import pytest

from support.commands import hopdiff
from support.experiments import CASE, arm
from support.proxies import NAMES


async def test_two_arms_that_are_the_same(spec, upstream):
    run = spec("trials = 1", CASE, arm("a", upstream), arm("b", upstream))
    assert 'arms "a" and "b" are the same in every way' in (await hopdiff(*run)).err


async def test_rules_that_only_the_proxys_config_has(spec, upstream, tmp_path):
    (config := tmp_path / "proxy.toml").write_text(NAMES)
    *run, _ = spec("trials = 1", CASE, arm("a", upstream), arm("b", upstream))
    assert "rules" not in (await hopdiff(*run, tmp_path / "first", "--config", config)).err
    (tmp_path / "a.js").write_text("if (x.skip) continue; // Zephyrine")
    warned = (await hopdiff(*run, tmp_path / "second", "--config", config)).err
    assert "--config's rules match (clients), and a run does not apply those" in warned


@pytest.mark.parametrize(
    ("expected", "is_warned_of"),
    [("if (x.skip) continue;", False), ("None", False), ("f();", True)],
)
async def test_an_expected_line_that_is_in_no_file(spec, upstream, expected, is_warned_of):
    run = spec(
        "trials = 1", CASE, f'expected = "{expected}"', arm("a", upstream), arm("b", upstream)
    )
    assert ("`expected` is no line of its files" in (await hopdiff(*run)).err) == is_warned_of
