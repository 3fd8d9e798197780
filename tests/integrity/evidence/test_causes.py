import pytest

from hopdiff.integrity.edits import Mark
from hopdiff.integrity.evidence.causes import TapTexts, trace
from hopdiff.integrity.evidence.passages import Passage
from hopdiff.integrity.evidence.quotes import Quote

WHOLE, DAMAGED = "if (x) continue;", "if (x) ;"


def said(*texts):
    """A text that starts with ">" is the model's, from an earlier turn."""
    return [
        Passage(f"/{n}", text.lstrip(">"), text.startswith(">")) for n, text in enumerate(texts)
    ]


def origin(client, hopdiff=None, gateway=None, given=None, delivered=(), marks=(), in_file=None):
    taps = {"client": client, "hopdiff": hopdiff or client, "gateway": gateway or hopdiff or client}
    requests = {tap: said(*texts) for tap, texts in taps.items()}
    tap_texts = TapTexts(requests, marks, given and said(*given), said(*delivered))
    return tuple(trace(Quote(DAMAGED), tap_texts, in_file))


@pytest.mark.parametrize(
    ("exchange", "expected"),
    [
        ({"client": [DAMAGED]}, ("grounded", None, False)),
        ({"client": [DAMAGED], "in_file": False}, ("client", None, False)),
        ({"client": [WHOLE], "hopdiff": [DAMAGED]}, ("request-path", "hopdiff", False)),
        (
            {"client": [WHOLE], "gateway": [DAMAGED], "delivered": [DAMAGED]},
            ("request-path", "gateway", False),
        ),
        (
            {"client": [WHOLE], "given": [WHOLE], "delivered": [DAMAGED]},
            ("response-path", "gateway", False),
        ),
        ({"client": [WHOLE], "given": [DAMAGED], "delivered": [WHOLE]}, ("upstream", None, False)),
        ({"client": [WHOLE], "delivered": [f"See `{DAMAGED}`."]}, ("upstream", None, False)),
        ({"client": [WHOLE, f">{DAMAGED}", DAMAGED]}, ("upstream", None, True)),
        ({"client": [DAMAGED, f">{DAMAGED}"]}, ("grounded", None, False)),
        ({"client": [DAMAGED], "marks": [Mark("r", "/0", [(7, 7)])]}, ("rule", "r", False)),
        (
            {"client": [f"[X]\n{DAMAGED}"], "marks": [Mark("r", "/0", [(0, 3)])]},
            ("grounded", None, False),
        ),
        ({"client": [WHOLE], "delivered": [WHOLE]}, ("not-found", None, False)),
    ],
)
def test_each_cause(exchange, expected):
    assert origin(**exchange)[:3] == expected
