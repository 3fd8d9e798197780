"""Read a body, whether it is JSON or an event stream."""

from ..errors import Unreadable
from ..jsontext.values import decode_text, parse, spell
from .assembly import Assembly
from .dialect import Dialect
from .framing import Event, is_event_stream, parse_events


def read_payload(body: bytes, dialect: Dialect) -> Assembly:
    """A stream comes out as the reply that the API would have given without streaming."""
    try:
        if is_event_stream(body):
            return dialect.assemble(parse_events(body))
        value = parse(decode_text(body))
        if isinstance(value, list) and dialect.name == "gemini":
            # Without `alt=sse`, Gemini streams its partial responses as one JSON array.
            return dialect.assemble(Event("message", spell(chunk)) for chunk in value)
    except RecursionError:
        raise Unreadable("JSON nested too deeply") from None
    return Assembly(value, ended=True)
