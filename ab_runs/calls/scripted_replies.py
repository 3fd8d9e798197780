"""Write a reply as bytes in any API, for when hopdiff plays the model."""

from ...integrity.dialects.framing import UNNAMED, Event
from ...integrity.dialects.registry import DIALECTS
from ...integrity.dialects.scripts import ReplyScript, as_text


class ScriptedReply(ReplyScript):
    def body(self, api: str) -> bytes:
        return as_text(DIALECTS[api].writer.reply(self)).encode()

    def events(self, api: str) -> list[bytes]:
        """Return the same reply as a stream, in the API's usual framing."""
        dialect = DIALECTS[api]
        events = (
            Event(name or UNNAMED, as_text(data)) for name, data in dialect.writer.events(self)
        )
        return [dialect.framings[0].frame(event) for event in events]
