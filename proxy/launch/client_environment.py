"""Work out the variables that point SDKs and agents at a proxy."""

from collections.abc import Mapping

from ...integrity.dialects.provider import Provider
from ...integrity.dialects.registry import PROVIDERS
from ..config.addresses import parse_url
from ..config.settings import Config, OutboundSettings, RouteSettings
from ..routes import Routes


def config_from(environment: Mapping[str, str]) -> Config:
    """Traffic goes on to where it would have gone without hopdiff."""
    routes = []
    for provider in PROVIDERS.values():
        upstream = provider.url_in(environment)
        if name := _set_variable(provider, environment):
            upstream = str(parse_url(provider.as_url(environment[name]), name)).rstrip("/")
            upstream = upstream.removesuffix(provider.version_path)
        if upstream:
            routes.append(RouteSettings(prefix=f"/{provider.name}", upstream=upstream))
    return Config(routes=tuple(routes), outbound=OutboundSettings(proxy="environment"))


def variables_for(routes: Routes, origin: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """`inherited` is the environment that the routes were made from, if they were."""
    variables: dict[str, str] = {}
    for provider in PROVIDERS.values():
        route = routes.find(f"/{provider.name}")
        # The route `/` is a guess at the provider, and is not made for one that needs a region.
        if route and (route.mount or provider.url):
            url, name = route.base_url(provider, origin), _set_variable(provider, inherited)
            if name:
                # `config_from` took the version off the upstream, if the URL ended in it.
                had_version = inherited[name].strip().rstrip("/").endswith(provider.version_path)
                url = origin + route.mount + (provider.version_path if had_version else "")
            variables |= dict.fromkeys(provider.all_variables, url)
    return variables


def guessed_regions(environment: Mapping[str, str]) -> list[str]:
    """Warn of each provider in use whose region may be set where hopdiff cannot see."""
    return [
        f"{provider.name} calls go to {provider.url}; set {regions.variables[0]} for another region"
        for provider in PROVIDERS.values()
        if (regions := provider.regions) and provider.url and provider.key_variable in environment
        if not (regions.chosen_in(environment) or _set_variable(provider, environment))
    ]


def bypassing_proxies(environment: Mapping[str, str]) -> dict[str, str]:
    """A corporate proxy cannot reach this machine's loopback."""
    if not any(name.lower() in ("http_proxy", "all_proxy") for name in environment):
        return {}
    hosts = environment.get("no_proxy") or environment.get("NO_PROXY")
    if hosts == "*":
        return {}
    return dict.fromkeys(["no_proxy", "NO_PROXY"], f"{hosts},127.0.0.1" if hosts else "127.0.0.1")


def agent_settings(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the settings for agents that read no variable."""
    openai, anthropic = variables.get("OPENAI_BASE_URL"), variables.get("ANTHROPIC_BASE_URL")
    opencode = [f'provider.openai.options.baseURL = "{openai}"'] if openai else []
    if anthropic:
        opencode.append(f'provider.anthropic.options.baseURL = "{anthropic}/v1"')
    settings = {
        "codex": openai and f'openai_base_url = "{openai}"',
        "opencode": ", ".join(opencode),
    }
    return {agent: setting for agent, setting in settings.items() if setting}


def _set_variable(provider: Provider, environment: Mapping[str, str]) -> str | None:
    names = provider.all_variables
    return next((name for name in names if environment.get(name, "").strip()), None)
