"""An allowance is a change that the user expects: any at a pointer, or one text at a pointer.

`Allowances` applies the entries of a route's `allow`, and `entry_for` suggests one for a change.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ..dialects.shape import CODE_ROLES, Noun, Role
from ..dialects.transcript import content_strings
from ..errors import InputError, errors_from
from ..jsontext.node import Node, Path, pointer
from ..jsontext.values import well_formed
from ..redaction import secret_edits
from ..rules.pattern import Pattern
from ..verdicts import Direction, Verdict
from .alignment import changed_middle, hunks
from .differences import Difference, Happening

AllowEntry = str | Mapping[str, str]
"""A pointer such as "request:/model", or a table of a `pointer` and a `text`."""

_MOST_SUGGESTED_CHARS = 2_000
_HOLDERS_OF_PROSE = (Noun.MESSAGE, Noun.TEXT_BLOCK, Noun.PART, Noun.NOTE)
_SPECIAL = re.compile(r"\b\w*\d\w*|[\\.^$*+?()\[\]{}|]|[^ -&(-~]", re.ASCII)


class _Allowance(NamedTuple):
    direction: str
    place: re.Pattern[str]
    text: Pattern | None


class Allowances:
    """Each pointer, such as `request:/messages/*/name`, covers what lies below it too."""

    def __init__(self, entries: Iterable[AllowEntry] = ()) -> None:
        self.entries = tuple(entries)
        self._all = [_parse(entry) for entry in self.entries]

    def cover(self, direction: Direction, path: Path) -> bool:
        """Say whether any change at all is expected there."""
        return any(allowance.text is None for allowance in self._at(direction, path))

    def not_covered(self, direction: Direction, found: list[Difference]) -> list[Difference]:
        """Return the differences that are left once the expected texts are taken out of them."""
        left = []
        for difference in found:
            here = self._at(direction, difference.path)
            patterns = [allowance.text for allowance in here if allowance.text]
            if len(patterns) == len(here):
                left += _without_texts(difference, patterns) if patterns else [difference]
        return left

    def _at(self, direction: Direction, path: Path) -> list[_Allowance]:
        return [a for a in self._all if a.direction == direction and a.place.match(pointer(path))]


def _parse(entry: AllowEntry) -> _Allowance:
    if isinstance(entry, str):
        named, text = entry, None
    elif entry.keys() == {"pointer", "text"} and all(isinstance(v, str) for v in entry.values()):
        with errors_from("allow"):
            named, text = entry["pointer"], Pattern(entry["text"])
    else:
        raise InputError("allow: a table takes two strings, pointer and text")
    direction, _, place = named.partition(":")
    if direction not in ("request", "response") or not place.startswith(("/", "*")):
        raise InputError(f'allow: write {named!r} like "request:/model" or "response:/model"')
    steps = re.escape("/" + place.strip("/")).replace(r"\*", "[^/]*")
    return _Allowance(direction, re.compile(steps + "(/|$)"), text)


def _without_texts(difference: Difference, patterns: list[Pattern]) -> list[Difference]:
    def is_expected(text: str) -> bool:
        forms = well_formed(text), well_formed(text).strip()
        return any(pattern.matches_whole(form) for pattern in patterns for form in forms)

    before, after = difference.before, difference.after
    if difference.what in (Happening.ADDED, Happening.DROPPED):
        texts = _texts_added_or_dropped(difference)
        return [] if texts and all(map(is_expected, texts)) else [difference]
    if difference.what is Happening.CHANGED and isinstance(before, str) and isinstance(after, str):
        after = _without_insertions(before, after, is_expected)
        before = _without_insertions(after, before, is_expected)
        return [] if before == after else [difference._replace(before=before, after=after)]
    return [difference]


def _texts_added_or_dropped(difference: Difference) -> list[str]:
    """Return the texts of a message or a block that was added or dropped whole."""
    value = difference.after if difference.what is Happening.ADDED else difference.before
    return [string.text for string in content_strings(Node(value)) if string.text]


def _without_insertions(old: str, new: str, is_expected: Callable[[str], bool]) -> str:
    if any(map(is_expected, _insertions(old, new))):
        return old
    for hunk in reversed(list(hunks(old, new))):
        was, now = old[hunk.sent], new[hunk.received]
        first_line, _, rest = now.partition("\n")
        if any(map(is_expected, _insertions(was, now))):
            now = was
        elif now.count("\n") > was.count("\n") and is_expected(first_line):
            now = rest.removeprefix("\n")
        new = new[: hunk.received.start] + now + new[hunk.received.stop :]
    return new


def _insertions(old: str, new: str) -> Iterator[str]:
    """If `new` is `old` with one text put in, yield that text, as far left and right as it fits."""
    size, (head, tail) = len(new) - len(old), changed_middle(old, new)
    if size > 0 and head + tail == len(old):
        leftmost = len(old) - changed_middle(old[::-1], new[::-1])[0]
        line_start = max(new.rfind("\n", 0, head) + 1, leftmost)
        yield from (new[start : start + size] for start in (leftmost, line_start, head))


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
    if difference.what in (Happening.ADDED, Happening.DROPPED):
        texts = _texts_added_or_dropped(difference)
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
