"""A notice is something known about an exchange that should not wait for a long reply to end."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..integrity.dialects.dialect import Direction
from ..integrity.digests import Digests
from ..integrity.scrubbing.body import SentOnInString
from ..integrity.verdicts import Comparison
from .exchange import HopName, TapName
from .http.refusals import Refusal


class VerdictNotice(NamedTuple):
    """One hop was judged in one direction."""

    exchange_id: str
    hop: HopName
    direction: Direction

    comparison: Comparison
    """It holds only the changes that no earlier notice has named."""

    digests: Mapping[TapName, Digests]


class SentOnNotice(NamedTuple):
    """Rules matched in code, where nothing is ever replaced."""

    exchange_id: str
    sent_on: Sequence[SentOnInString]


class UnscrubbedNotice(NamedTuple):
    """There are rules, and a body went to a path on which hopdiff knows of no prose."""

    exchange_id: str
    path: str


class FailedAttemptNotice(NamedTuple):
    """A gateway's call to the upstream failed. The gateway may well try again."""

    exchange_id: str
    refusal: Refusal


Notice = VerdictNotice | SentOnNotice | UnscrubbedNotice | FailedAttemptNotice
