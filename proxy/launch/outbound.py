"""How a tool leaves the machine: through which proxy, and trusting which authorities."""

import hashlib
import ipaddress
import os
import re
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import certifi
from yarl import URL

from ...integrity.errors import InputError
from ..config.settings import is_loopback

PROXY_VARIABLES = tuple(
    spelling
    for name in ("https_proxy", "http_proxy", "all_proxy", "no_proxy")
    for spelling in (name, name.upper())
)
LOOPBACK = "127.0.0.1"
TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE")
_AUTHORITY_VARIABLES = (*TRUST_VARIABLES, "CURL_CA_BUNDLE", "CODEX_CA_CERTIFICATE")


_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


class Proxies:
    """The proxies that an environment names, read as curl and the SDKs read them."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        def value(name: str) -> str:
            return (environment.get(name) or environment.get(name.upper(), "")).strip()

        named = {s: value(f"{s}_proxy") or value("all_proxy") for s in ("https", "http")}
        self._urls = {s: u if "://" in u else f"http://{u}" for s, u in named.items() if u}
        self._exempt = value("no_proxy").replace(",", " ").split()

    def __bool__(self) -> bool:
        return bool(self._urls)

    def exempts(self, url: URL) -> bool:
        """An entry is a network, or a name that covers its subdomains and may have a port."""
        host = url.host or ""
        endings = tuple(f".{entry.lstrip('*.').lower()}" for entry in self._exempt)
        is_named = f".{host}".endswith(endings) or f".{host}:{url.port}".endswith(endings)
        return is_named or any(each == "*" or _is_in_network(host, each) for each in self._exempt)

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


def write_trust_bundle(authority: Path, also: Path | None, environment: Mapping[str, str]) -> Path:
    """Write the authorities for a tool that runs behind `intercept`.

    `SSL_CERT_FILE` and its like replace what a tool trusts. It needs mitmproxy's authority for the
    hosts that are inspected, and still needs its usual ones for those that are tunnelled.
    """
    named = [environment.get(name) for name in TRUST_VARIABLES]
    files = [authority, also, *named, ssl.get_default_verify_paths().cafile, certifi.where()]
    # On Windows the system's authorities are in no file.
    system = ssl.create_default_context().get_ca_certs(binary_form=True)
    certificates = [ssl.DER_cert_to_PEM_cert(der).strip().encode() for der in system]
    certificates += certificates_in(files)
    content = b"\n".join(sorted(set(certificates))) + b"\n"
    # Another `intercept` may have other authorities, and its tool may be reading its file.
    bundle = authority.with_name(f"hopdiff-ca-{hashlib.sha256(content).hexdigest()[:12]}.pem")
    draft = bundle.with_suffix(f".{os.getpid()}")
    draft.write_bytes(content)
    return draft.replace(bundle)


def certificates_in(files: Iterable[Path | str | None]) -> list[bytes]:
    """Only certificates are copied, because such a file may hold a private key too."""
    certificates = []
    for file in filter(None, files):
        with suppress(OSError):
            certificates += _CERTIFICATE.findall(Path(file).read_bytes())
    return certificates
