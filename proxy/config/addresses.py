"""Parse addresses to listen on, and URLs to connect to."""

import ipaddress
from typing import NamedTuple

from yarl import URL

from ...integrity.errors import InputError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, setting: str) -> "Address":
        host, _, port = text.strip().removeprefix("http://").rstrip("/").rpartition(":")
        if not (port.isascii() and port.isdigit() and int(port[:6]) < 65536):
            raise InputError(f"{setting}: write {text!r} as HOST:PORT, like 127.0.0.1:8787")
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    def for_clients(self, bound_port: int) -> "Address":
        return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), bound_port)

    def is_reached_by(self, url: URL) -> bool:
        here = {self.host, self.for_clients(self.port).host}
        here |= {"localhost"} if here & {"127.0.0.1", "::1"} else set()
        return url.port == self.port and url.host in here

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_url(text: str, setting: str, login: bool = False) -> URL:
    """The message never repeats the URL, which may hold a key."""
    try:
        url = URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and url.port and " " not in url.host
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"{setting}: expected a URL that starts with http:// or https://")
    if url.query_string or url.fragment or (not login and (url.user or url.password)):
        raise InputError(f"{setting}: give the URL without a query, a fragment or a login")
    return url
