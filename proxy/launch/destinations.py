"""Work out where a command's calls would go without hopdiff, and routes that take them there.

Only a route that the user wrote changes a destination. Where the destination is in doubt, the
command is refused, because a guess would give one host's key and the user's code to another.
"""

import configparser
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from yarl import URL

from ...integrity.dialects.dialect import Provider
from ...integrity.dialects.registry import PROVIDERS
from ...integrity.errors import InputError
from ..config.settings import RouteSettings, parse_url
from ..routes import Route, Routes

# These hosts serve an API that hopdiff reads, each at an address of the customer's own.
_OWN_ADDRESSES = {"foundry": "ANTHROPIC_FOUNDRY_BASE_URL", "azure": "AZURE_OPENAI_ENDPOINT"}
_MAY_BE_A_KEY = re.compile(r"[^/]{16,}")


@dataclass(frozen=True)
class Destination:
    name: str  # It is also the prefix of its route.
    url: str  # As the client takes it, so it may end in the API's version.
    provider: Provider | None = None
    variables: Sequence[str] = ()
    source: str = ""  # The setting that holds the URL; empty for a provider's own host.

    in_use: bool = False
    """Something shows that the command will call it. The others are routed in case it does."""

    doubt: str = ""  # Why `url` may be wrong, and how to settle that.


@dataclass(frozen=True)
class Leg:
    """The way from the client to one destination."""

    destination: Destination
    route: Route
    path: str  # The client's base URL is the proxy's origin and this.
    added: RouteSettings | None = None  # The route, if the config has none for the destination.

    def __str__(self) -> str:
        name, source = self.destination.name, self.destination.source
        through = f" through {shown(self.route.next_hop)}" if self.route.far_address else ""
        if self.added:
            why = f" (from {source})" if source else ""
        else:
            why = f" (route {self.route.name}{f', in place of {source}' if source else ''})"
        return (
            f"{name if self.route.mount else 'calls'} → {shown(self.route.upstream)}{through}{why}"
        )


def destinations_in(environment: Mapping[str, str]) -> list[Destination]:
    """Return those of every SDK, as these variables set them."""
    complete = _with_aws_defaults(environment)
    found = [
        replace(each, source="AWS's endpoint setting")
        if each.source and each.source not in environment
        else each
        for provider in PROVIDERS.values()
        for each in _of(provider, complete)
    ]
    return found + [
        Destination(name, url, variables=[variable], source=variable, in_use=True)
        for name, variable in _OWN_ADDRESSES.items()
        if (url := environment.get(variable, "").strip())
    ]


def _of(provider: Provider, environment: Mapping[str, str]) -> Iterator[Destination]:
    """A provider has more than one destination if its variables disagree."""
    values = {name: environment.get(name, "").strip() for name in provider.all_variables}
    given = {name: provider.as_url(value).rstrip("/") for name, value in values.items() if value}
    usual = (host := provider.url_in(environment)) and host + provider.version_path
    first = next(iter(given), "")
    variables_by_url: dict[str, list[str]] = {}
    for name in provider.all_variables:
        # Each official client reads one variable. Third parties' clients read theirs as well.
        stands_alone = not first or {name, first} <= {*provider.base_url_variables}
        if url := given.get(name) or (usual if stands_alone else given[first]):
            variables_by_url.setdefault(url, []).append(name)
    for index, (url, names) in enumerate(variables_by_url.items()):
        prefix = f"{provider.name}/{names[0].lower()}" if index else provider.name
        source = next((name for name in names if name in given), "")
        in_use = bool(source or environment.get(provider.key_variable))
        yield Destination(prefix, url, provider, names, source, in_use)


def _with_aws_defaults(environment: Mapping[str, str]) -> Mapping[str, str]:
    """AWS's SDKs fall back on an endpoint for all services, and on the profile in their config."""
    file = Path(environment.get("AWS_CONFIG_FILE") or "~/.aws/config").expanduser()
    name = environment.get("AWS_PROFILE") or "default"
    config = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeDecodeError):  # Those SDKs refuse such a file.
        config.read(file, "utf-8-sig")
    section = f"profile {name}" if config.has_section(f"profile {name}") else name
    fallbacks = {
        "AWS_DEFAULT_REGION": config.get(section, "region", fallback=""),
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": environment.get("AWS_ENDPOINT_URL")
        or config.get(section, "endpoint_url", fallback=""),
    }
    return {**fallbacks, **environment}


def leg_to(destination: Destination, configured: Routes) -> Leg:
    """Raises `InputError` if the destination is in doubt, or its URL cannot be used."""
    provider, route = destination.provider, configured.find(f"/{destination.name}")
    # The route `/` is a guess at the provider, and is not made for one that has no usual host.
    if route and (route.mount or (provider and provider.url)):
        _refuse_to_bypass(destination, route)
        return Leg(destination, route, route.base_url(provider, "") if provider else route.mount)
    if destination.doubt:
        raise InputError(destination.doubt)
    url = str(parse_url(destination.url, destination.source)).rstrip("/")
    upstream, version = provider.split_version(url) if provider else (url, "")
    added = RouteSettings(prefix=f"/{destination.name}", upstream=upstream)
    return Leg(destination, Route(added), added.mount + version, added)


def _refuse_to_bypass(destination: Destination, route: Route) -> None:
    """A config copied from the example has routes to the providers, which nobody chose."""
    hosts, source = destination.provider and destination.provider.hosts, destination.source
    is_public = hosts and re.fullmatch(hosts, route.next_hop.host or "")
    if not (route.mount and is_public and source and destination.in_use):
        return
    if (own := parse_url(destination.url, source)).host != route.next_hop.host:
        raise InputError(
            f"{source} sends calls to {shown(own)}, but the config's route {route.name} would send "
            f"them and their key to {route.next_hop.host}; delete that route, or that setting"
        )


def shown(url: URL) -> str:
    """Leave out a login, and any part of the path that is long enough to be a key."""
    return str(url.origin()) + _MAY_BE_A_KEY.sub("…", url.raw_path.rstrip("/"))
