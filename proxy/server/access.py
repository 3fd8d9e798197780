"""Decide who may use a listener. A web page may not, and off loopback a token is needed."""

import hmac
import ipaddress
import os

from aiohttp import web

from ...integrity.errors import InputError
from ..config.addresses import Address, is_loopback
from ..config.settings import ServerSettings
from ..http.headers import TOKEN
from ..http.refusals import Refusal


class Access:
    def __init__(self, settings: ServerSettings, address: Address, is_far: bool = False) -> None:
        self._is_local = is_loopback(address.host)
        # A gateway on this machine need not be told the token.
        variable = "" if is_far and self._is_local else settings.token_env
        self._token = os.environ.get(variable, "").strip().encode()
        self._origins = settings.allowed_origins
        self._hosts = {host.lower() for host in settings.allowed_hosts}
        if not (self._is_local or self._token or settings.open_to_all):
            raise InputError(
                f"{address} is not loopback, so it needs a token: put one in the variable"
                f" {settings.token_env}, or set server.open_to_all = true"
            )

    def check(self, request: web.BaseRequest) -> None:
        """Raises `Refusal`."""
        headers = request.headers
        origin = headers.get("Origin")
        from_a_page = origin is not None or headers.get("Sec-Fetch-Site", "none") != "none"
        if from_a_page and origin not in self._origins:
            raise Refusal(
                "browser", "a web page may not use this proxy (server.allowed_origins)", 403
            )
        if request.raw_path == "/_hopdiff/health":
            return
        if self._token:
            given = headers.get(TOKEN)
            # Prometheus sends the token as a bearer key.
            if given is None and request.raw_path == "/_hopdiff/metrics":
                given = headers.get("Authorization", "").removeprefix("Bearer ")
            if not hmac.compare_digest((given or "").encode(errors="replace"), self._token):
                raise Refusal("token", f"this proxy needs its token in the header {TOKEN}", 401)
        elif self._is_local and (host := headers.get("Host", "")) not in self._hosts:
            self._check_host(host)

    def _check_host(self, host: str) -> None:
        """A page whose own name now points at this machine sends no Origin with a GET."""
        name = (
            host.partition("]")[0][1:] if host.startswith("[") else host.partition(":")[0]
        ).lower()
        if name not in self._hosts and is_public_name(name):
            raise Refusal("host", "that Host is not this machine's (server.allowed_hosts)", 403)
        if len(self._hosts) < 100:
            self._hosts.add(host)


def is_public_name(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "." in host and not host.endswith((".localhost", ".internal"))
    return False
