"""Search a body whose shape hopdiff does not know, such as a batch file or another API's prompt."""

from collections.abc import Iterator, Sequence
from email import message_from_bytes
from urllib.parse import unquote_to_bytes

from ...integrity.dialects.segments import all_segments
from ...integrity.dialects.shape import OPAQUE
from ...integrity.jsontext.values import parse_if_json
from ...integrity.printed.origins import NO_ORIGIN
from ...integrity.redaction.credentials import is_credential
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.exemptions import encoded_text, encoding_of_text, is_binary
from ...integrity.scrubbing.output import Reach, decide_in_output
from ...integrity.scrubbing.text import NOTHING, watch

_BYTES_TO_TELL_BY = 4_096


def is_media(content_type: str) -> bool:
    return content_type.lower().startswith(("image/", "audio/", "video/"))


def rule_matching(body: bytes, content_type: str, rules: Sequence[Rule]) -> Rule | None:
    of_keys = Reach((), [rule for rule in rules if rule.finds_keys])
    for file in _files_in(body, content_type):
        for lead, text in _texts_in(file, is_the_request=file is body):
            for match in watch(text, rules, "", lead).sent_on:
                return match.rule
            # Only a table's header gives the passwords in it away.
            in_a_table = decide_in_output(text, lambda: NO_ORIGIN, of_keys) if not lead else NOTHING
            for match in (*in_a_table.sent_on, *in_a_table.omitted):
                return match.rule
    return None


def _files_in(body: bytes, content_type: str) -> Iterator[bytes]:
    if "urlencoded" in content_type.lower():
        yield unquote_to_bytes(body.replace(b"+", b" "))
    heading = f"Content-Type: {content_type}\r\n\r\n".encode(errors="replace")
    is_a_form = content_type.lower().startswith("multipart/")
    form = message_from_bytes(heading + body) if is_a_form else None
    if not (form and form.is_multipart()):
        yield body
        return
    for part in form.walk():
        yield (part.get_filename() or "").encode(errors="replace")
        if isinstance(content := part.get_payload(decode=True), bytes):
            yield content


def _texts_in(file: bytes, is_the_request: bool) -> Iterator[tuple[str, str]]:
    """Yield each text after what names it. A request may carry its own credentials."""
    if (encoding := encoding_of_text(file[:_BYTES_TO_TELL_BY])) is None:
        return
    text = file.decode(encoding, errors="replace").lstrip("\ufeff")
    values = [parse_if_json(text)]
    if isinstance(values[0], str):
        values = [parse_if_json(line) for line in text.split("\n") if line.strip()]
    if not all(isinstance(value, dict | list) for value in values):
        yield "", text
        return
    for segment in (s for value in values for s in all_segments(value, OPAQUE)):
        if encoded := encoded_text(segment):
            yield "", encoded.text
        if not (is_binary(segment) or (is_the_request and is_credential(segment.path))):
            yield f'{segment.path[-1]}: "', segment.text
