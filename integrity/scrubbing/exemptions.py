"""Say which strings of a request no rule looks at. Every other string is scrubbed or watched."""

import re

from ..dialects.segments import Form, Segment
from ..dialects.shape import BINARY, CODE_ROLES, MODEL, SIGNATURE, Role
from ..redaction.credentials import is_credential

_DATA_URL = re.compile(r"data:[^,\s]{0,200};base64,[\w+/=\r\n-]*", re.ASCII)
_BASE64 = re.compile(r"[\w+/=\r\n-]*", re.ASCII)
_LONGEST_KEY = 8_192
"""A longer run of base64 is binary data wherever it stands."""

_NAMES_DATA = re.compile(r"(^|_)data$")
_NAMES_A_TOKEN = re.compile(
    r"^(type|role|status|prompt_cache_key|conversation|container|cachedContent)$"
    r"|(^|_)(ids?|identifier|model|signature)$|[a-z](Id|Signature)$|^encrypted_"
)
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
    return bool(_NAMES_A_TOKEN.search(_name(segment))) and not _NOT_IN_A_TOKEN.search(text)


def is_binary(segment: Segment) -> bool:
    _, role, text, noun = segment[:4]
    if text.startswith("data:"):
        return bool(_DATA_URL.fullmatch(text))
    if len(text) > _LONGEST_KEY and "\n" not in text[:_LONGEST_KEY]:
        return bool(_BASE64.fullmatch(text))
    is_declared = noun == BINARY.noun or (
        role is Role.OPAQUE and _NAMES_DATA.search(_name(segment))
    )
    return bool(is_declared and _BASE64.fullmatch(text))


def _name(segment: Segment) -> str:
    return next((step for step in reversed(segment.path) if isinstance(step, str)), "")
