"""Keep track of the requests that are inside a gateway, and its attempts to send each one on."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.diff.examination import Examination
from ...integrity.diff.similarity import Texts
from ..exchange import PairedBy
from ..http.refusals import Refusal
from ..pipeline.client_flow import ClientFlow
from ..pipeline.gateway_flow import GatewayFlow


@dataclass(eq=False)
class Attempt:
    """An attempt is one request that a gateway sent on, and what became of it."""

    flow: GatewayFlow

    client_flow: ClientFlow
    """The attempt was paired with this flow."""

    paired_by: PairedBy
    examination: Examination
    refusal: Refusal | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(eq=False)
class Flight:
    """A flight is a request that was sent to a gateway and is not yet answered in full."""

    flow: ClientFlow
    endpoint: Endpoint
    body: bytes
    texts: Texts

    attempts: list[Attempt] = field(default_factory=list)

    attempts_of_twins: list[Attempt] = field(default_factory=list)
    """These attempts were given to other requests with the same bytes.

    Nothing tells such twins apart, so any of these attempts may really belong to this request.
    """

    @property
    def refusal(self) -> Refusal | None:
        return first_refusal(self.attempts)


def first_refusal(attempts: Iterable[Attempt]) -> Refusal | None:
    return next((attempt.refusal for attempt in attempts if attempt.refusal), None)
