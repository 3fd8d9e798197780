"""What the taps on both sides of a gateway work with."""

from collections.abc import Coroutine
from typing import NamedTuple

from ..config.settings import Limits
from ..exchange import Exchange
from ..pipeline.pipeline import Pipeline
from ..threads import INLINE_BYTES, Background, off_loop_if_large
from .relay import Relay
from .upstream import Upstream


class Tap(NamedTuple):
    pipeline: Pipeline
    upstream: Upstream
    limits: Limits
    background: Background

    def finish(
        self, exchange: Exchange, relay: Relay, first: Coroutine[None, None, None] | None = None
    ) -> None:
        """Close an exchange's books. Never awaits, because a cancelled handler comes here too."""
        exchange.total_ms = exchange.elapsed_ms()
        exchange.cut, exchange.client_left = relay.cut, relay.client_left
        size = relay.copy.size if relay.copy else 0

        async def later() -> None:
            try:
                if first:
                    await first
            finally:
                await off_loop_if_large(size, lambda: self.pipeline.finish(exchange, relay.copy))

        if first or size > INLINE_BYTES:
            self.background.run(later())
        else:
            self.pipeline.finish(exchange, relay.copy)
