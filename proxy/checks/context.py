"""A server that counts far fewer tokens than a request holds did not give the model all of it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import inf, log2
from typing import NamedTuple

import msgspec

from ...integrity.dialects.transcript import Speaker
from ...integrity.history import HistoryTurn
from ...integrity.history_entries import HistoryEntry
from ...integrity.jsontext.node import Node, steps_of
from ...integrity.token_counts import Size, TokenCount, count_of, is_counted
from ..alerts import Alert
from ..vocabulary import Standing
from .seen import Seen

EVENT = "context.lost"

_MOST_TURNS = 24
_SMALLEST_WINDOW = 512
_SHORTEST_TELLING_PROMPT = 300
_DENSITY_OF_CODE = 1.5
_OLLAMA_PORT = ":11434"


class Tokenizer(msgspec.Struct, frozen=True):
    density: float = 1.1
    """The tokens that this route counts for each one that a text holds at the least.

    It starts at that of the plainest prose, so that too few messages are named, and not too many.
    """


class _Counts(dict[str, TokenCount]):
    """Those of a conversation's newest turns, by exchange."""


def token_count(seen: Seen) -> TokenCount | None:
    """Ask through `seen.once`, because this remembers the turn."""
    seen.standing = Standing(seen.continues)
    if not (seen.is_answered and is_counted(seen.reply.usage) and (step := seen.step)):
        return None
    counts = seen.of_conversation(_Counts)
    known = counts.get(step.before.exchange) if step.before else None
    counts[seen.exchange.id] = count = count_of(step.turn, step.change, step.before, known)
    at_most = int(count.at_most) if count.at_most < inf else None
    seen.standing = Standing(seen.continues, count.at_least, at_most)
    if len(counts) > _MOST_TURNS:
        del counts[next(iter(counts))]
    return count


def lost_context(seen: Seen) -> Iterator[Alert]:
    if loss := seen.once(context_loss):
        yield loss


def context_loss(seen: Seen) -> Alert | None:
    """Ask through `seen.once`, because this learns from the turn."""
    if not ((count := seen.once(token_count)) and (step := seen.step)):
        return None
    density = seen.known("tokenizer", Tokenizer).density
    if not count.is_too_low:
        _learn_density(seen, count, density)
        return None
    is_ollama = _is_ollama(seen)
    # A few versions of Ollama count only what they had not cached, which is about what was added.
    has_fallen = count.earlier and count.reported < max(count.earlier) / 2
    if is_ollama and has_fallen and count.added.least <= count.reported <= count.added.most:
        return None
    window = _window(count)
    fields: dict[str, object] = {"reported": count.reported, "at_least": count.at_least}
    said = [
        f"this request holds at least {count.at_least:,} tokens, and the server counted"
        f" {count.reported:,}."
    ]
    lost = _dropped_by_ollama(step.turn, count, density) if is_ollama else None
    if lost:
        fields["lost"] = lost._asdict()
    if window or is_ollama:
        said.append(f"The model probably did not see {lost.description if lost else 'part of it'}.")
    if window:
        fields["window"] = window
        is_round = window.bit_count() == 1  # Or it is only as much as whole messages came to.
        said.append(f"Its window seems to be {'' if is_round else 'at least '}{window:,} tokens.")
    if is_ollama:
        setting = _ollama_setting(seen, step.turn, count, density)
        said.append(f"To raise the window, up to the model's own limit: {setting}.")
    elif window:
        said.append("Raise the server's window, or have the client shorten the conversation.")
    else:
        said.append("Either the model did not see part of it, or the count is wrong.")
    fields["command"] = seen.probe_command
    return Alert(EVENT, " ".join(said), fields, once_for=seen.conversation)


def _learn_density(seen: Seen, count: TokenCount, density: float) -> None:
    """A template weighs too much in a short prompt, and a full window thins out a long one."""
    is_plain = count.size.most < inf and count.at_most < inf
    is_whole = count.low == count.reported and not count.is_too_high
    if is_plain and is_whole and count.size.least >= _SHORTEST_TELLING_PROMPT:
        seen.note(
            "tokenizer", Tokenizer(round((density + count.reported / count.size.least) / 2, 1))
        )


