"""Hold what outlives any one exchange."""

from collections.abc import Callable
from typing import NamedTuple

from ...integrity.restoring.scope import Restorable
from ...integrity.scrubbing.memory import Memory
from ..alerts import Alerts
from ..config.settings import Config
from ..exchange import Exchange
from .conversation_ids import ConversationIds
from .request_check import RequestChecker


class Shared(NamedTuple):
    """All the flows of one proxy work with these."""

    config: Config
    checker: RequestChecker
    conversations: ConversationIds
    alerts: Alerts
    on_finish: Callable[[Exchange], None]
    restorable: Restorable
    memory: Memory
