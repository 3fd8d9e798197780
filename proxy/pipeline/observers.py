"""Hand frozen values to whoever keeps the books. One that fails harms no traffic and no other."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from ..exchange import Exchange, Subject
from ..notices import Notice

Observed = TypeVar("Observed")


class Observers(NamedTuple):
    of_notices: Sequence[Callable[[Notice], None]]
    of_exchanges: Sequence[Callable[[Exchange], None]]

    on_failure: Callable[[Subject, Exception], None]
    """It is given the exchange's ids and what an observer raised."""

    def tell(self, notice: Notice) -> None:
        self._call_each(self.of_notices, notice, notice.subject)

    def hand_over(self, exchange: Exchange) -> None:
        self._call_each(self.of_exchanges, exchange, exchange.subject)

    def _call_each(
        self, observers: Sequence[Callable[[Observed], None]], value: Observed, subject: Subject
    ) -> None:
        for observe in observers:
            try:
                observe(value)
            except Exception as error:
                self.report(subject, error)

    def report(self, subject: Subject, error: Exception) -> None:
        # The failure may lie in the very log that would report it.
        with suppress(Exception):
            self.on_failure(subject, error)
