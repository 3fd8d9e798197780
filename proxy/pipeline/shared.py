"""Hold what outlives any one exchange."""

from typing import NamedTuple

from ..config.settings import Config
from .conversation_ids import ConversationIds
from .observers import Observers
from .repeats import Repeats
from .request_check import RequestChecker
from .stand_in_memory import StandInMemory


class Shared(NamedTuple):
    """All the flows of one proxy work with these."""

    config: Config
    checker: RequestChecker
    repeats: Repeats
    conversations: ConversationIds
    observers: Observers

    stand_in_memory: StandInMemory | None
    """It is None unless a rule restores."""
