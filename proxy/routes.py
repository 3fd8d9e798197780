"""Where a request goes. Only the settings choose the host: nothing in a request can."""

import re
from collections.abc import Iterable

from yarl import URL

from ..integrity.diff.allowances import Allowances
from ..integrity.errors import InputError
from .config.addresses import Address, parse_url
from .config.faults import CutStream
from .config.settings import RouteSettings
from .http.refusals import Refusal

VARIABLES = {
    "openai": "OPENAI_BASE_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
}
_PROVIDER_HOSTS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gemini",
}
HAS_VERSION = re.compile(r"/v\d+[a-z\d]*(/|$)")


class Route:
    def __init__(self, settings: RouteSettings) -> None:
        self.mount = settings.mount
        self.name = self.mount or "/"
        self.upstream = parse_url(settings.upstream, "upstream")
        self.next_hop = parse_url(settings.gateway or settings.upstream, "gateway")
        self.next_hop_name = str(self.next_hop)
        self.far_address = settings.far_address
        self.allowances = Allowances(settings.allow)
        self.faults = settings.faults
        self.cut_stream = next((f for f in self.faults if isinstance(f, CutStream)), None)

    def upstream_path(self, raw_path: str) -> str:
        """The path that the upstream will see."""
        return self.upstream.raw_path.rstrip("/") + raw_path

    def next_path(self, raw_path: str) -> str:
        """The same for the gateway, if there is one."""
        return self.next_hop.raw_path.rstrip("/") + raw_path

    def base_url(self, provider: str, origin: str) -> str:
        """What that provider's SDK takes. OpenAI's expects the version in it."""
        needs_version = provider == "openai" and not HAS_VERSION.search(self.next_hop.path)
        return origin + self.mount + "/v1" * needs_version

    def client_settings(self, origin: str) -> list[str]:
        known = _PROVIDER_HOSTS.get(self.upstream.host or "") or self.mount[1:]
        if known not in VARIABLES and self.upstream.path.rstrip("/").endswith("/v1"):
            known = "openai"
        providers = [known] if known in VARIABLES else list(VARIABLES)
        return [f"{VARIABLES[name]}={self.base_url(name, origin)}" for name in providers]


class Routes:
    def __init__(self, settings: Iterable[RouteSettings]) -> None:
        self.all = [Route(route) for route in settings]
        self._longest_first = sorted(self.all, key=lambda route: -len(route.mount))

    def find(self, raw_path: str) -> Route | None:
        path = raw_path + "/"
        if path.startswith("/_hopdiff/"):
            return None
        return next((r for r in self._longest_first if path.startswith(r.mount + "/")), None)

    def at(self, host: str, port: int, raw_path: str = "") -> Route | None:
        """The route whose upstream is there. Of several, the one that shares most of the path."""
        place = (host.lower().rstrip("."), port)
        return max(
            (route for route in self.all if (route.upstream.host, route.upstream.port) == place),
            key=lambda route: (
                len(base) if raw_path.startswith(base := route.upstream.raw_path) else 0
            ),
            default=None,
        )

    def refuse_loops(self, listener: Address) -> None:
        """Raises `InputError` for a route that sends straight back to itself."""
        for route in self.all:
            near = listener.is_reached_by(route.next_hop) or listener.is_reached_by(route.upstream)
            far = route.far_address and route.far_address.is_reached_by(route.upstream)
            if far or (near and self.find(route.upstream.raw_path) is route):
                raise InputError(f"route {route.name}: it leads back to this proxy; check its port")

    def not_found(self) -> Refusal:
        prefixes = ", ".join(route.name for route in self.all)
        return Refusal("no-route", f"no route serves this path; the prefixes are: {prefixes}", 404)


def below(base: URL, raw_path: str, raw_query: str) -> URL:
    """`encoded` keeps the path and query exactly as the client spelled them."""
    return URL.build(
        scheme=base.scheme,
        authority=base.raw_authority,
        path=base.raw_path.rstrip("/") + raw_path,
        query_string=raw_query,
        encoded=True,
    )
