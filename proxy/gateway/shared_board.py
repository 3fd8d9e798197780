"""Replicas that share a PostgreSQL ledger pair through it.

Every row is encrypted. Notes, which quote no payload, are under the replicas' key. Bodies are under
a flight's own secret, which is a keyed digest of its texts. So a far tap can open a flight whose
texts have come through unchanged. For a changed one it needs the secret, which is in the flight's
note. With `bodies = false` it is in the header instead, and only somebody who has the request
already can read anything of it from the database.

The bodies are those that passed the gateway, so they hold nothing that a rule replaced.
"""

import asyncio
import hmac
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from types import MappingProxyType
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ...integrity.cache import Cache
from ...integrity.content_encoding import compress_quickly, decompress_own
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.registry import find_endpoint
from ...integrity.diff.allowances import Allowances
from ...integrity.digests import Digests
from ...integrity.errors import InputError
from ...integrity.jsontext.values import spell, well_formed
from ..config.settings import MEGABYTE
from ..exchange import Capture, Ending, Exchange, Reply
from ..http.headers import Headers, feature_headers
from ..http.refusals import Refusal
from ..threads import off_loop_if_large
from .board import Board, InView
from .flights import ABANDONED_SECONDS, LONGEST_PAUSE_SECONDS, Attempt, FarView, Flight
from .pairing import GatewayRequest
from .table import PairingTable, Post, Posted

Kind = TypeVar("Kind")

_LARGEST_BODY = 16 * MEGABYTE
"""A larger one would keep every other request waiting for the connection."""

_MOST_REMOTE_BYTES = 64 * MEGABYTE
_RECEIPT_SECONDS, _READING_SECONDS = 60, 0.2

_SILENT_SECONDS, _GONE_SECONDS = 3, 20
"""A replica that is silent will record nothing. Its gateway may go on trying for a while longer."""

_NONCE_BYTES = 12
_HEADER = re.compile(r"([0-9a-f]{16})(?:\.([0-9a-f]{64}))?")


class _FlightNote(msgspec.Struct, frozen=True):
    gateway: str
    secret: bytes
    taken: frozenset[str] | None
    is_abandoned: bool
    refusals: Mapping[str, tuple[str, str]]

    @property
    def may_come_out(self) -> bool:
        return self.is_abandoned or self.taken is None


class _SharedRequest(msgspec.Struct, frozen=True):
    path: str
    headers: dict[str, str]
    body: bytes
    digests: Digests = Digests()
    keys: Sequence[str] = ()
    allow: bytes = b"[]"
    blocks: bool = False


class _SharedReply(msgspec.Struct, frozen=True):
    ending: Ending
    refused: tuple[str, str] | None
    was_broken_off: bool
    keys: Sequence[str]
    digests: Digests | None = None
    body: bytes | None = None
    request_id: str | None = None
    ended: bool | None = None
    belies_its_digest: bool = False


