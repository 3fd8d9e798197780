"""Put counts, matches and alerts into the words that the log, commands and the viewer share."""

from collections.abc import Iterator, Mapping
from typing import Any

COUNTED_ONCE = "A value counts once, however often it was sent."

_SHOWN_APART = frozenset(
    """event level time exchange conversation route model message repeat experiment omitted command
    excerpt quote sent nearest direction hop line matches values unseen""".split()
)


def some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def counts_line(counts: Mapping[str, int]) -> str:
    """`counts` has a number of matches for each rule."""
    return ", ".join(
        f'{count:,} {"match" if count == 1 else "matches"} of "{rule}"'
        for rule, count in counts.items()
    )


def values_line(counts: Mapping[str, int]) -> str:
    """A leak is counted by its different values, so that no resending adds to it."""
    return ", ".join(f'{some(count, "value")} of "{rule}"' for rule, count in counts.items())


def sighting_line(
    rule: str, matches: int, values: int | None, line: int, pointer: str, source: str | None
) -> str:
    what = values_line({rule: values}) if values else counts_line({rule: matches})
    at = "at" if matches == 1 else "first at"
    place = f"{source} ({pointer})" if source else pointer
    return f"{what}, {at} line {line:,} of {place}"


def path_of(alert: Mapping[str, Any]) -> str:
    return ", ".join(filter(None, [alert.get("route"), (alert.get("model") or "")[:60]]))


def details_of(alert: Mapping[str, Any]) -> Iterator[str]:
    """Yield those of its plain fields that its message does not already give."""
    said = alert.get("message", "")
    for name, value in alert.items():
        if name not in _SHOWN_APART and isinstance(value, str | int | float):
            spellings = [value] if isinstance(value, str) else [str(value), f"{value:,}"]
            if not any(spelling in said for spelling in spellings):
                yield f"{name}={value}"


def quotes_of(alert: Mapping[str, Any]) -> Iterator[tuple[str, str | None, str | None]]:
    """Yield each misquote that it has: what the real line is called, that line, and the quote."""
    for example in alert.get("examples", [alert] if "quote" in alert else []):
        label = "nearest" if "nearest" in example else "sent"
        yield label, example.get(label), example.get("quote")
