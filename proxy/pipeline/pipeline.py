"""The flows of one proxy begin here."""

from collections.abc import Callable, Sequence

from ...integrity.restoring.scope import Restorable
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.memory import Memory
from ..alerts import Alerts
from ..config.settings import Config
from ..exchange import Exchange
from ..http.headers import AnyHeaders
from ..routes import Route
from .client_flow import ClientFlow
from .conversation_ids import ConversationIds
from .gateway_flow import GatewayFlow
from .request_check import RequestChecker
from .shared import Shared


class Pipeline:
    def __init__(
        self,
        config: Config,
        rules: Sequence[Rule],
        digest_key: bytes,
        alerts: Alerts,
        on_finish: Callable[[Exchange], None],
    ) -> None:
        checker = RequestChecker(config, rules, digest_key)
        self.conversations = ConversationIds(config.limits.cache_entries)
        self.memory = Memory(config.limits.stand_in_bytes, digest_key)
        self._shared = Shared(
            config, checker, self.conversations, alerts, on_finish, Restorable(rules), self.memory
        )

    def begin(
        self, route: Route | None, method: str, path: str, query: str, headers: AnyHeaders
    ) -> ClientFlow:
        """`path` is the one that the next hop will see. With no `route`, it must be refused."""
        return ClientFlow(self._shared, route, method, path, query, headers)

    def begin_behind_gateway(
        self, route: Route, method: str, path: str, query: str, headers: AnyHeaders
    ) -> GatewayFlow:
        return GatewayFlow(self._shared, route, method, path, query, headers)
