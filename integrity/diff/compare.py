"""Say what changed between two taps, and whether it matters."""

from collections.abc import Iterable

from ..dialects.dialect import Direction
from ..dialects.inference import choose_endpoints, guess
from ..dialects.registry import Api
from ..verdicts import Comparison
from .allowances import Allowances
from .examination import examine


def compare(
    sent: bytes | str,
    received: bytes | str,
    *,
    api: Api | None = None,
    received_api: Api | None = None,
    direction: Direction | None = None,
    allow: Iterable[str] = (),
) -> Comparison:
    """Compare a body before and after a hop. Each is JSON or an event stream.

    The API and direction are inferred when not given. `allow` holds pointers, such as
    "request:/model", at which a change counts as `equivalent`.
    """
    sent, received = (body.encode() if isinstance(body, str) else body for body in (sent, received))
    before, after = guess(sent), guess(received)
    direction = direction or before.direction or after.direction or "request"
    endpoints = choose_endpoints(
        before._replace(apis=[api]) if api else before,
        after._replace(apis=[received_api]) if received_api else after,
    )
    return examine(sent, received, endpoints, direction, Allowances(allow)).comparison()
