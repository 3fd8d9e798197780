"""How a tool leaves the machine: through which proxy, and trusting which authorities."""

import hashlib
import os
import re
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import certifi

from ..config.proxies import Proxies

PROXY_VARIABLES = tuple(
    spelling
    for name in ("https_proxy", "http_proxy", "all_proxy", "no_proxy")
    for spelling in (name, name.upper())
)
LOOPBACK = "127.0.0.1"
TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE")
_AUTHORITY_VARIABLES = (*TRUST_VARIABLES, "CURL_CA_BUNDLE", "CODEX_CA_CERTIFICATE")


_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def exempting_hopdiff(environment: Mapping[str, str]) -> dict[str, str]:
    """A call to hopdiff must not go to the proxy, which would read it before any rule has."""
    if not (proxies := Proxies(environment)) or proxies.exempt == ["*"]:
        return {}
    return dict.fromkeys(["no_proxy", "NO_PROXY"], ",".join([*proxies.exempt, LOOPBACK]))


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


def write_trust_bundle(
    authority: Path, also: Path | None, environment: Mapping[str, str], for_upstreams: bool = False
) -> Path:
    """Write the authorities for a tool that runs behind `intercept`, or for its upstreams.

    `SSL_CERT_FILE` and its like replace what a tool trusts. It needs mitmproxy's authority for the
    hosts that are inspected, and still needs its usual ones for those that are tunnelled.
    """
    named = [None if for_upstreams else authority, *map(environment.get, TRUST_VARIABLES)]
    files = [also, *named, ssl.get_default_verify_paths().cafile, certifi.where()]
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
