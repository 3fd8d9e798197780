"""Hold what outlives any one exchange."""

from typing import NamedTuple

from ...integrity.restoring.scope import Restorable
from ...integrity.scrubbing.memory import Memory
from ..config.settings import Config
from .conversation_ids import ConversationIds
from .observers import Observers
from .repeats import Repeats
from .request_check import RequestChecker


class Shared(NamedTuple):
    """All the flows of one proxy work with these."""

    config: Config
    checker: RequestChecker
    repeats: Repeats
    conversations: ConversationIds
    observers: Observers
    restorable: Restorable
    memory: Memory