class SharedBoard(Board):
    def __init__(self, table: PairingTable, key: bytes, stores_bodies: bool) -> None:
        self._table, self._stores_bodies = table, stores_bodies
        self._key, self._key_of_texts = _derived(key, b"notes"), _derived(key, b"texts")
        self._remote = Cache[Flight](_MOST_REMOTE_BYTES)
        self._all_read_at = 0.0

    async def announce(self, flight: Flight) -> str:
        request, allow = flight.request, msgspec.json.encode(flight.allow.entries)
        shared = _SharedRequest(*_parts_of(request), allow=allow, blocks=flight.blocks)

        def sealed() -> tuple[bytes, bytes]:
            return (secret := self._secret_of(request)), _sealed_body(secret, shared)

        flight.secret, data = await off_loop_if_large(len(request.body), sealed)
        self._table.put(Post(f"{flight.id}.request", None, None, data))
        self._post(flight)
        await self._table.flush()
        return flight.id if self._stores_bodies else f"{flight.id}.{flight.secret.hex()}"

    async def flights_like(self, gateway: str, arrival: GatewayRequest, header: str) -> InView:
        if header:
            if not (named := _HEADER.fullmatch(header)):
                return InView()
            rows = await self._table.read([named[1], f"{named[1]}.request"])
            return await self._flights_in(rows, bytes.fromhex(named[2] or ""))
        secret = await off_loop_if_large(len(arrival.body), partial(self._secret_of, arrival))
        rows = await self._table.read(topic=_topic(secret, gateway))
        if rows is None or any(row.id.isalnum() for row in rows):
            return await self._flights_in(rows, secret)
        return await self._flights_in(await self._table.read(gateway=gateway), b"")

    async def refresh(self, twins: Sequence[Flight]) -> bool:
        remote = [twin for twin in twins if twin.is_remote]
        rows = await self._table.read([twin.id for twin in remote], _topic_of(twins[0]))
        if rows is None:
            return False
        notes = {row.id: (note, row) for row, note in self._notes_in(rows)}
        for twin in remote:
            _update(twin, *notes.get(twin.id, ()))
        self._note_attempts(rows, twins)
        return True

    def was_whole_since(self, moment: float) -> bool:
        # The others come back from an outage a little before or after this one.
        has_failed = self._table.failed_at > moment - _SILENT_SECONDS
        return not (
            has_failed or any(_SILENT_SECONDS < s < _GONE_SECONDS for s in self._table.silences)
        )

    def tell_of(self, attempt: Attempt, flight: Flight) -> None:
        data = _sealed(self._key, msgspec.msgpack.encode(attempt))
        self._table.put(Post(f"{attempt.id}.attempt", _topic_of(flight), None, data))

    async def show(self, attempt: Attempt, flight: Flight, view: FarView) -> None:
        part, share = (
            ("reply", _shared_reply) if attempt.has_ended else ("request", _shared_request)
        )
        size = view.exchange.bytes_held()
        data = await off_loop_if_large(size, lambda: _sealed_body(flight.secret, share(view)))
        self._table.put(Post(f"{attempt.id}.{part}", None, None, data))

    async def all_told(self) -> None:
        await self._table.flush()

    async def view_of(self, attempt: Attempt, flight: Flight) -> FarView | None:
        known = flight.views.get(attempt.id)
        if known and (known.examination or known.exchange.status or not attempt.has_ended):
            return known
        names = [f"{attempt.id}.request", f"{attempt.id}.reply"]
        rows = {row.id: row.data for row in await self._table.read(names) or ()}
        request, reply = (rows.get(name, b"") for name in names)
        opened = partial(_view_from, attempt, flight.secret, request, reply)
        if view := await off_loop_if_large(4 * (len(request) + len(reply)), opened):
            flight.views[attempt.id] = view
        return view

    def landed(self, flight: Flight) -> None:
        if not flight.secret:  # Its client left before it was announced.
            return
        self._post(flight)
        if not (is_abandoned := flight.is_abandoned):
            self._table.drop([f"{flight.id}.request"])
        if flight.attempts:
            waited = time.time() - min(attempt.started for attempt in flight.attempts.values())
            pause = min(waited, LONGEST_PAUSE_SECONDS) + _READING_SECONDS
            self._all_read_at = max(self._all_read_at, time.monotonic() + pause)
        seconds = ABANDONED_SECONDS if is_abandoned else _RECEIPT_SECONDS
        asyncio.get_running_loop().call_later(seconds, self.forget, flight.id)

    def forget(self, flight_or_attempt: str) -> None:
        self._table.drop(
            flight_or_attempt + part for part in ("", ".attempt", ".request", ".reply")
        )

    async def close(self) -> None:
        """A far tap that found no word of its attempt would record it a second time."""
        await asyncio.sleep(self._all_read_at - time.monotonic())
        await self._table.close()

    def _secret_of(self, request: GatewayRequest) -> bytes:
        texts = sorted(request.texts.in_order)
        content = "\0".join(texts).encode(errors="surrogatepass") if texts else request.body
        return hmac.digest(self._key_of_texts, content, "sha256")

    def _post(self, flight: Flight) -> None:
        secret = flight.secret if self._stores_bodies else b""
        note = _FlightNote(
            flight.gateway, secret, flight.taken, flight.is_abandoned, flight.refusals
        )
        data = _sealed(self._key, msgspec.msgpack.encode(note))
        if note.may_come_out:
            self._table.put(Post(flight.id, _topic_of(flight), flight.gateway, data))
        else:
            self._table.put(Post(flight.id, None, None, data))

    def _notes_in(self, rows: Sequence[Posted]) -> Iterator[tuple[Posted, _FlightNote | None]]:
        theirs = (row for row in rows if row.id.isalnum() and not row.is_ours)
        return ((row, _opened(self._key, row.data, _FlightNote)) for row in theirs)

    def _note_attempts(self, rows: Sequence[Posted], flights: Sequence[Flight]) -> None:
        by_id = {flight.id: flight for flight in flights}
        for row in rows:
            if row.id.endswith(".attempt") and (attempt := _opened(self._key, row.data, Attempt)):
                for name in by_id.keys() & attempt.flights:
                    by_id[name].note(attempt)

    async def _flights_in(self, rows: Sequence[Posted] | None, secret: bytes) -> InView:
        """`secret` is tried on a flight whose note has none."""
        if rows is None:
            return InView(is_all=False)
        notes = [(row, note) for row, note in self._notes_in(rows) if not note or note.may_come_out]
        found = {row.id: self._remote.get(row.id) for row, _ in notes}
        new = {r.id: n for r, n in notes if n and (n.secret or secret) and not found[r.id]}
        bodies = {row.id: row.data for row in rows}
        if wanted := {f"{name}.request" for name in new} - bodies.keys():
            if (rows := await self._table.read(list(wanted))) is None:
                return InView(is_all=False)
            bodies |= {row.id: row.data for row in rows}
        for name, note in new.items():
            if (data := bodies.get(f"{name}.request")) is None:
                del found[name]  # It has been answered since its note was read.
                continue
            opened = partial(_flight_from, name, note.gateway, note.secret or secret, data)
            if flight := await off_loop_if_large(4 * len(data), opened):
                self._remote.add(name, flight, 2 * len(flight.request.body))
                found[name] = self._remote.get(name) or flight
        flights = [_update(one, note, row) for row, note in notes if (one := found.get(row.id))]
        return InView(flights, all(found.values()))


