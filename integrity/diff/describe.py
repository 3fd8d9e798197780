"""Turn a difference into the changes that a person reads.

A change is named in words that point at its cause, and its two excerpts show it and nothing else.
"""

import html
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from itertools import islice

import msgspec
from rapidfuzz.distance import Indel

from ..dialects.shape import CODE_ROLES, Noun, Role
from ..edits import Edit, apply_edits
from ..jsontext.node import Path, pointer
from ..jsontext.values import Json, spell, well_formed
from ..margins import squeezed
from ..redaction import SECRET, is_credential, secret_edits, without_secrets
from ..spans import code_at
from ..verdicts import Change, Direction
from .alignment import TOKEN, ChangedLines, changed_middle, hunks, narrowed, word_diff
from .allowances import entry_for
from .differences import Difference, Happening

_MOST_LINES_OF_ONE_TEXT = 10
_NOT_READ_AS_TEXT = {
    *(Noun.SIGNATURE, Noun.BINARY, Noun.MEDIA_TYPE, Noun.ENDING, Noun.SNAPSHOT, Noun.ROLE),
    *(Noun.CITATION, Noun.TOOL_NAME, Noun.CALL_ID, Noun.CALL_ANSWERED),
}

_MANGLED = re.compile("[\ufffd\ud800-\udfff]|[ÃÂâð][\x80-\xbf€‚„…†‰‘’“”–—™œŸ]")
_MOST_CHARS = 5_000
EXCERPT_CHARS = 200
_LEAST_SHARED_CHARS = 12
"""Texts that share fewer characters in a row may do so by chance."""

_INVISIBLE = frozenset({"Cc", "Cf", "Zs", "Zl", "Zp"})
_OTHER_INVISIBLES = re.compile("[\u0300-\u036f\ufe00-\ufe0f\u115f\u1160\u2800\u3164\uffa0]")
"""Accents that stand apart from their letter, variation selectors, and blank letters."""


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
    if what is Happening.CHANGED and isinstance(before, Decimal) and isinstance(after, Decimal):
        is_close = abs(float(before) - float(after)) <= abs(float(before)) * 1e-7
        subject = "setting" if role is Role.SETTING else "number"
        kind = "number rounded" if is_close else f"{subject} changed"
    elif what is Happening.CHANGED:
        kind = f"{noun or ('setting' if role is Role.SETTING else 'value')} changed"
    else:
        is_an_item = path and isinstance(path[-1], int)
        kind = f"{noun or ('item' if is_an_item else 'field')} {what}"
    has_both_sides = what in (Happening.CHANGED, Happening.REORDERED, Happening.CONTRADICTED)
    has_old = has_both_sides or what is Happening.DROPPED or before is not None
    has_new = has_both_sides or what is Happening.ADDED or after is not None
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
        text = _escaped(text).replace(" ", r"\x20")
    return text if len(text) <= EXCERPT_CHARS else text[:EXCERPT_CHARS] + "…"


def _describe_text(difference: Difference) -> tuple[list[Change], int]:
    before, after = difference.before, difference.after
    is_whole = kind_of_whole_text(before, after) is not None
    remaining = hunks(before, after)
    lines = list(islice(remaining, 1 if is_whole else _MOST_LINES_OF_ONE_TEXT))
    shown = lines if is_whole else [h for line in lines for h in narrowed(before, after, line)]
    shown, unshown = shown[:_MOST_LINES_OF_ONE_TEXT], len(shown[_MOST_LINES_OF_ONE_TEXT:])
    places = [_changed_range(before, after, hunk) for hunk in shown]
    in_code = [True] * len(shown)
    if difference.role not in CODE_ROLES:
        in_code = code_at(well_formed(before), [(start, end) for start, end, _ in places])
    excerpter = Excerpter(well_formed(before), well_formed(after))
    changes = []
    for hunk, (start, _, received_at), is_code in zip(shown, places, in_code, strict=True):
        old_text, new_text = before[hunk.sent], after[hunk.received]
        where = " in code" if is_code else ""
        kind = kind_of_whole_text(before, after, where) if is_whole else None
        kind = kind or kind_of_hunk(old_text, new_text, where)
        if is_whole or (old_text and new_text):
            old, new = excerpter.around(start, received_at)
        else:
            old = excerpter.alone(0, start) if old_text else None
            new = excerpter.alone(1, received_at) if new_text else None
        line = hunk.line + before.count("\n", hunk.sent.start, start)
        changes.append(
            Change(pointer(difference.path), kind, difference.verdict, line, is_code, old, new)
        )
    return changes, 0 if is_whole else unshown + sum(1 for _ in remaining)


