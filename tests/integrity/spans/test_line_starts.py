import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.spans.line_starts import LinePattern


@pytest.mark.parametrize("pattern", [r"^a.*", r"^(?P<first>a)\n?b*$", r"^\s+b"])
@given(st.text("ab \r\n", max_size=12), st.integers(0, 12))
def test_it_finds_what_re_finds(pattern, text, start):
    plain, quick = re.compile(pattern, re.MULTILINE), LinePattern(pattern)
    assert repr(quick.search(text, start)) == repr(plain.search(text, start))
    assert [m.span() for m in quick.finditer(text)] == [m.span() for m in plain.finditer(text)]