def _update(flight: Flight, note: _FlightNote | None = None, row: Posted | None = None) -> Flight:
    silence = row.silent_seconds if row and note else float("inf")
    is_gone = silence > _GONE_SECONDS
    flight.taken, flight.refusals = (note.taken, note.refusals) if note else (None, {})
    flight.is_over = is_gone or flight.taken is not None
    flight.is_abandoned = is_gone or bool(note and note.is_abandoned)
    if flight.taken is None and silence > _SILENT_SECONDS:
        flight.taken = frozenset()
    return flight


def _parts_of(request: GatewayRequest) -> tuple[str, dict[str, str], bytes]:
    features = feature_headers(request.headers).items()
    return well_formed(request.path), {n: well_formed(v) for n, v in features}, request.body


def _flight_from(name: str, gateway: str, secret: bytes, data: bytes) -> Flight | None:
    shared = _opened(secret, data, _SharedRequest, is_compressed=True)
    if not (shared and (endpoint := find_endpoint(shared.path))):
        return None
    request = GatewayRequest(name, endpoint, shared.body, shared.path, Headers(shared.headers))
    return Flight(name, gateway, request, _allowances(shared.allow), shared.blocks, True, secret)


@lru_cache(maxsize=64)
def _allowances(entries: bytes) -> Allowances:
    return Allowances(msgspec.json.decode(entries))


def _shared_request(view: FarView) -> _SharedRequest:
    far, capture = view.exchange, view.exchange.requests["gateway"]
    assert far.endpoint and capture.body is not None
    request = GatewayRequest(None, far.endpoint, capture.body, far.label(far.path), view.headers)
    return _SharedRequest(*_parts_of(request), capture.digests, _keys_in(capture.body, far))


