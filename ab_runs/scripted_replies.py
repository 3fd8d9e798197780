"""Write a reply as bytes in any API, for when hopdiff plays the model."""

from ..integrity.dialects.dialect import Dialect
from ..integrity.dialects.framing import UNNAMED, Event
from ..integrity.dialects.registry import DIALECTS
from ..integrity.dialects.writing import ReplyScript
from ..integrity.jsontext.values import as_text


class ScriptedReply(ReplyScript):
    """An API is given by its name, or as the dialect of one of its forms."""

    def body(self, api: str | Dialect) -> bytes:
        return as_text(_dialect(api).writer.reply(self)).encode()

    def events(self, api: str | Dialect) -> list[bytes]:
        """Return the same reply as a stream, in the API's usual framing."""
        dialect = _dialect(api)
        events = (
            Event(name or UNNAMED, as_text(data)) for name, data in dialect.writer.events(self)
        )
        return [dialect.framings[0].frame(event) for event in events]


def _dialect(api: str | Dialect) -> Dialect:
    return DIALECTS[api] if isinstance(api, str) else api
