"""Which outbound proxy a connection goes through, read from the environment as the SDKs read it."""

import urllib.request
from collections.abc import Callable, Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from yarl import URL

from ...integrity.errors import InputError
from .settings import OutboundSettings, is_loopback

ProxyChoice = Callable[[URL], URL | None]


class Proxies:
    """The proxies that an environment names. It is true if any client might use one."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        def values(name: str) -> list[str]:
            spellings = f"{name}_proxy", f"{name.upper()}_PROXY"
            return [environment[each].strip() for each in spellings if each in environment] or [""]

        named = {scheme: values(scheme)[0] or values("all")[0] for scheme in ("https", "http")}
        self._urls = {s: u if "://" in u else f"http://{u}" for s, u in named.items() if u}
        # For Python's SDKs an empty `https_proxy` hides `HTTPS_PROXY`, but for Node's it does not.
        self._is_named = any(any(values(name)) for name in ("https", "http", "all"))
        self.exempt = values("no")[0].replace(",", " ").split()

    def __bool__(self) -> bool:
        return self._is_named

    def exempts(self, url: URL) -> bool:
        return any(entry == "*" or _covers(entry, url) for entry in self.exempt)

    def to(self, url: URL) -> URL | None:
        """Raises `InputError` for a proxy that hopdiff cannot use."""
        if url.scheme not in self._urls or is_loopback(url.host or "") or self.exempts(url):
            return None
        with suppress(ValueError):
            if (proxy := URL(self._urls[url.scheme])).scheme in ("http", "https") and proxy.host:
                return proxy
        raise InputError(
            f"the proxy for {url.host} is not an http:// or https:// URL, and hopdiff cannot use "
            f"SOCKS; set {url.scheme}_proxy to an HTTP proxy, or add {url.host} to no_proxy"
        )


def _covers(entry: str, url: URL) -> bool:
    """An entry is a network, or `[scheme://]host[:port]`. One that is neither covers nothing.

    A bare name covers its subdomains too, and one that starts with a dot covers only those.
    """
    host, (scheme, _, place) = url.host or "", entry.rpartition("://")
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    with suppress(ValueError):
        parts = urlsplit(f"//{place}")
        if parts.hostname and parts.port in (None, url.port) and scheme in ("", "all", url.scheme):
            if parts.hostname.startswith((".", "*.")):
                return host.endswith(parts.hostname.removeprefix("*"))
            return host == parts.hostname or (not scheme and host.endswith(f".{parts.hostname}"))
    return False


def proxy_choice(outbound: OutboundSettings) -> ProxyChoice:
    """The function raises `InputError` for a proxy that hopdiff cannot use."""
    if outbound.proxy == "environment":
        # On macOS and Windows this falls back on the system's settings, as the SDKs do.
        return Proxies({f"{name}_proxy": v for name, v in urllib.request.getproxies().items()}).to
    fixed = URL(outbound.proxy.strip()) if outbound.proxy else None
    return lambda url: fixed
