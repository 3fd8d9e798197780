"""Say how many tokens a request can hold, with no tokenizer, to judge a server's count by.

Two kinds of bound are kept, and the tighter one holds. A text has at least one token for each word,
in any tokenizer in use. And a turn that extends another must grow by about what was added to it,
whatever the tokenizer and the server's template made of the rest.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

from .dialects.transcript import (
    Citation,
    Document,
    Other,
    Setting,
    Speaker,
    ToolCall,
    ToolKind,
    Usage,
)
from .evidence.thinking import has_thinking_tag
from .history import HistoryChange, HistoryTurn
from .history_entries import EntryKind, HistoryEntry, shared_start

_TOKENS_A_WORD = 0.9
"""A tokenizer may take a common run of marks and letters as one token."""

TEMPLATE_TOKENS = 12
PREAMBLE_TOKENS = 1_000
"""A provider may add this much of its own, and as much again to describe how tools are called."""

FAR_FEWER = 150
_FALL_TOKENS, _FALL_SHARE, _RISE_TOKENS = 600, 0.04, 1_200
"""Providers of one model count one history differently, so a count may fall or rise by so much."""

_UNREAD = (EntryKind.NOTE, EntryKind.CITATION)
"""A server may leave these out of the prompt."""


def _class_of(byte: int) -> str:
    """Han and Hangul get a `w` for each character. Kana do not, as one token may hold ten."""
    if byte > 127:
        return "w" if 0xE4 <= byte <= 0xED else "u"
    character = chr(byte)
    if character == "'":  # A contraction may be one token.
        return "u"
    if character.isalnum():
        return "0" if character.isdigit() else "A" if character.isupper() else "a"
    return " " if character == " " else "\n" if character.isspace() else "."


_CLASSES = "".join(map(_class_of, range(256))).encode()

_LETTER, _SPACE = "aAuw", " \n"
_RUN_STARTS = [
    (_SPACE + "0", _LETTER),
    (_SPACE + _LETTER + ".", "0"),
    (_SPACE + _LETTER + "0", "."),
]
"""Tokenizers cut between these classes, before each run. A word takes the mark before it."""

_CUTS = [(" ", "0"), ("a", "A"), ("0", "a")]
"""A space that no word takes is a token, and encoded data is cut where its class changes."""


def _table_of(groups: Sequence[str]) -> bytes:
    """Give each byte a bit for each group that its class is in."""
    return bytes(
        sum(1 << bit for bit, group in enumerate(groups) if chr(kind) in group) for kind in _CLASSES
    )


_FIRSTS, _SECONDS = map(_table_of, zip(*_RUN_STARTS, *_CUTS, strict=True))
_WITHOUT_CUTS = bytes(byte % 2 ** len(_RUN_STARTS) for byte in range(256))


class Size(NamedTuple):
    least: float = 0
    most: float = 0

    @classmethod
    def of_text(cls, text: str) -> "Size":
        """Pairs of classes are counted as the bits that two long numbers share, which is quick."""
        data = text.encode(errors="replace")
        firsts = int.from_bytes((b"\n" + data)[:-1].translate(_FIRSTS))
        seconds = data.translate(_SECONDS)
        pairs = firsts & int.from_bytes(seconds)
        runs = (pairs & int.from_bytes(seconds.translate(_WITHOUT_CUTS))).bit_count()
        fine = data.translate(_CLASSES).count
        cuts = pairs.bit_count() - runs + fine(b"  ")
        small, capitals = fine(b"a"), fine(b"A")
        # The costliest have a token for each digit, each mark, and each byte of a foreign letter.
        singles = len(data) - small - capitals - fine(b" ")
        # A language that a tokenizer hardly knows takes over twice the tokens of English.
        most = singles + cuts + small / 1.8 + capitals / 1.2
        return cls(_TOKENS_A_WORD * max(runs, fine(b"w") / 3), max(most, runs))

    @classmethod
    def of(cls, entries: Iterable[HistoryEntry], counts_tools: bool = True) -> "Size":
        least = most = 0.0
        for entry in entries:
            whole, read = cls.of_text(entry.text), _surely_read(entry, counts_tools)
            least += whole.least if read is entry.text else cls.of_text(read).least
            most += inf if entry.is_opaque else whole.most + len(entry.name) + TEMPLATE_TOKENS
        return cls(least, most)


def _surely_read(entry: HistoryEntry, counts_tools: bool) -> str:
    if entry.kind is EntryKind.TOOL:  # Servers write a schema in many ways, some of them short.
        return entry.text.rpartition("\n")[0] if counts_tools else ""
    return "" if entry.kind in _UNREAD or entry.is_opaque or _has_thinking(entry) else entry.text


def _has_thinking(entry: HistoryEntry) -> bool:
    """A template that strips thinking from a text may take the whole text with it."""
    return entry.kind is EntryKind.THINKING or (entry.is_models and has_thinking_tag(entry.text))


class TokenCount(NamedTuple):
    """The count that a reply gave for its request, its bounds, and what the next turn needs."""

    reported: int

    size: Size
    """By its text alone."""

    low: float
    high: float
    """Its size as this server would count all of it, by this count and those before it."""

    thinking: float = 0
    """So much of `low` may be thinking, which servers strip when the user next speaks."""

    stripped: float = 0
    """Another provider may put this thinking back."""

    unexplained: float = 0
    earlier: Sequence[int] = ()  # The counts of the last few turns.
    added: Size = Size()

    at_least: int = 0

    at_most: float = inf
    """It is infinite where the model reads something that is out of sight."""

    @property
    def is_too_low(self) -> bool:
        return self.reported < self.at_least - FAR_FEWER

    @property
    def is_too_high(self) -> bool:
        return self.reported > self.at_most


def count_of(
    turn: HistoryTurn, change: HistoryChange, before: HistoryTurn | None, known: TokenCount | None
) -> TokenCount:
    """`known` is the count of the turn `before`. The reply must be one that `is_counted`."""
    reported = prompt_size(turn.reply.usage)
    if before and known and _is_counted_alike(before, turn):
        return _judged(turn, _grown(turn, change, before, known, reported))
    size = Size.of(turn.sent, _shows_its_tools(turn))
    if not any(map(_has_thinking, turn.sent)):
        return _judged(turn, TokenCount(reported, size, size.least, inf))
    # What a signature stands for may be far longer than the thinking that is shown.
    thinking = max(reported - size.least, 0)
    return _judged(turn, TokenCount(reported, Size(size.least, inf), size.least, inf, thinking))


def is_counted(usage: Usage) -> bool:
    """A server that does not count fills in a number such as 0, 1 or 10."""
    return prompt_size(usage) > TEMPLATE_TOKENS


def prompt_size(usage: Usage) -> int:
    """Some gateways leave what was cached out of a count that should include it."""
    prompt, cached = (
        usage.prompt_tokens or 0,
        [usage.cached_tokens or 0, usage.cache_write_tokens or 0],
    )
    return prompt + sum(cached) if max(cached) > prompt else prompt


def honest_gap(tokens: float) -> float:
    """Two counts of one prompt that are further apart are an alert, whichever came first."""
    return max(_RISE_TOKENS, _FALL_SHARE * tokens)


def _shows_its_tools(turn: HistoryTurn) -> bool:
    head = turn.request.head
    choice = head.settings.get(Setting.TOOL_CHOICE)
    return not (choice and choice.value == "none") and not any(t.is_deferred for t in head.tools)


def _is_counted_alike(*turns: HistoryTurn) -> bool:
    ways = {(t.request.head.model, t.reply.model, _shows_its_tools(t)) for t in turns}
    return len(ways) == 1 and not any(t.request.stored_context or _is_shortened(t) for t in turns)


def _is_shortened(turn: HistoryTurn) -> bool:
    has_summary = EntryKind.SUMMARY in (*turn.request.kinds, *(e.kind for e in turn.replied))
    return has_summary or turn.request.head.may_be_shortened


def _is_added_to(turn: HistoryTurn) -> bool:
    """A server that has tools of its own describes them, and may add up the passes that it made."""
    request, reply = turn.request, turn.reply
    has_tools = EntryKind.TOOL in request.kinds
    ran_tools = any(
        isinstance(part, Citation | Document | Other)
        or (isinstance(part, ToolCall) and (part.kind is ToolKind.BUILT_IN or not has_tools))
        for _, part in reply.parts()
    )
    has_own_tools = any(tool.kind is ToolKind.BUILT_IN for tool in request.head.tools)
    is_stored = request.stored_context or request.is_kept_upstream
    # Some servers count the prompt once for each choice.
    has_choices = len(reply.stop_reasons) > 1
    return bool(
        ran_tools or has_own_tools or is_stored or has_choices or request.head.may_be_added_to
    )


def _grown(
    turn: HistoryTurn, change: HistoryChange, before: HistoryTurn, known: TokenCount, reported: int
) -> TokenCount:
    """Move the bounds of the turn before by what has come and gone since."""
    come, gone = _only_in(turn, before), _only_in(before, turn)
    new, counts_tools = {entry.key for entry in change.added}, _shows_its_tools(turn)
    resent = Size.of(entry for entry in come if entry.is_models and entry.key not in new)
    others = Size.of((e for e in come if not e.is_models or e.key in new), counts_tools)
    added, removed = Size(*map(sum, zip(resent, others, strict=True))), Size.of(gone, counts_tools)
    thinks, output = any(map(_has_thinking, come)), before.reply.usage.output_tokens or 0
    most = inf if thinks else known.size.most + added.most
    size, low = Size(known.size.least + added.least - removed.least, most), known.low + added.least
    low -= removed.most

    speaks = any(entry.speaker is Speaker.USER and not entry.is_result for entry in come)
    is_switched = before.reply.provider != turn.reply.provider
    may_strip = speaks or is_switched or any(map(_has_thinking, gone))
    stripped = min(known.thinking, max(low - reported, 0)) if may_strip else 0
    kept = min(max(reported - low, 0), output or inf) if thinks else 0

    # The last reply costs what it cost to write, with all of its thinking, however little is shown.
    is_told = output >= resent.least and output > 0 and resent.most < inf
    high = known.high + others.most + (output if is_told else inf if thinks else resent.most)
    high = inf if any(map(_has_thinking, change.added)) else high
    return known._replace(
        reported=reported,
        size=size,
        low=low - stripped,
        high=high,
        thinking=known.thinking - stripped + kept,
        stripped=known.stripped + stripped,
        earlier=(*known.earlier[-3:], known.reported),
        added=added,
    )


def _only_in(turn: HistoryTurn, other: HistoryTurn) -> list[HistoryEntry]:
    start = shared_start(turn.keys, other.keys)
    if start == min(len(turn.keys), len(other.keys)):
        return list(turn.sent[start:])
    spare, found = Counter(other.keys[start:]), []
    for entry in turn.sent[start:]:
        spare[entry.key] -= 1
        found += [entry] if spare[entry.key] < 0 else []
    return found


def _judged(turn: HistoryTurn, count: TokenCount) -> TokenCount:
    """Set the bounds on this count, and then let the count tighten them for the next turn."""
    reported, size, low = count.reported, count.size, max(count.low, count.size.least)
    # Only a cut gives a growing history the very same count three times.
    is_stuck = list(count.earlier[-2:]) == [reported] * 2
    leeway = 0 if is_stuck else max(_FALL_TOKENS, _FALL_SHARE * low) - FAR_FEWER
    at_least = 0 if _is_shortened(turn) else round(max(size.least, low - leeway))
    if _is_added_to(turn):
        return count._replace(at_least=at_least, at_most=inf, low=low, high=inf)
    preamble = PREAMBLE_TOKENS * (2 if turn.request.head.tools else 1)
    at_most = min(size.most + preamble, count.high + count.stripped + _RISE_TOKENS)
    count = count._replace(at_least=at_least, at_most=at_most)
    # What is not explained may go again, and what was lost may come back.
    unexplained = reported - low if count.is_too_high else count.unexplained
    high = count.high if count.is_too_low else max(reported, low)
    return count._replace(low=max(low, reported - unexplained), high=high, unexplained=unexplained)
