import json

from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.jsontext.pieces import outline
from hopdiff.proxy.diagnosis.stored import Outlines

MESSAGES = st.lists(st.text("ab", max_size=3) | st.just({"a": [1]}), max_size=12)
ENDS = st.sampled_from(["}", ', "tools": ["x", "y"]}', ', "messages": []}', "", ",}"])


@given(MESSAGES, st.lists(st.tuples(st.integers(0, 12), ENDS), max_size=6), st.booleans())
def test_each_request_is_outlined_as_it_would_be_alone(messages, turns, is_wrapped):
    outlines, envelope = Outlines(), "request" * is_wrapped
    for length, end in turns:
        text = f'{{"model": "m", "messages": {json.dumps(messages[:length])}{end}'
        body = (f'{{"request": {text}}}' if is_wrapped else text).encode()
        assert outlines.of(body, envelope) == outline(body, envelope)
