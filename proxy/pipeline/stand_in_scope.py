"""Work out which stand-ins a reply may use: its request's own, and those of a stored history."""

from collections.abc import Sequence
from functools import partial

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.registry import history_in_path
from ...integrity.jsontext.pieces import small_values
from ...integrity.scrubbing.body import Scrubbed
from .restored_reply import Scope
from .stand_in_memory import StandInMemory, owner_of


def scope_of(
    memory: StandInMemory,
    route_name: str,
    keys: Sequence[str],
    path: str,
    endpoint: Endpoint | None,
    scrubbed: Scrubbed,
) -> Scope | None:
    """Return None if there is nothing to restore. Call this once the upstream has accepted."""
    endpoint_in_path, in_path = history_in_path(path) or (None, "")
    endpoint = endpoint or endpoint_in_path
    if endpoint is None or not endpoint.is_restored:
        return None
    settings = small_values(scrubbed.body, scrubbed.runs)
    request = endpoint.transcript(settings, "request")
    added_to = list(filter(None, [in_path, request.stored_conversation]))
    read = [request.previous_reply, *(node.text for node in request.stored_context)]
    owner = owner_of(route_name, keys)
    stand_ins = memory.recall(owner, [*added_to, *read]) | dict(scrubbed.stand_ins)
    if not stand_ins:
        return None
    keep_as = partial(memory.keep, owner, stand_ins=stand_ins)
    for history_id in added_to:
        keep_as(history_id)
    asks_for_stream = endpoint.dialect.asks_for_stream(path, settings)
    return Scope(endpoint, stand_ins, request.asks_for_json, asks_for_stream, keep_as)
