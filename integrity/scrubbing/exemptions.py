"""Say which strings of a request no rule looks at. Every other string is scrubbed or watched."""

import base64
import codecs
import re

from ..dialects.segments import Form, Segment
from ..dialects.shape import BINARY, CODE_ROLES, MODEL, SIGNATURE, Role
from ..redaction.credentials import is_credential

_DATA_URL = re.compile(r"data:[^,\s]{0,200};base64,[\w+/=\r\n-]*", re.ASCII)
_BASE64 = re.compile(r"[\w+/=\r\n-]*", re.ASCII)
_LONGEST_KEY = 8_192
"""A longer run of base64 is binary data wherever it stands."""

_NOT_TEXT = re.compile(r"^%PDF|[\x00-\x08]")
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
    return bool(exempt_names.search(_name(segment))) and not _NOT_IN_A_TOKEN.search(text)


def is_binary(segment: Segment) -> bool:
    _, role, text, noun = segment[:4]
    if text.startswith("data:"):
        return bool(_DATA_URL.fullmatch(text))
    if len(text) > _LONGEST_KEY and "\n" not in text.rstrip():
        return bool(_BASE64.fullmatch(text))
    is_declared = noun == BINARY.noun or (
        role is Role.OPAQUE
        and len(text) >= _FEWEST_DATA_CHARS
        and _NAMES_DATA.search(_name(segment))
    )
    return bool(is_declared and _BASE64.fullmatch(text))


def encoded_text(segment: Segment) -> tuple[int, str] | None:
    """Return where a document's base64 starts and what it says, if that is text in UTF-8."""
    if segment.form is not Form.STRING or segment.role is not Role.OPAQUE:
        return None
    if segment.noun == SIGNATURE.noun or segment.within.is_models or not is_binary(segment):
        return None
    start = segment.text.find(",", 0, 220) + 1
    try:
        # An image or a sound gives itself away in its first bytes.
        opening = codecs.getincrementaldecoder("utf-8")().decode(
            _decoded(segment.text[start : start + 400])
        )
        text = "" if _NOT_TEXT.search(opening) else _decoded(segment.text[start:]).decode()
    except ValueError:
        return None
    return (start, text) if text else None


def _decoded(encoded: str) -> bytes:
    whole = "".join(encoded.split()).rstrip("=")
    return base64.urlsafe_b64decode(whole[: len(whole) - (len(whole) % 4 == 1)] + "==")


def _name(segment: Segment) -> str:
    return next((step for step in reversed(segment.path) if isinstance(step, str)), "")
