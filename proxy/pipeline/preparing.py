"""Take a request through the pipeline: on the event loop if that is quick, or else in a thread."""

import asyncio
from contextlib import suppress

from ...integrity.scrubbing.body import OverBudget
from ..exchange import Exchange
from ..http.headers import Headers
from ..routes import Route
from ..threads import INLINE_BYTES
from .pipeline import Pipeline


async def prepared(
    pipeline: Pipeline, exchange: Exchange, route: Route, headers: Headers, body: bytes
) -> bytes:
    """A long conversation is little work if only its last message is new, so that is tried here."""
    started, outgoing = exchange.elapsed_ms(), None
    # A small compressed body may inflate to a large one, and a fault leads to a whole comparison.
    most = INLINE_BYTES if route.faults else 16 * INLINE_BYTES
    if len(body) <= most and "Content-Encoding" not in headers:
        with suppress(OverBudget):
            outgoing = pipeline.prepare(exchange, route, headers, body, budget=INLINE_BYTES / 2)
    if outgoing is None:
        outgoing = await asyncio.to_thread(pipeline.prepare, exchange, route, headers, body)
    exchange.added_ms = round(exchange.elapsed_ms() - started, 2)
    return outgoing
