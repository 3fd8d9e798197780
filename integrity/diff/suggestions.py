"""Suggest the entry for a route's `allow` that would accept a change."""

import json
import re

from ..dialects.dialect import Direction
from ..dialects.shape import CODE_ROLES, Role
from ..jsontext.pointers import pointer
from ..jsontext.unicode import well_formed
from ..redaction.credentials import secret_edits
from ..verdicts import Verdict
from .allowances import texts_added_or_dropped
from .differences import Difference

_MOST_SUGGESTED_CHARS = 2_000
_HOLDERS_OF_PROSE = ("message", "text block", "part", "note")
_SPECIAL = re.compile(r"\b\w*\d\w*|[\\.^$*+?()\[\]{}|]|[^ -&(-~]", re.ASCII)


def entry_for(difference: Difference, direction: Direction) -> str | None:
    """Return the entry that would accept a difference, if a gateway may have made it on purpose.

    That is a changed setting, or a text that was added or dropped, whole or at one end of another.
    """
    steps = ("*" if isinstance(step, int) else step for step in difference.path)
    place = json.dumps(f"{direction}:{pointer(tuple(steps))}")
    if difference.verdict is Verdict.ALTERED and difference.role in (Role.SETTING, Role.SCHEMA):
        return place if difference.path else None
    text = well_formed(_whole_text(difference)).strip()
    if not text or len(text) > _MOST_SUGGESTED_CHARS or secret_edits(text):
        return None
    return f"{{ pointer = {place}, text = '{_SPECIAL.sub(_as_pattern, text)}' }}"


def _whole_text(difference: Difference) -> str:
    before, after = difference.before, difference.after
    is_prose = difference.role is Role.PROSE or difference.noun in _HOLDERS_OF_PROSE
    if difference.role in CODE_ROLES or not is_prose:
        return ""
    if difference.what in ("added", "dropped"):
        texts = texts_added_or_dropped(difference)
        return texts[0] if len(texts) == 1 else ""
    if not (isinstance(before, str) and isinstance(after, str) and before and after):
        return ""
    if after.endswith(before) or after.startswith(before):
        return after[: -len(before)] if after.endswith(before) else after[len(before) :]
    # A text that lost its end was cut short, which nobody expects.
    return before[: -len(after)] if before.endswith(f"\n{after}") else ""


def _as_pattern(special: re.Match[str]) -> str:
    """Turn one match of `_SPECIAL` into a pattern that can stand in a TOML literal string.

    Numbers and ids become wildcards, because they differ from one request to the next.
    """
    text = special[0]
    if text.isascii() and (len(text) > 1 or text.isdigit()):
        return r"\d+" if text.isdigit() else r"\w+"
    if text.isascii() and text.isprintable() and text != "'":
        return f"\\{text}"
    return text if text.isalpha() else r"\n" if text == "\n" else f"\\x{{{ord(text):x}}}"
