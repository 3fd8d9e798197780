"""Keep keys out of whatever is logged or stored."""

import re
from functools import lru_cache

from ..edits import Edit, apply_edits
from ..jsontext.unicode import well_formed
from ..jsontext.values import Json
from ..rules.secrets import find_secrets

SECRET = "[SECRET]"

_CREDENTIAL_FIELD = re.compile(
    r"(^|[_-])(authorization|api_?key|api-key|secret|password|credentials?|headers|cookie)$"
    r"|(^|(auth|authorization|access|refresh|bearer|session|id|api|resumption|fallback)[_-]?)token$"
    r"|secret_(access_)?key$",
    re.IGNORECASE,
)


def is_credential_field(key: str | int) -> bool:
    return isinstance(key, str) and _CREDENTIAL_FIELD.search(key) is not None


def secret_edits(text: str) -> list[Edit]:
    return [Edit("secret", *found, SECRET) for found in find_secrets(well_formed(text))]


def without_secrets(value: Json) -> Json:
    """Return a copy of a text or JSON value that is safe to show."""
    if isinstance(value, str):
        return apply_edits(value, secret_edits(value))
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if isinstance(value, dict):
        return {
            without_secrets(key): SECRET if is_credential_field(key) else without_secrets(member)
            for key, member in value.items()
        }
    return value


def safe_label(text: str) -> str:
    """Make a path or a name fit to log and store. PostgreSQL takes no NUL or lone surrogate."""
    return _safe_label(text[:500])


@lru_cache(maxsize=256)
def _safe_label(text: str) -> str:
    return well_formed(without_secrets(text)).replace("\0", "\ufffd")