def _shared_reply(view: FarView) -> _SharedReply:
    far, reply = view.exchange, view.exchange.given
    refused = (far.refusal.reason, far.label(far.refusal.message)) if far.refusal else None
    ending = far.ending, refused, view.was_broken_off
    if reply is None:
        return _SharedReply(*ending, ())
    digests, body = reply.capture[:2]
    # A key may be split over a stream's deltas.
    keys = _keys_in((body or b"") + well_formed(spell(reply.assembled)).encode(), far)
    request_id = reply.provider_request_id and far.label(reply.provider_request_id)
    return _SharedReply(
        *ending, keys, digests, body, request_id, reply.ended, reply.belies_its_digest
    )


def _keys_in(body: bytes, far: Exchange) -> list[str]:
    """The gateway's key stays here, unless a body echoes it and the record must leave it out."""
    return [key for key in far.keys if key.encode() in body]


def _view_from(attempt: Attempt, secret: bytes, sent: bytes, answered: bytes) -> FarView | None:
    request = _opened(secret, sent, _SharedRequest, is_compressed=True)
    reply = _opened(secret, answered, _SharedReply, is_compressed=True)
    if not (request and (endpoint := find_endpoint(request.path))):
        return None
    capture = Capture(request.digests, request.body, (), endpoint.request.envelope)
    far = Exchange(
        id=attempt.id,
        conversation=attempt.id,
        is_conversation_named=False,
        is_experiment=False,
        started=attempt.started,
        route=None,
        method="POST",
        path=request.path,
        endpoint=endpoint,
        model_asked=attempt.model,
        keys=request.keys,
        requests=MappingProxyType({"gateway": capture}),
    )
    if reply is None:
        return None if attempt.has_ended else FarView(far, Headers(request.headers), False)
    far = msgspec.structs.replace(
        far,
        keys=(*request.keys, *reply.keys),
        status=attempt.status,
        ending=reply.ending,
        refusal=Refusal(*reply.refused, attempt.status) if reply.refused else None,
        replies=MappingProxyType({"gateway": _read(reply, endpoint)} if reply.digests else {}),
    )
    return FarView(far, Headers(request.headers), reply.was_broken_off)


def _read(shared: _SharedReply, endpoint: Endpoint) -> Reply:
    capture = Capture(shared.digests or Digests(), shared.body)
    reply = Reply(
        capture, shared.request_id, ended=shared.ended, belies_its_digest=shared.belies_its_digest
    )
    with suppress(InputError):
        return reply.read_as(endpoint)
    return reply


def _derived(key: bytes, purpose: bytes) -> bytes:
    return hmac.digest(key, b"\0hopdiff pairing " + purpose, "sha256")


def _topic(secret: bytes, gateway: str) -> str:
    """Flights with the same texts in one gateway are found by this, and so are their attempts."""
    return _derived(secret, gateway.encode()).hex()[:32]


def _topic_of(flight: Flight) -> str:
    return _topic(flight.secret, flight.gateway)


def _sealed(key: bytes, content: bytes) -> bytes:
    return (nonce := os.urandom(_NONCE_BYTES)) + AESGCM(key).encrypt(nonce, content, None)


def _sealed_body(secret: bytes, shared: _SharedRequest | _SharedReply) -> bytes:
    if len(shared.body or b"") > _LARGEST_BODY:
        return b""
    return _sealed(secret, compress_quickly(msgspec.msgpack.encode(shared)))


def _opened(key: bytes, data: bytes, kind: type[Kind], is_compressed: bool = False) -> Kind | None:
    """Return None for what is missing, or is under another key, or is another version's."""
    try:
        content = AESGCM(key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)
        return msgspec.msgpack.decode(
            decompress_own(content) if is_compressed else content, type=kind
        )
    except (InvalidTag, ValueError, msgspec.DecodeError):
        return None
