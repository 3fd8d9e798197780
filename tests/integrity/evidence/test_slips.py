import pytest

from hopdiff.integrity.evidence.slips import slip_between


@pytest.mark.parametrize(
    ("sent", "quoted", "slip"),
    [
        ("if (x) continue;", "if (x) ;", ("continue", "")),
        ("cursor = db.cursor()", "= db.()", ("cursor", "")),
        ("send(Ada, note)", "send([NAME], note)", ("Ada", "[NAME]")),
        ("if (a < b) go();", "if (a &lt; b) go();", ("<", "&lt;")),
        ('say("hi")', 'say(\\"hi\\")', ('"', '\\"')),
    ],
)
def test_one_word_is_dropped_replaced_or_escaped(sent, quoted, slip):
    assert slip_between(sent, quoted) == slip


@pytest.mark.parametrize(
    ("sent", "quoted"),
    [
        ("total = price * count", "total = cost * number"),
        ("cursor = db.cursor()", "cursor = db.()"),
        ("draw(report, page)", "draw(report_v2, page)"),
        ("draw(report, page)", "draw(..., page)"),
        ("retry(times=30)", "retry(times=50)"),
    ],
)
def test_what_no_filter_would_do_is_no_slip(sent, quoted):
    assert slip_between(sent, quoted) is None
