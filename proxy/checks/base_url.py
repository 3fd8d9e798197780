"""A 404 on a model's path most often comes from a base URL with a part too many or too few."""

from collections.abc import Iterator

from ...integrity.dialects.dialect import Dialect
from ...integrity.dialects.registry import PROVIDERS
from ..alerts import Alert
from ..routes import HAS_VERSION
from .seen import Seen


def wrong_base_url(seen: Seen) -> Iterator[Alert]:
    exchange, path = seen.exchange, seen.exchange.path
    if exchange.status != 404 or exchange.refusal or not exchange.endpoint:
        return
    provider = path.lstrip("/").partition("/")[0]
    if "/v1/v1" in path:
        hint = "/v1 is doubled: keep it in the client's base URL or in the route's, not both"
    elif provider in PROVIDERS and seen.route == "/":
        hint = f"/{provider} was sent on: the route / takes a base URL without it"
    elif _has_versions(exchange.endpoint.dialect) and not HAS_VERSION.search(path):
        hint = "/v1 may be missing: an OpenAI base URL ends in /v1"
    else:
        return
    yield Alert("route.hint", hint, {"path": exchange.label(path)}, once_for=path)


def _has_versions(dialect: Dialect) -> bool:
    """Ollama and Bedrock have no version in their paths, and answer 404 for an unknown model."""
    usual = dialect.provider.version_path + dialect.writer.path("model", False)
    return bool(HAS_VERSION.search(usual))
