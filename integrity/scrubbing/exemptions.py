"""Say which strings of a request no rule looks at. Every other string is scrubbed or watched."""

import base64
import codecs
import re
from typing import NamedTuple

from ..dialects.segments import Form, Segment
from ..dialects.shape import BINARY, CODE_ROLES, MODEL, SIGNATURE, Role
from ..redaction.credentials import is_credential

_DATA_URL = re.compile(r"data:[^,\s]{0,200};base64,[\w+/=\r\n-]*", re.ASCII)
_BASE64 = re.compile(r"[\w+/=\r\n-]*", re.ASCII)
_LONGEST_KEY = 8_192
"""A longer run of base64 is binary data wherever it stands."""

_NOT_TEXT = re.compile(rb"^%PDF|[\x00-\x08]")
_NAMES_DATA = re.compile(r"(^|_)data$")
_FEWEST_DATA_CHARS = 256
"""A shorter string in a field that is only called "data" may as well be a name or a key."""

_NAMES_AN_ID = re.compile(r"(^|_)(ids?|identifier)$|[a-z]Id$")
_NAMES_A_TOKEN = re.compile(
    r"^(type|role|status|prompt_cache_key|conversation|container|cachedContent)$"
    rf"|(^|_)(model|signature)$|[a-z]Signature$|^encrypted_|{_NAMES_AN_ID.pattern}"
)
_CLIENTS_OWN = frozenset({"metadata", "labels", "attributes"})
"""The client names the fields of these objects, so a "role" there is none of the API's labels."""

# A client may fill an id with an address or a sentence, and that is no longer only an id.
_NOT_IN_A_TOKEN = re.compile(r"[\s@]")


def is_exempt(segment: Segment) -> bool:
    """Binary data, signatures, ids, labels, the model's name and credentials are exempt."""
    path, role, text, noun, form, _, _ = segment
    if form is not Form.STRING:
        return form is Form.KEY and len(path) == 1
    if is_binary(segment):
        return True
    # A tool's own JSON may use any of the API's names, for anything.
    if role in CODE_ROLES or role is Role.PROSE:
        return False
    if noun in (MODEL.noun, SIGNATURE.noun) or is_credential(path):
        return True
    exempt_names = _NAMES_A_TOKEN if _CLIENTS_OWN.isdisjoint(path) else _NAMES_AN_ID
    return bool(exempt_names.search(name_of(segment))) and not _NOT_IN_A_TOKEN.search(text)


def is_binary(segment: Segment) -> bool:
    _, role, text, noun = segment[:4]
    if text.startswith("data:"):
        return bool(_DATA_URL.fullmatch(text))
    if len(text) > _LONGEST_KEY and "\n" not in text.rstrip():
        return bool(_BASE64.fullmatch(text))
    is_declared = noun == BINARY.noun or (
        role is Role.OPAQUE
        and len(text) >= _FEWEST_DATA_CHARS
        and _NAMES_DATA.search(name_of(segment))
    )
    return bool(is_declared and _BASE64.fullmatch(text))


class Encoded(NamedTuple):
    char_start: int
    """The base64 runs from here to the end of its string."""

    text: str
    encoding: str

    def with_text(self, text: str) -> str:
        return base64.b64encode(text.encode(self.encoding, "surrogateescape")).decode()


def encoded_text(segment: Segment) -> Encoded | None:
    """Read a document in base64, if it is text. Bytes that are not UTF-8 are kept as they are."""
    if segment.form is not Form.STRING or segment.role is not Role.OPAQUE:
        return None
    is_data = is_binary(segment) or (
        _NAMES_DATA.search(name_of(segment)) and _BASE64.fullmatch(segment.text)
    )
    if not is_data or segment.noun == SIGNATURE.noun or segment.within.is_models:
        return None
    start = segment.text.find(",", 0, 220) + 1
    try:
        # An image or a sound gives itself away in its first bytes.
        encoding = encoding_of_text(_decoded(segment.text[start : start + 400]))
        text = encoding and _decoded(segment.text[start:]).decode(encoding, "surrogateescape")
    except ValueError:
        return None
    return Encoded(start, text, encoding) if text and encoding else None


def encoding_of_text(opening: bytes) -> str | None:
    """Return None for a file that opens as no text does."""
    if opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16-le" if opening.startswith(codecs.BOM_UTF16_LE) else "utf-16-be"
    return None if _NOT_TEXT.search(opening) else "utf-8"


def _decoded(encoded: str) -> bytes:
    whole = "".join(encoded.split()).rstrip("=")
    return base64.urlsafe_b64decode(whole[: len(whole) - (len(whole) % 4 == 1)] + "==")


def name_of(segment: Segment) -> str:
    return next((step for step in reversed(segment.path) if isinstance(step, str)), "")
