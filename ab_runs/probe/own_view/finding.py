"""What each way of asking gives."""

from typing import Literal, NamedTuple

import msgspec

from ....integrity.diff.compare import Examination

Evidence = Literal["prompt", "body", "counts"]


class PartCost(msgspec.Struct, frozen=True):
    name: str

    tokens: int | None
    """None if the server would not count it apart."""


class UpstreamFinding(NamedTuple):
    evidence: Evidence
    examination: Examination
    server: str | None = None
    window: int | None = None
    tokens: int | None = None
    parts: tuple[PartCost, ...] = ()
