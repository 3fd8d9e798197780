"""Tell whether two findings are one finding in other words.

When in doubt, they are kept apart. An extra sign-off costs one keystroke, but a rejection that was
carried over to a different claim would hide a defect.
"""

from functools import lru_cache

from ...integrity.evidence.citations.wording import Wording
from .state import Survivor

# Any finding may have these words, so sharing them says nothing.
_COMMON = Wording(
    """possible possibly potential potentially likely code line variable value function method call
    cause lead result issue problem bug error use used here missing"""
).stems


def share_lines(one: Survivor, other: Survivor) -> bool:
    return (
        one.finding.file == other.finding.file
        and one.quotes_deleted_lines == other.quotes_deleted_lines
        and one.lines.start < other.lines.stop
        and other.lines.start < one.lines.stop
    )


def repeats(one: Survivor, other: Survivor) -> bool:
    """Most of the telling words of the shorter claim must be in the other."""
    if not share_lines(one, other):
        return False
    if _stems(one.finding.claim) == _stems(other.finding.claim):
        return True
    untelling = _COMMON | _stems(one.finding.quote) | _stems(other.finding.quote)
    ours, theirs = (_stems(survivor.finding.claim) - untelling for survivor in (one, other))
    return 2 * len(ours & theirs) > min(len(ours), len(theirs))


@lru_cache(maxsize=4096)
def _stems(text: str) -> frozenset[str]:
    return frozenset(Wording(text).stems)
