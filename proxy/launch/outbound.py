"""Leave the machine as the wrapped command would: through its proxy, trusting its authorities."""

import ipaddress
import urllib.request
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from yarl import URL

from ...integrity.errors import InputError
from ..config.addresses import is_loopback
from .trust_bundle import TRUST_VARIABLES, certificates_in

PROXY_VARIABLES = tuple(
    spelling
    for name in ("https_proxy", "http_proxy", "all_proxy", "no_proxy")
    for spelling in (name, name.upper())
)
LOOPBACK = "127.0.0.1"
_AUTHORITY_VARIABLES = (*TRUST_VARIABLES, "CURL_CA_BUNDLE", "CODEX_CA_CERTIFICATE")


class Proxies:
    """These are the proxies that an environment names, read as curl and the SDKs read them."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        def value(name: str) -> str:
            return (environment.get(name) or environment.get(name.upper(), "")).strip()

        named = {s: value(f"{s}_proxy") or value("all_proxy") for s in ("https", "http")}
        self._urls = {s: u if "://" in u else f"http://{u}" for s, u in named.items() if u}
        self._exempt = value("no_proxy").replace(",", " ").split()

    def __bool__(self) -> bool:
        return bool(self._urls)

    def exempts(self, url: URL) -> bool:
        host = url.host or ""
        names = ",".join(entry.removeprefix("*") for entry in self._exempt)
        return (
            "*" in self._exempt
            or any(_is_in_network(host, entry) for entry in self._exempt)
            or urllib.request.proxy_bypass_environment(  # type: ignore[attr-defined]
                f"{host}:{url.port}", {"no": names}
            )
        )

    def to(self, url: URL) -> URL | None:
        """Raises `InputError` for a proxy that hopdiff cannot use."""
        if url.scheme not in self._urls or is_loopback(url.host or "") or self.exempts(url):
            return None
        with suppress(ValueError):
            if (proxy := URL(self._urls[url.scheme])).scheme in ("http", "https") and proxy.host:
                return proxy
        raise InputError(
            f"the proxy for {url.host} is not an http:// or https:// URL, and hopdiff cannot use "
            f"SOCKS; set {url.scheme}_proxy to an HTTP proxy, or add the host to no_proxy"
        )

    def for_the_command(self) -> dict[str, str]:
        """A call to hopdiff must not go to the proxy, which would read it before any rule has."""
        if not self or self._exempt == ["*"]:
            return {}
        return dict.fromkeys(["no_proxy", "NO_PROXY"], ",".join([*self._exempt, LOOPBACK]))

    def for_hopdiff(self, next_hops: Iterable[URL]) -> dict[str, str]:
        """Say the same in the plain form that `outbound.proxy = "environment"` reads."""
        if not self:
            return {}
        direct = [url.host or "" for url in next_hops if self.exempts(url)]
        proxies = {f"{scheme}_proxy": url for scheme, url in self._urls.items()}
        return proxies | {"no_proxy": ",".join([*self._exempt, *direct])}


def _is_in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False


def write_authorities(
    environment: Mapping[str, str], also: Path | None, folder: Path
) -> Path | None:
    """Return the file to use as `outbound.ca_file`, given the config's own as `also`."""
    named = certificates_in(environment.get(name) for name in _AUTHORITY_VARIABLES)
    configured = certificates_in([also])
    # The server says what is wrong with a `ca_file` that it cannot use.
    if not named or (also and not configured):
        return also
    bundle = folder / "authorities.pem"
    bundle.write_bytes(b"\n".join([*named, *configured, b""]))
    return bundle
