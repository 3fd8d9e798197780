"""Compare the tokens that two replies count, in whichever fields their APIs count them."""

from collections.abc import Iterator

from ..dialects.shape import Role
from ..dialects.transcript import Usage
from ..verdicts import Verdict
from .differences import Difference


def usage_differences(sent: Usage, received: Usage, is_due: bool) -> Iterator[Difference]:
    """Unless usage `is_due`, the received reply may leave it out altogether."""
    before, after = _counts(sent), _counts(received)
    lost = Difference(sent.path, "dropped", Verdict.ALTERED, Role.SETTING, "usage", before)
    if not after:
        yield from [lost] if before and is_due else []
        return
    for noun, count in before.items():
        if count != after.get(noun, 0):
            yield lost._replace(what="changed", noun=noun, before=count, after=after.get(noun))


def _counts(usage: Usage) -> dict[str, int]:
    named = {
        "input tokens": usage.input_tokens,
        "output tokens": usage.output_tokens,
        "cached tokens": usage.cached_tokens,
    }
    return {noun: count for noun, count in named.items() if count is not None}
