"""Decide where a request goes. Only the settings choose the host: nothing in a request can."""

import re
from collections.abc import Iterable

from yarl import URL

from ..integrity.dialects.dialect import Provider
from ..integrity.dialects.registry import PROVIDERS
from ..integrity.errors import InputError
from .config.faults import CutStream
from .config.settings import Address, RouteSettings, parse_url
from .http.refusals import Refusal

HAS_VERSION = re.compile(r"/v\d+[a-z\d]*(/|$)")


class Route:
    def __init__(self, settings: RouteSettings) -> None:
        self.mount = settings.mount
        self.name = self.mount or "/"
        self.upstream = parse_url(settings.upstream, "upstream")
        self.next_hop = parse_url(settings.gateway or settings.upstream, "gateway")
        self.next_hop_name = str(self.next_hop)
        self.far_address = settings.far_address
        self.allowances = settings.allowances()
        self.unknown_paths = settings.unknown_paths
        self.faults = settings.faults
        self.cut_stream = next((f for f in self.faults if isinstance(f, CutStream)), None)

    def upstream_path(self, raw_path: str) -> str:
        return self.upstream.raw_path.rstrip("/") + raw_path

    def next_path(self, raw_path: str) -> str:
        """Return the path that the gateway will see, or else the upstream."""
        return self.next_hop.raw_path.rstrip("/") + raw_path

    def base_url(self, provider: Provider, origin: str) -> str:
        """Return the base URL that the provider's SDK takes. Some expect a version in it."""
        has_version = HAS_VERSION.search(self.next_hop.path)
        return origin + self.mount + ("" if has_version else provider.version_path)

    def client_settings(self, origin: str) -> list[str]:
        """Return the variables for this route's provider, or for them all if that is unknown."""
        host, path = self.upstream.host or "", self.upstream.path.rstrip("/")
        usual = [provider for provider in PROVIDERS.values() if provider.url]
        by_prefix = [p for p in PROVIDERS.values() if p.name == self.mount[1:]]
        by_version = [p for p in usual if p.version_path and path.endswith(p.version_path)]
        by_host = [p for p in PROVIDERS.values() if p.hosts and re.fullmatch(p.hosts, host)]
        # Many providers also serve OpenAI's API, below a path that ends in its version.
        by_host = [p for p in by_host if p.version_path or not by_version]
        return [
            f"{variable}={self.base_url(provider, origin)}"
            for provider in [p for p in by_host if p in by_prefix]
            or by_host
            or by_prefix
            or by_version
            or usual
            for variable in provider.base_url_variables
        ]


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
        """Find the route whose upstream is there. Of several, take that with the longest path."""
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