def _changed_range(before: str, after: str, hunk: ChangedLines) -> tuple[int, int, int]:
    """Return where the change starts and ends as sent, and where it starts as received."""
    head, tail = changed_middle(before[hunk.sent], after[hunk.received])
    return hunk.sent.start + head, hunk.sent.stop - tail, hunk.received.start + head


def kind_of_whole_text(before: str, after: str, where: str = "") -> str | None:
    """Name what happened to a text as a whole, which is one change however many lines it took."""
    if not after.strip() and before.strip():
        return "emptied"
    if not before:
        return f"text inserted{where}"
    if before.startswith(after) and before[len(after) :].strip():
        return "truncated"
    is_the_same = before.replace("\r\n", "\n") == after.replace("\r\n", "\n")
    return "line endings changed" if is_the_same else None


def kind_of_hunk(before: str, after: str, where: str = "") -> str:
    """`where` ends the name of a change of words, as in "word removed in code"."""
    if not before or not after:
        lines = max(before, after).rstrip("\n").count("\n") + 1
        return f"{'line' if lines == 1 else f'{lines} lines'} {'added' if after else 'removed'}"
    if len(_MANGLED.findall(after)) > len(_MANGLED.findall(before)):
        return "characters mangled"
    # If undoing one of these on both sides makes them equal, it is the whole story.
    systematic: dict[str, Callable[[str], str]] = {
        "line endings changed": lambda text: text.replace("\r\n", "\n"),
        "HTML-unescaped" if len(after) < len(before) else "HTML-escaped": html.unescape,
        "Unicode normalised": lambda text: unicodedata.normalize("NFKC", text),
        "whitespace changed": squeezed,
    }
    for kind, undo in systematic.items():
        if undo(before) == undo(after):
            return kind
    head, tail = changed_middle(before, after)
    middles = (text[max(head - 40, 0) : len(text) - max(tail - 40, 0)] for text in (before, after))
    sides = word_diff(*(middle[:_MOST_CHARS] for middle in middles))
    removed, added = ("".join(run for run, differs in runs if differs).strip() for runs in sides)
    unit = "word" if any(map(str.isalnum, removed)) else "text"
    if removed and added:
        return f"{unit} replaced{where}"
    return f"{unit} removed{where}" if removed else f"text inserted{where}"


