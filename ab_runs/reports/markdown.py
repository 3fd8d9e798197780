"""Write Markdown in which a model's words cannot turn into markup."""

import re
from collections.abc import Sequence

from ...proxy.reporting.terminal import printable

_SPECIAL = re.compile(r"[\\`*_\[\]|#~!]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def table(rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(map(escape, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
