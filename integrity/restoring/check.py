"""Prove that a delivered reply is the given one with values in place of stand-ins, and no more.

The restorer edits event by event. This works on what each side adds up to, and shares no code with
the restorer, so it would show a character that was lost between two events.
"""

import re
from collections.abc import Mapping

from ..dialects.endpoint import Endpoint, read_payload
from ..dialects.streams import Assembly
from ..dialects.transcript import Thinking
from ..jsontext.values import Json
from ..rules.stand_ins import CODE, LONGEST_LABEL, NOTE_OPENING, NOTE_WORDS, OMITTED_LABEL, StandIn

_NOTE = rf"{re.escape(NOTE_OPENING)}{NOTE_WORDS}] ?(?={OMITTED_LABEL})"
_WITH_A_CODE = re.compile(f"({_NOTE})?([A-Z]{{1,{LONGEST_LABEL}}}{CODE})")


def differs_only_by_values(
    before: Assembly,
    delivered: bytes,
    stand_ins: Mapping[str, StandIn],
    endpoint: Endpoint,
    content_type: str = "",
) -> bool:
    """`before` is what the reply added up to as it came. Raises `Unreadable`."""
    after = read_payload(delivered, endpoint.dialect, content_type)
    thinking = [
        [part.node.value for _, part in transcript.parts() if isinstance(part, Thinking)]
        for transcript in (endpoint.transcript(side.value, "response") for side in (before, after))
    ]
    return (
        _is_restored(before.value, after.value, stand_ins)
        and thinking[0] == thinking[1]
        and (before.ended, before.flaws) == (after.ended, after.flaws)
        and len(before.contradictions) >= len(after.contradictions)
    )


def _is_restored(before: Json, after: Json, stand_ins: Mapping[str, StandIn]) -> bool:
    if isinstance(before, dict) and isinstance(after, dict):
        # A stream's strings may be added up in another order, so keys are paired by name first.
        renamed = [
            [key for key in a if key not in b] for a, b in ((before, after), (after, before))
        ]
        pairs = [*((key, key) for key in before if key in after), *zip(*renamed, strict=False)]
        return len(before) == len(after) and all(
            _is_restored([old, before[old]], [new, after[new]], stand_ins) for old, new in pairs
        )
    if isinstance(before, list) and isinstance(after, list):
        items = zip(before, after, strict=False)
        return len(before) == len(after) and all(_is_restored(a, b, stand_ins) for a, b in items)
    if isinstance(before, str) and before != after:
        return bool(after == _with_values(before, stand_ins))
    return bool(before == after)


def _with_values(text: str, stand_ins: Mapping[str, StandIn]) -> str:
    def restored(found: re.Match[str]) -> str:
        for at in range(LONGEST_LABEL):
            if (stand_in := stand_ins.get(found[2][at:])) and stand_in.value != stand_in.token:
                return found[2][:at] + stand_in.value
        return found[0]

    return _WITH_A_CODE.sub(restored, text)
