"""A bracket holds the flights of one gateway, whichever routes they come in and go out by."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import xxhash
from yarl import URL

from ...integrity.diff.compare import Examination
from ...integrity.verdicts import Verdict
from ..chores import Chores
from ..config.locations import digest_key, is_url
from ..config.settings import Config, Limits
from ..http.headers import EXCHANGE
from ..http.refusals import Refusal
from ..pipeline.pipeline import ClientFlow, GatewayFlow
from ..reporting.log import Log
from ..routes import Route
from ..threads import off_loop_if_large
from .board import Board, InView
from .comparing import examine_request
from .far_side import PAIRS_WITH_NONE, FarSide, Paired
from .flights import ABANDONED_SECONDS, Flight, unverified
from .near_side import OUT_OF_VIEW, NearSide
from .pairing import GatewayRequest, Pair, pair
from .sources import ReplyMatcher

_MOST_ABANDONED = 1_000
_MOST_ABANDONED_BYTES = 64 * 1024 * 1024

_CLIENT_HAS_GONE = "the gateway sent on a request whose exchange had already ended"


class Abandoned:
    """The flights that ended without an answer, which a gateway may still send on.

    One that was forgotten would be taken for a damaged form of whichever request is most like it.
    """

    def __init__(self, on_forgetting: Callable[[str], None]) -> None:
        self._kept: deque[tuple[float, Flight]] = deque()
        self._size, self._on_forgetting = 0, on_forgetting

    def add(self, flight: Flight) -> None:
        self._kept.append((time.monotonic(), flight))
        self._size += len(flight.request.body)
        self._forget_the_oldest()

    def __iter__(self) -> Iterator[Flight]:
        self._forget_the_oldest()
        return (flight for _, flight in self._kept)

    def _forget_the_oldest(self) -> None:
        kept, too_old = self._kept, time.monotonic() - ABANDONED_SECONDS
        while kept and (
            len(kept) > _MOST_ABANDONED
            or self._size > _MOST_ABANDONED_BYTES
            or kept[0][0] < too_old
        ):
            _, flight = kept.popleft()
            self._size -= len(flight.request.body)
            self._on_forgetting(flight.id)


class Bracket:
    def __init__(self, gateway: str, board: Board) -> None:
        self._gateway, self._board, self._matcher = gateway, board, ReplyMatcher()
        self._flights: dict[str, Flight] = {}
        self._abandoned = Abandoned(board.forget)

    def track(self, flow: ClientFlow, body: bytes, limits: Limits) -> NearSide:
        """Register a request that is about to go to the gateway. Raises `Refusal`."""
        route = flow.exchange.route
        assert flow.endpoint and route
        if len(self._flights) >= limits.awaiting_pairing:
            message = "too many requests are inside the gateway (limits.awaiting_pairing)"
            raise Refusal("too-many", message, 503)
        body, blocks = flow.sent.body or body, flow.blocks(Verdict.CORRUPTED)
        request = GatewayRequest(flow.id, flow.endpoint, body, flow.exchange.path, flow.headers)
        self._flights[flow.id] = Flight(flow.id, self._gateway, request, route.allowances, blocks)
        return NearSide(flow, self._flights[flow.id], self._board, self._matcher)

    async def announce(self, near: NearSide) -> None:
        near.flow.headers[EXCHANGE] = await self._board.announce(near.flight)

    async def land(self, near: NearSide) -> None:
        """Its flow has ended. Judge the gateway's hop, and finish the exchange."""
        try:
            await near.judge()
        finally:
            flight = self._flights.pop(near.flight.id)
            self._board.landed(flight)
            if flight.is_abandoned:
                self._abandoned.add(flight)
            await near.flow.finish_on(off_loop_if_large)

    async def pair_attempt(self, far: GatewayFlow) -> FarSide | None:
        """Pair what the gateway sent on. Without a pair, it is an exchange of its own.

        Raises `Refusal` for a request that was refused before its client left.
        """
        named, paired, reason = await self._pair(far)
        if paired:
            return FarSide(far, paired, self._board)
        unverified(far, reason)
        for flight in named:
            if refused := flight.refusals.get(far.received.digests.sha256 or ""):
                raise Refusal(*refused)
        return None

    async def admit(self, far: FarSide) -> None:
        """Raises `Refusal` if the attempt must not go on to the upstream."""

        async def pair_again() -> Paired | None:
            return (await self._pair(far.flow))[1]

        await far.admit(pair_again)

    async def _pair(self, far: GatewayFlow) -> tuple[list[Flight], Paired | None, str]:
        """Return the flights that it fits, and then either the pairing or why there is none."""
        header, body = far.named_exchange or "", far.received.body
        assert body is not None and far.endpoint
        named = header.partition(".")[0] or None
        arrival = GatewayRequest(named, far.endpoint, body, far.exchange.path, far.headers)
        others = InView()
        if named not in self._flights:
            others = await self._board.flights_like(self._gateway, arrival, header)
        ours = [f for f in self._flights.values() if not f.is_over or f.is_abandoned]
        flights = {f.request: f for f in [*ours, *self._abandoned, *others.flights]}

        def find() -> tuple[Pair | None, Examination | None]:
            found = pair(list(flights), arrival)
            twins = [flights[request] for request in found.twins] if found else []
            # Block mode keeps a corrupted request from the upstream, even if its client has gone.
            first = next((t for t in twins if not t.is_over or (named and t.blocks)), None)
            return found, examine_request(first.request, arrival, first.allow) if first else None

        size = len(body) + sum(len(request.body) for request in flights)
        found, examination = await off_loop_if_large(size, find)
        fits = [flights[request] for request in found.twins] if found else []
        if len(fits) > 1:  # Which of the twins needs it most depends on what other replicas saw.
            await self._board.refresh(fits)
        is_proven = named and examination and examination.verdict is Verdict.CORRUPTED
        twins = [flight for flight in fits if is_proven or not flight.is_over]
        if not (found and examination and twins):
            unseen = PAIRS_WITH_NONE if others.is_all else OUT_OF_VIEW
            return fits, None, _CLIENT_HAS_GONE if found else unseen
        is_accused = examination.verdict is Verdict.CORRUPTED and found.by in ("segments", "words")
        if is_accused and not others.is_all:
            return [], None, OUT_OF_VIEW
        return fits, Paired(twins, found, examination), ""


