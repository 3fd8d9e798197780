import pytest

from hopdiff.integrity.token_counts import Size


@pytest.mark.parametrize(
    ("text", "runs"),
    [("", 0), (" \n", 0), ("one two\nthree", 3), ("a.b", 2), ("x2y 10.5", 6), ("don't", 1)],
)
def test_a_text_has_nearly_a_token_for_each_run(text, runs):
    assert Size.of_text(text).least == pytest.approx(0.9 * runs)


def test_the_costliest_tokenizer_also_cuts_at_spare_spaces_and_changes_of_class():
    digits, cuts = 2, 4
    assert Size.of_text("aB   1a2").most == pytest.approx(digits + cuts + 2 / 1.8 + 1 / 1.2)
