"""Say which conversation an exchange belongs to.

A client's own word for it comes first. Without that, a request belongs with the exchange whose
reply its history holds. A new conversation is named after its first turn, so that replicas agree on
the name without asking each other. If that name is taken, it gets its first exchange's id.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...integrity.cache import Cache
from ...integrity.redaction.credentials import safe_label
from ..http.headers import CONVERSATION, AnyHeaders
from .history_keys import Gists, History

_NAMING_HEADERS = (
    CONVERSATION,
    "X-Claude-Code-Session-Id",
    "Thread-Id",
    "Session-Id",
    "Session_id",
    "X-Session-Id",
)
_LONGEST_NAME = 200


class _Claim(NamedTuple):
    conversation: str

    is_shared: bool = False
    """Another conversation had the same turn, so this is only the newer of the two."""


def name_in(headers: AnyHeaders, keys: Sequence[str]) -> str:
    names = (headers.get(header, "").strip() for header in _NAMING_HEADERS)
    return as_name(next(filter(None, names), ""), keys)


def as_name(text: str, keys: Sequence[str]) -> str:
    """A name that is too long, or that may be a credential, is known by its digest."""
    if not text or (len(text) <= _LONGEST_NAME and safe_label(text, keys) == text):
        return text
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


class ConversationIds:
    def __init__(self, capacity: int) -> None:
        self._claims = Cache[_Claim](capacity)
        self._taken = Cache[bool](capacity)
        self.gists = Gists(capacity)

    def continued_by(self, history: History) -> str | None:
        doubtful = None
        for key in history.keys_of_earlier_turns():
            if (claim := self._claims.get(key)) and not claim.is_shared:
                return claim.conversation
            doubtful = doubtful or claim
        return doubtful.conversation if doubtful else None

    def take(self, name: str) -> bool:
        """Say whether the name was free."""
        if not name or self._taken.get(name):
            return False
        self._taken.replace(name, True)
        return True

    def give_back(self, name: str) -> None:
        """A first request that failed will be tried again, and should get the same name."""
        self._taken.replace(name, False)

    def remember(self, conversation: str, keys: Iterable[str]) -> None:
        self.take(conversation)
        own = _Claim(conversation)
        for key in keys:
            if not self._claims.add(key, own) and self._claims.get(key) != own:
                self._claims.replace(key, _Claim(conversation, is_shared=True))
