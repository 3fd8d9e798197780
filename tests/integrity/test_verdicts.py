import pytest

from hopdiff.integrity.verdicts import Change, Comparison, Verdict, worst

KEY = "key-0123456789-abcdefghij-0123456789"


def test_the_order_of_severity():
    names = "identical equivalent scrubbed altered unverified corrupted".split()
    assert sorted(Verdict, key=lambda verdict: verdict.severity) == names
    assert [verdict for verdict in Verdict if verdict.is_finding] == names[3:]


def test_the_worst_of_none_is_the_default():
    assert worst([Verdict.ALTERED, Verdict.UNVERIFIED, Verdict.SCRUBBED]) == "unverified"
    assert (worst([]), worst([], Verdict.UNVERIFIED)) == ("identical", "unverified")


@pytest.mark.parametrize("shown", [KEY, f"{KEY[:16]}…", f"…{KEY[-16:]}"])
def test_an_excerpt_with_a_key_or_one_end_of_it_is_dropped(shown):
    harmless = Change("/a", "changed", Verdict.CORRUPTED, before="x", after="y")
    leaking = Change("/b", "changed", Verdict.CORRUPTED, before="x", after=shown)
    changes = Comparison(Verdict.CORRUPTED, (harmless, leaking)).without([KEY]).changes
    assert changes == (harmless, Change("/b", "changed", Verdict.CORRUPTED))
