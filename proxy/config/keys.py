# MOVED
from .locations import KEY_BYTES as KEY_BYTES
from .locations import digest_key as digest_key
from .locations import kept_key as kept_key
from .locations import shared_fingerprint as shared_fingerprint
