"""The variables that point SDKs and agents at a proxy."""

from collections.abc import Mapping

from ..config.addresses import parse_url
from ..config.settings import DEFAULT_ROUTES, Config, OutboundSettings, RouteSettings
from ..routes import VARIABLES, Routes

_NAMES = {provider: [variable] for provider, variable in VARIABLES.items()}
_NAMES["openai"].append("OPENAI_API_BASE")  # aider's


def config_from(environment: Mapping[str, str]) -> Config:
    """Traffic goes on to where it would have gone without hopdiff."""
    routes = []
    for default in DEFAULT_ROUTES:
        name = _set_variable(default.mount[1:], environment)
        if name:
            url = str(parse_url(environment[name], name)).rstrip("/")
            upstream = url.removesuffix("/v1") if default.mount == "/openai" else url
        routes.append(RouteSettings(prefix=default.prefix, upstream=upstream) if name else default)
    return Config(routes=tuple(routes), outbound=OutboundSettings(proxy="environment"))


def variables_for(routes: Routes, origin: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """`inherited` is what the routes were made from, if they were."""
    variables: dict[str, str] = {}
    for provider, names in _NAMES.items():
        if route := routes.find(f"/{provider}"):
            url = route.base_url(provider, origin)
            name = _set_variable(provider, inherited)
            if name and not inherited[name].strip().rstrip("/").endswith("/v1"):
                url = url.removesuffix("/v1")
            variables |= dict.fromkeys(names, url)
    return variables


def bypassing_proxies(environment: Mapping[str, str]) -> dict[str, str]:
    """A corporate proxy cannot reach this machine's loopback."""
    if not any(name.lower() in ("http_proxy", "all_proxy") for name in environment):
        return {}
    hosts = environment.get("no_proxy") or environment.get("NO_PROXY")
    if hosts == "*":
        return {}
    return dict.fromkeys(["no_proxy", "NO_PROXY"], f"{hosts},127.0.0.1" if hosts else "127.0.0.1")


def agent_settings(variables: Mapping[str, str]) -> dict[str, str]:
    """For agents that read no variable."""
    openai, anthropic = (variables.get(VARIABLES[name]) for name in ("openai", "anthropic"))
    opencode = [f'provider.openai.options.baseURL = "{openai}"'] * bool(openai)
    opencode += [f'provider.anthropic.options.baseURL = "{anthropic}/v1"'] * bool(anthropic)
    settings = {
        "codex": openai and f'openai_base_url = "{openai}"',
        "opencode": ", ".join(opencode),
    }
    return {agent: setting for agent, setting in settings.items() if setting}


def _set_variable(provider: str, environment: Mapping[str, str]) -> str | None:
    return next((name for name in _NAMES[provider] if environment.get(name, "").strip()), None)
