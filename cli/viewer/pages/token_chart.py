"""Lay out one thread's input tokens, turn by turn.

The shapes are paths in a box that is one unit wide for each turn, so a long thread costs little.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from math import ceil, floor, log10
from typing import NamedTuple

from ....proxy.ledger.turns import ListedTurn
from ...views.conversations import size_line

_HEIGHT = 1_000
_FEWEST_SLOTS, _MOST_WITH_GAPS, _MOST_COLUMNS, _MOST_LABELS = 10, 100, 200, 10
_HEADROOM = 1.15


class ChartColumn(NamedTuple):
    """It can be pointed at. In a long thread it stands for several turns, and gives the worst."""

    turn: ListedTurn
    title: str
    left: float
    width: float  # Both are in percent.
    has_label: bool


class TokenChart(NamedTuple):
    view_box: str
    paths: dict[str, str]  # By CSS class, with the hindmost first. None is empty.
    columns: list[ChartColumn]
    uncounted: list[tuple[float, float]]  # The left and the width of each stretch, in percent.
    levels: dict[int, float]  # Round numbers of tokens, each with its distance from the top.
    window: tuple[int, float] | None
    is_open_above: bool


def token_chart(turns: Sequence[ListedTurn]) -> TokenChart | None:
    """Return None if no turn has a count."""
    sizes, slots = [turn.size for turn in turns], max(len(turns), _FEWEST_SLOTS)
    counted = [(at, size) for at, size in enumerate(sizes) if size.tokens]
    if not counted:
        return None
    window = next((turn.window for turn in reversed(turns) if turn.window), None)
    # A loose upper bound must not flatten the counts, so it may run off the top.
    top = _HEADROOM * max(max(s.tokens or 0, s.expected.at_least, window or 0) for s in sizes)
    bounded = [(at, size.expected) for at, size in counted if size.expected.at_least]
    gap = 0.15 if len(turns) <= _MOST_WITH_GAPS else 0

    def y(tokens: float) -> int:
        return round(_HEIGHT * max(1 - tokens / top, 0))

    def boxes(spans: Iterable[tuple[int, float, float]], gap: float) -> str:
        shape = f"h{1 - 2 * gap:g}V{{}}h-{1 - 2 * gap:g}z"
        return "".join(f"M{at + gap:g} {y(a)}{shape.format(y(b))}" for at, a, b in spans if a < b)

    cached = {at: min(size.cached or 0, size.tokens or 0) for at, size in counted}
    paths = {
        "expected": boxes(((at, e.at_least, e.at_most or top) for at, e in bounded), 0),
        "cached": boxes(((at, 0, tokens) for at, tokens in cached.items()), gap),
        "counted": boxes(((at, cached[at], size.tokens or 0) for at, size in counted), gap),
        "least": "".join(f"M{at} {y(expected.at_least)}h1" for at, expected in bounded),
    }
    stretches = groupby(range(len(sizes)), key=lambda at: sizes[at].tokens is None)
    uncounted = (list(places) for has_none, places in stretches if has_none)
    step = _round_step(top / 4)
    return TokenChart(
        f"0 0 {slots} {_HEIGHT}",
        {name: path for name, path in paths.items() if path},
        _columns(turns, 100 / slots),
        [(100 * places[0] / slots, 100 * len(places) / slots) for places in uncounted],
        {level: 100 * y(level) / _HEIGHT for level in range(0, ceil(top), step)},
        (window, 100 * y(window) / _HEIGHT) if window else None,
        any(expected.at_most is None for _, expected in bounded),
    )


def _columns(turns: Sequence[ListedTurn], turn_width: float) -> list[ChartColumn]:
    each, columns = ceil(len(turns) / _MOST_COLUMNS), list[ChartColumn]()
    labelled = ceil(len(turns) / each / _MOST_LABELS)
    for at in range(0, len(turns), each):
        some = turns[at : at + each]
        turn = max(some, key=lambda one: (one.has_news, bool(one.events)))
        title = "\n".join([f"Turn {turn.number}: {size_line(turn.size)}", *turn.events])
        place = at * turn_width, len(some) * turn_width
        columns.append(ChartColumn(turn, title, *place, len(columns) % labelled == 0))
    return columns


def _round_step(at_least: float) -> int:
    power: int = 10 ** floor(log10(at_least))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= at_least)
