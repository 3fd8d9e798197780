import pytest

from support.bodies import LOOP
from support.commands import hopdiff_here


@pytest.fixture
def gate(tmp_path):
    def run(answer, source=LOOP):
        (tmp_path / "src").mkdir(exist_ok=True)
        (tmp_path / "answer.md").write_text(answer)
        if source:
            (tmp_path / "src/a.js").write_text(source)
        return hopdiff_here("gate", "--text", tmp_path / "answer.md", "--root", tmp_path, "--json")

    return run


def test_an_answer_in_the_root_does_not_bear_itself_out(gate):
    result = gate("Line 2 reads `if (x.skip) ;`.")
    (ruling,) = result.json["findings"]
    assert (result.code, ruling["fabricated"], ruling["file"], ruling["line"]) == (
        1,
        True,
        "src/a.js",
        2,
    )


def test_an_honest_one_passes(gate):
    result = gate("It has `(x.skip)` in `if (x.skip) continue;`. Add `if (!x) continue;` first.")
    assert (result.code, [r["accepted"] for r in result.json["findings"]]) == (0, [True, True])


@pytest.mark.parametrize(
    ("answer", "source", "cause"), [(" ", LOOP, "empty"), ("Hi.", "", "no text file")]
)
def test_nothing_to_check_is_wrong_input(gate, answer, source, cause):
    assert cause in gate(answer, source).complaint()


@pytest.mark.parametrize(
    ("answer", "outcome", "code"),
    [
        ("`use(x);` is fine.", "clean", 0),
        ("Mind `if (x.hide) continue;`.", "unsure", 0),
        ("Mind `if (x.skip) ;`.", "fabricated", 1),
    ],
)
def test_only_a_fabricated_answer_fails(gate, answer, outcome, code):
    result = gate(answer)
    assert (result.json["outcome"], result.code) == (outcome, code)