class Excerpter:
    def __init__(self, sent: str, received: str) -> None:
        self._texts = sent, received
        self._secrets = secret_edits(sent), secret_edits(received)

    def around(self, sent_at: int, received_at: int) -> tuple[str | None, str | None]:
        """Return the line at each offset, where the texts start to differ.

        Long lines are shortened, and both at the same words.
        """
        starts = sent_at, received_at
        lines = [_line_at(text, at) for text, at in zip(self._texts, starts, strict=True)]
        rests = [t[at : line.stop] for t, at, line in zip(self._texts, starts, lines, strict=True)]
        room = max(EXCERPT_CHARS // 2, EXCERPT_CHARS - max(map(len, rests)))
        lead = min(room, max(at - line.start for at, line in zip(starts, lines, strict=True)))
        lengths = _matching_cuts(rests[0], rests[1], EXCERPT_CHARS - lead)
        shown = [
            _masked(text, secrets, line, range(max(line.start, at - lead), at + length))
            for text, secrets, line, at, length in zip(
                self._texts, self._secrets, lines, starts, lengths, strict=True
            )
        ]
        before, after = _spelled_out(*shown)
        # A damaged key matches no format, and is still most of a key.
        if after.count(SECRET) < before.count(SECRET):
            return before, None
        return (None if before.count(SECRET) < after.count(SECRET) else before), after

    def alone(self, side: int, at: int) -> str:
        """Return the start of a line that only the sent text (0) or the received text (1) has."""
        text, line = self._texts[side], _line_at(self._texts[side], at)
        shown = range(line.start, min(line.stop, line.start + EXCERPT_CHARS))
        return _masked(text, self._secrets[side], line, shown).rstrip("\r\n")


def _line_at(text: str, at: int) -> range:
    """Return the line with its ending."""
    return range(text.rfind("\n", 0, at) + 1, text.find("\n", at) + 1 or len(text))


def _matching_cuts(before: str, after: str, room: int) -> tuple[int, int]:
    """Return how much to show of each, so that they end at the same place if they share one."""
    if max(len(before.rstrip("\r\n")), len(after.rstrip("\r\n"))) <= room:
        return len(before), len(after)
    cuts = min(len(before), room), min(len(after), room)
    tail = changed_middle(before, after)[1]
    ends = len(before) - tail, len(after) - tail
    if max(ends) <= room:
        context = min(room - max(ends), tail)
        return ends[0] + context, ends[1] + context
    old, new = (TOKEN.findall(text[: 2 * room]) for text in (before, after))
    for i, j, size in Indel.opcodes(old, new).as_matching_blocks():
        starts = len("".join(old[:i])), len("".join(new[:j]))
        shared = min(len("".join(old[i : i + size])), room - max(starts))
        if shared >= _LEAST_SHARED_CHARS:
            cuts = starts[0] + shared, starts[1] + shared
    return cuts


def _masked(text: str, secrets: list[Edit], line: range, shown: range) -> str:
    start, end = shown.start, shown.stop
    masks = [
        edit._replace(char_start=max(edit.char_start - start, 0), char_end=edit.char_end - start)
        for edit in secrets
        if edit.char_start < end and start < edit.char_end
    ]
    excerpt = apply_edits(text[start:end], masks)
    return ("…" if start > line.start else "") + excerpt + ("…" if end < line.stop else "")


def _spelled_out(before: str, after: str) -> tuple[str, str]:
    """Write as escapes the characters that differ and cannot be seen. Others stay as they are."""
    bare = before.rstrip("\r\n"), after.rstrip("\r\n")
    endings = before[len(bare[0]) :], after[len(bare[1]) :]
    has_changed = endings[0] != endings[1] and (bare[0] == bare[1] or all(endings))
    spelled = list(bare[0]), list(bare[1])
    for step in Indel.opcodes(*bare):
        if step.tag != "equal":
            _spell(spelled[0], bare[0], range(step.src_start, step.src_end))
            _spell(spelled[1], bare[1], range(step.dest_start, step.dest_end))
    old, new = (
        "".join(characters) + (_escaped(ending) if has_changed else "")
        for characters, ending in zip(spelled, endings, strict=True)
    )
    return old, new


def _spell(characters: list[str], text: str, changed: range) -> None:
    """A plain space can be seen, unless nothing follows it."""
    is_only_blank = not text[changed.start :].strip()
    for at in changed:
        if text[at] == " ":
            characters[at] = r"\x20" if is_only_blank else " "
        elif unicodedata.category(text[at]) in _INVISIBLE or _OTHER_INVISIBLES.match(text[at]):
            characters[at] = _escaped(text[at])


def _escaped(text: str) -> str:
    return text.encode("unicode_escape").decode()
