"""Find Lisp, whose lines are plain words between brackets and so score as prose."""

import re
from collections.abc import Iterator

_FORM = re.compile(
    r"^\((?:def(?:n-?|un|ine|macro|method|var|parameter|custom)?|let\*?|lambda|ns|setq|use-package)"
    r" [^\n]*+(?:\n[ \t]++\S[^\n]*+)*+",
    re.MULTILINE,
)


def find_lisp(text: str) -> Iterator[tuple[int, int]]:
    """An aside such as "(let me know)" has no brackets inside it."""
    for form in _FORM.finditer(text):
        if form[0].count("(") + form[0].count("[") > 1 and form[0].rstrip().endswith(")"):
            yield form.span()
