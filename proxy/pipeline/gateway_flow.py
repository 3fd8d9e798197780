"""In this flow a request that a gateway sent on is observed, and goes on as it came.

If it pairs with a client's flow, that flow takes over what was seen here. Only one that pairs with
none is finished, and so becomes an exchange of its own.
"""

from contextlib import suppress

from ...integrity import content_encoding
from ...integrity.digests import digest
from ...integrity.errors import InputError
from ...integrity.scrubbing.body import OverBudget
from ..exchange import Capture
from ..http.headers import EXCHANGE, encoding_of
from .flow import Flow
from .request_check import QUICK_BYTES
from .states import State


class GatewayFlow(Flow):
    reply_taps = ("gateway",)

    named_exchange: str | None = None
    """This is the id in hopdiff's own header, if the gateway passed that on."""

    def admit(self) -> None:
        self.named_exchange = self.headers.get(EXCHANGE)
        self.headers.popall(EXCHANGE, None)
        super().admit()

    def request_body(self, body: bytes, must_be_quick: bool = False) -> bytes:
        coding, plain, endpoint = encoding_of(self.headers), body, self.endpoint
        if must_be_quick and content_encoding.decoded_size(body, coding, QUICK_BYTES) > QUICK_BYTES:
            raise OverBudget
        # A body that cannot be decoded is compared as it is, and so is found to be unreadable.
        with suppress(InputError):
            plain = content_encoding.decode(body, coding, self._shared.config.limits.body_bytes)
            plain = endpoint.unpacked(plain) if endpoint else plain
        capture = Capture(digest(body), plain, (), endpoint.request.envelope if endpoint else "")
        self._move(State.AWAITING_REPLY, State.REQUEST)
        self._note_requests({"gateway": capture})
        return body

    @property
    def received(self) -> Capture:
        """Return the request as it left the gateway."""
        return self._requests["gateway"]