def _window(count: TokenCount) -> int | None:
    """A server drops whole messages, so its count stays a little under the window."""
    counts = [*count.earlier, count.reported]
    peak = max(counts)
    is_level = sum(one >= 0.95 * peak for one in counts) > 1
    rounded: int = 2 ** round(log2(peak))
    if (0.9 if is_level else 0.98) * rounded <= peak <= 1.005 * rounded:
        return rounded if rounded >= _SMALLEST_WINDOW else None
    return peak if is_level and peak >= _SMALLEST_WINDOW else None


def _is_ollama(seen: Seen) -> bool:
    exchange, assembly = seen.exchange, seen.assembly
    fingerprint = Node(assembly and assembly.value).field("system_fingerprint").text
    is_at_its_port = exchange.route and _OLLAMA_PORT in str(exchange.route.upstream)
    return bool(_is_ollamas_api(seen) or is_at_its_port or fingerprint == "fp_ollama")


def _is_ollamas_api(seen: Seen) -> bool:
    endpoint = seen.exchange.endpoint_at(seen.exchange.last_tap)
    return bool(endpoint and endpoint.dialect.name == "ollama")


def _ollama_setting(seen: Seen, turn: HistoryTurn, count: TokenCount, density: float) -> str:
    """The window must hold what the floor leaves out, such as tools' schemas, and the answer.

    Ollama caps it at the model's `context_length`, and a Modelfile's `num_ctx` overrules the
    variable. A reply shows neither.
    """
    whole = sum(Size.of_text(entry.text).least for entry in turn.sent)
    needed = max(count.at_least, max(density, _DENSITY_OF_CODE) * whole)
    size = 2 ** int(log2(1.1 * needed) + 1)
    # A request's own setting overrules the server's, but only the native API reads it.
    body = seen.exchange.requests[seen.exchange.last_tap].body or b""
    is_set_there = _is_ollamas_api(seen) and b'"num_ctx"' in body
    return f"options.num_ctx = {size}" if is_set_there else f"OLLAMA_CONTEXT_LENGTH={size}"


class LostPart(NamedTuple):
    first: str
    last: str
    """The pointers of the first and the last entry that did not fit."""

    keeps_system: bool
    """System messages among those stayed."""

    description: str

    def among(self, sent: Sequence[HistoryEntry]) -> Iterator[tuple[int, bool]]:
        """Yield the index of each entry that it covers, and whether some of it may remain."""
        pointers = [entry.pointer for entry in sent]
        if self.first in pointers and self.last in pointers:
            newest = _message_number(pointers[-1])
            for at in range(pointers.index(self.first), pointers.index(self.last) + 1):
                is_system = sent[at].speaker is Speaker.SYSTEM
                if not (is_system and self.keeps_system):
                    yield at, is_system or _message_number(pointers[at]) == newest


def _dropped_by_ollama(turn: HistoryTurn, count: TokenCount, density: float) -> LostPart | None:
    """It keeps the system text and the newest messages that fit, and then cuts from the start."""
    spoken = [entry for entry in turn.sent if entry.speaker is not Speaker.SYSTEM]
    numbers = [_message_number(entry.pointer) for entry in spoken]
    density = max(density, count.at_least / max(count.size.least, 1))
    newest_first = accumulate(density * Size.of([entry]).least for entry in reversed(spoken))
    needs = list(newest_first)[::-1]
    if not (spoken and all(numbers)):
        return None
    room = count.reported - (density * count.size.least - needs[0])
    if needs[numbers.index(numbers[-1])] <= room:
        last = sum(need > room for need in needs) - 1
        last += numbers[last + 1 :].count(numbers[last])
        if last < 0 or last == len(spoken) - 1:
            return None
        return LostPart(spoken[0].pointer, spoken[last].pointer, True, _some(numbers[: last + 1]))
    last = numbers.index(numbers[-1]) - 1
    dropped = f"{_some(numbers[: last + 1])}, nor " if last >= 0 else ""
    is_cut = needs[last + 1] > count.reported
    start = f"the start of message {numbers[-1]}" if is_cut else "the start of its instructions"
    instructions = turn.sent[max(turn.sent.index(spoken[0]) - 1, 0)]
    end = spoken[last + is_cut] if last + is_cut >= 0 else instructions
    return LostPart(turn.sent[0].pointer, end.pointer, False, dropped + start)


def _message_number(pointer: str) -> int:
    """Count from 1. It is 0 for an entry that is in no list."""
    return next((int(step) + 1 for step in steps_of(pointer) if step.isdigit()), 0)


def _some(numbers: Sequence[int]) -> str:
    first, last = numbers[0], numbers[-1]
    return f"message {first}" if first == last else f"messages {first} to {last}"