class Brackets:
    """A proxy has one of these for as long as it runs, so a reload loses no flight."""

    def __init__(self, config: Config, store: str | None, log: Log) -> None:
        self._connect: Callable[[], Board] = Board
        if store and is_url(store):  # A reload may add the first gateway, and reads no key.
            key = digest_key(config.server.key_file)
            self._connect = partial(_shared_board, store, key, config.ledger.bodies, log)
        self._board: Board | None = None
        self._all: dict[str, Bracket] = {}
        self._finishing = Chores()
        self._is_stopping = False

    def of(self, route: Route) -> Bracket:
        """One gateway may serve each API below a path of its own."""
        self._board = self._board or self._connect()
        gateway = xxhash.xxh3_64_hexdigest(_address_of(route.next_hop))
        if gateway not in self._all:
            self._all[gateway] = Bracket(gateway, self._board)
        return self._all[gateway]

    def finish(self, far: FarSide) -> None:
        """An attempt may wait for another replica's flight, which is no reason to keep running."""
        self._finishing.start(far.finish(lambda: self._is_stopping))

    async def close(self) -> None:
        self._is_stopping = True
        await self._finishing.drain()
        if self._board:
            await self._board.close()


def _address_of(gateway: URL) -> bytes:
    host = "127.0.0.1" if gateway.host == "localhost" else gateway.host
    return f"{host}:{gateway.port}".encode()


def _shared_board(store: str, key: bytes, stores_bodies: bool, log: Log) -> Board:
    from .shared_board import SharedBoard  # They need the `postgres` extra.
    from .table import PairingTable

    return SharedBoard(PairingTable(store, log), key, stores_bodies)
