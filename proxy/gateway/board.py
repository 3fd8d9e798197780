"""The board on which taps leave notes for other replicas. This one is for a process alone."""

from collections.abc import Sequence
from typing import NamedTuple

from .flights import Attempt, FarView, Flight
from .pairing import GatewayRequest


class InView(NamedTuple):
    flights: Sequence[Flight] = ()

    is_all: bool = True
    """Otherwise a request that looks damaged may be the true copy of a flight that is not here."""


class Board:
    """No method raises, or waits for long."""

    async def announce(self, flight: Flight) -> str:
        """Return what the header must say for a far tap to find the flight."""
        return flight.id

    async def flights_like(self, gateway: str, arrival: GatewayRequest, header: str) -> InView:
        """Return the other replicas' flights that an arrival may pair with."""
        return InView()

    async def refresh(self, twins: Sequence[Flight]) -> bool:
        """Bring them and their attempts up to date. Return False if that cannot be done."""
        return True

    def was_whole_since(self, moment: float) -> bool:
        """Say whether every replica could post all that time. If not, a twin may be unknown."""
        return True

    def tell_of(self, attempt: Attempt, flight: Flight) -> None:
        """The attempt has begun or changed."""

    async def show(self, attempt: Attempt, flight: Flight, view: FarView) -> None:
        """Give another replica the request of an attempt, or the reply of one that has ended."""

    async def all_told(self) -> None:
        """Return once the others can read all that they were told."""

    async def view_of(self, attempt: Attempt, flight: Flight) -> FarView | None:
        return flight.views.get(attempt.id)

    def landed(self, flight: Flight) -> None:
        """The flight has been judged."""

    def forget(self, flight_or_attempt: str) -> None:
        """Nobody needs it any more."""

    async def close(self) -> None:
        """Leave nothing behind."""
