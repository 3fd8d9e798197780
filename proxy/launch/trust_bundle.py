"""Write a file of certificate authorities for a tool that runs behind `intercept`.

`SSL_CERT_FILE` and its like replace what a tool trusts. The tool needs mitmproxy's authority for
the hosts that are inspected, and still needs its usual ones for all the hosts that are tunnelled.
"""

import hashlib
import os
import re
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import certifi

TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE")

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def write_trust_bundle(authority: Path, also: Path | None, environment: Mapping[str, str]) -> Path:
    """It holds the system's authorities, certifi's, and any that the environment names too."""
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
