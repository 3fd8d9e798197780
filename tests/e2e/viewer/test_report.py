"""An experiment's report, in a browser."""

from support.bodies import LOOP
from support.commands import hopdiff
from support.experiments import CASE, arm, faithful
from support.pages import is_in_view, overflows, texts

ARMS = [f"through-the-company-gateway-in-frankfurt-{ending}" for ending in ("before", "after")]


async def test_what_fails_or_is_unfinished_stands_out_in_a_narrow_window(
    browser, window, upstream, tmp_path
):
    upstream.reply = faithful
    rules = [
        f'[[decision]]\narm = "{ARMS[0]}"\nmeasure = "fabricated"\n{bound}'
        for bound in ("at_least = 0.5", "at_most = 0.9")
    ]
    arms = [arm(name, upstream) for name in ARMS]
    (tmp_path / "a.js").write_text(LOOP)
    (spec := tmp_path / "spec.toml").write_text(
        "\n".join(["trials = 5\nmax_calls = 8", CASE, *arms, *rules])
    )
    await hopdiff("ab", "run", spec, "--out", tmp_path / "out")

    window(360)
    browser.get((tmp_path / "out/report.html").as_uri())
    unfinished, failed = texts(browser, ".warning")
    assert unfinished.startswith("Unfinished: 2 trials")
    assert failed.startswith("A decision rule fails")
    assert is_in_view(browser, ".warning")
    assert texts(browser, ".fails td:last-child") == ["FAILS"]
    assert texts(browser, ".arm") == ARMS
    browser.find_element("tag name", "summary").click()
    assert not overflows(browser)
