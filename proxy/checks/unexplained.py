"""A server that counts far more tokens than a request holds added something, or pads its count."""

from collections.abc import Iterator

from ..alerts import Alert
from .context import token_count
from .seen import Seen


def unexplained_tokens(seen: Seen) -> Iterator[Alert]:
    if (count := seen.once(token_count)) and count.is_too_high:
        at_most = int(count.at_most)
        message = (
            f"this request explains at most {at_most:,} tokens, and the server counted"
            f" {count.reported:,}. Something beyond the last tap may add to the prompt, or pad the"
            " count."
        )
        fields = {"reported": count.reported, "at_most": at_most}
        command = seen.probe_command
        once_for = seen.route, seen.model
        yield Alert("tokens.unexplained", message, fields | {"command": command}, once_for=once_for)
