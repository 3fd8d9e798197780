"""A notice is something known about an exchange that should not wait for a long reply to end."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ..integrity.dialects.dialect import Direction
from ..integrity.digests import Digests
from ..integrity.scrubbing.sightings import Sighting
from ..integrity.scrubbing.sources import Sources
from ..integrity.verdicts import Comparison
from .exchange import HopName, Subject, TapName
from .http.refusals import Refusal

InCodeAction = Literal["sent on", "refused", "omitted"]


class VerdictNotice(NamedTuple):
    """One hop was judged in one direction."""

    subject: Subject
    hop: HopName
    direction: Direction

    comparison: Comparison
    """It holds only the changes that no earlier notice has named."""

    digests: Mapping[TapName, Digests]


class InCodeNotice(NamedTuple):
    """Rules matched where nothing is ever replaced, and this is what became of the matches."""

    subject: Subject
    action: InCodeAction
    sightings: Sequence[Sighting]
    sources: Sources


class UnscrubbedNotice(NamedTuple):
    """There are rules, and hopdiff finds no prose in a body."""

    subject: Subject

    path: str
    """It is safe to log."""

    is_path_known: bool
    """If this is true, the body does not have the shape that its path promises."""


class FailedAttemptNotice(NamedTuple):
    """A gateway's call to the upstream failed. The gateway may well try again."""

    subject: Subject
    refusal: Refusal


Notice = VerdictNotice | InCodeNotice | UnscrubbedNotice | FailedAttemptNotice
