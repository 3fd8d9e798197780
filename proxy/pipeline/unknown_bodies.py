"""Search a body whose shape hopdiff does not know, such as a batch file or another API's prompt."""

from collections.abc import Iterator, Sequence
from email import message_from_bytes, policy

from ...integrity.dialects.segments import all_segments
from ...integrity.dialects.shape import OPAQUE
from ...integrity.jsontext.values import parse_if_json
from ...integrity.redaction.credentials import is_credential
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.exemptions import encoded_text, encoding_of_text, is_binary
from ...integrity.scrubbing.text import watch

_BYTES_TO_TELL_BY = 4_096


def is_media(content_type: str) -> bool:
    return content_type.lower().startswith(("image/", "audio/", "video/"))


def rule_matching(body: bytes, content_type: str, rules: Sequence[Rule]) -> Rule | None:
    for file in _files_in(body, content_type):
        for lead, text in _texts_in(file, is_the_request=file is body):
            for match in watch(text, rules, "", lead).sent_on:
                return match.rule
    return None


def _files_in(body: bytes, content_type: str) -> Iterator[bytes]:
    heading = f"Content-Type: {content_type}\r\n\r\n".encode(errors="replace")
    is_a_form = content_type.lower().startswith("multipart/")
    form = message_from_bytes(heading + body, policy=policy.HTTP) if is_a_form else None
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
