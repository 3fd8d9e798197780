"""Write a reply as bytes in any API, for when hopdiff plays the model."""

from ...integrity.dialects.registry import DIALECTS
from ...integrity.dialects.scripts import ReplyScript, as_text


class ScriptedReply(ReplyScript):
    def body(self, api: str) -> bytes:
        return as_text(DIALECTS[api].writer.reply(self)).encode()

    def events(self, api: str) -> list[bytes]:
        """Return the same reply as server-sent events."""
        return [
            ((f"event: {name}\n" if name else "") + f"data: {as_text(data)}\n\n").encode()
            for name, data in DIALECTS[api].writer.events(self)
        ]
