"""Turn a difference into the changes that a person reads."""

from decimal import Decimal
from itertools import islice

import msgspec

from ..dialects.dialect import Direction
from ..dialects.shape import CODE_ROLES, Role
from ..jsontext.pointers import Path, pointer
from ..jsontext.unicode import well_formed
from ..jsontext.values import Json, spell
from ..redaction.credentials import is_credential, without_secrets
from ..spans import code_at
from ..verdicts import Change
from .differences import Difference
from .excerpts import EXCERPT_CHARS, Excerpter
from .kinds import kind_of_hunk, kind_of_number, kind_of_whole_text
from .lines import Hunk, changed_middle, hunks, narrowed
from .suggestions import entry_for

_MOST_LINES_OF_ONE_TEXT = 10
_NOT_READ_AS_TEXT = frozenset(
    {"signature", "binary data", "media type", "ending", "snapshot", "role", "citation"}
    | {"tool name", "call id", "call answered"}
)


def describe(difference: Difference, direction: Direction = "request") -> tuple[list[Change], int]:
    """Return its changes, and how many more lines of the same text changed."""
    path, _, _, role, noun, before, after, inside = difference
    is_text = isinstance(before, str) and isinstance(after, str)
    if is_text and role is not Role.SETTING and noun not in _NOT_READ_AS_TEXT:
        changes, more = _describe_text(difference)
    else:
        changes, more = [_describe_value(difference)], 0
    if entry := entry_for(difference, direction):
        changes[0] = msgspec.structs.replace(changes[0], allow=entry)
    if is_credential((*path, *inside)):
        changes = [change.without_excerpts() for change in changes]
    return changes, more


def _describe_value(difference: Difference) -> Change:
    path, what, verdict, role, noun, before, after, inside = difference
    if what == "changed" and isinstance(before, Decimal) and isinstance(after, Decimal):
        kind = kind_of_number(before, after)
        kind = "setting changed" if role is Role.SETTING and kind == "number changed" else kind
    elif what == "changed":
        kind = f"{noun or ('setting' if role is Role.SETTING else 'value')} changed"
    else:
        is_an_item = path and isinstance(path[-1], int)
        kind = f"{noun or ('item' if is_an_item else 'field')} {what}"
    has_both_sides = what in ("changed", "reordered", "contradicted")
    has_old = has_both_sides or what == "dropped" or before is not None
    has_new = has_both_sides or what == "added" or after is not None
    old = _shown(before, (*path, *inside)) if has_old else None
    new = _shown(after, (*path, *inside)) if has_new else None
    if isinstance(before, str) and isinstance(after, str):
        head = changed_middle(before, after)[0]
        old, new = Excerpter(well_formed(before), well_formed(after)).around(head, head)
    return Change(pointer(path), kind, verdict, None, role in CODE_ROLES, old, new)


def _shown(value: Json, path: Path) -> str:
    safe = without_secrets(value, path=path)
    text = well_formed(safe if isinstance(safe, str) else spell(safe))
    if text and not text.strip(" \t\r\n\u200b\ufeff"):
        text = text.encode("unicode_escape").decode().replace(" ", r"\x20")
    return text if len(text) <= EXCERPT_CHARS else text[:EXCERPT_CHARS] + "…"


def _describe_text(difference: Difference) -> tuple[list[Change], int]:
    before, after = difference.before, difference.after
    whole_kind = kind_of_whole_text(before, after)
    remaining = hunks(before, after)
    lines = list(islice(remaining, 1 if whole_kind else _MOST_LINES_OF_ONE_TEXT))
    shown = lines if whole_kind else [h for line in lines for h in narrowed(before, after, line)]
    shown, unshown = shown[:_MOST_LINES_OF_ONE_TEXT], len(shown[_MOST_LINES_OF_ONE_TEXT:])
    places = [_changed_range(before, after, hunk) for hunk in shown]
    in_code = [True] * len(shown)
    if difference.role not in CODE_ROLES:
        in_code = code_at(well_formed(before), [(start, end) for start, end, _ in places])
    excerpter = Excerpter(well_formed(before), well_formed(after))
    changes = []
    for hunk, (start, _, received_at), is_code in zip(shown, places, in_code, strict=True):
        old_text, new_text = before[hunk.sent], after[hunk.received]
        kind = whole_kind or kind_of_hunk(old_text, new_text)
        if is_code and kind.startswith(("word ", "text ")):
            kind += " in code"
        if whole_kind or (old_text and new_text):
            old, new = excerpter.around(start, received_at)
        else:
            old = excerpter.alone(0, start) if old_text else None
            new = excerpter.alone(1, received_at) if new_text else None
        line = hunk.line + before.count("\n", hunk.sent.start, start)
        changes.append(
            Change(pointer(difference.path), kind, difference.verdict, line, is_code, old, new)
        )
    return changes, 0 if whole_kind else unshown + sum(1 for _ in remaining)


def _changed_range(before: str, after: str, hunk: Hunk) -> tuple[int, int, int]:
    """Return where the change starts and ends as sent, and where it starts as received."""
    head, tail = changed_middle(before[hunk.sent], after[hunk.received])
    return hunk.sent.start + head, hunk.sent.stop - tail, hunk.received.start + head
