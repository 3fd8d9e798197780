"""Tell a real signature from a dummy one, which signs nothing.

Google's models demand a signature on each call. For history that another model wrote, Google
documents fixed values to send in its place, and several APIs carry them.
"""

import base64

from ..jsontext.values import Json

FOREIGN_CALL = "skip_thought_signature_validator"
_DUMMIES = (FOREIGN_CALL, "context_engineering_is_the_way_to_go")
# An SDK that takes the signature as bytes encodes it.
_SPELLINGS = {*_DUMMIES, *(base64.b64encode(s.encode()).decode().rstrip("=") for s in _DUMMIES)}


def is_a_signature(value: Json) -> bool:
    return bool(value) and str(value).rstrip("=") not in _SPELLINGS
