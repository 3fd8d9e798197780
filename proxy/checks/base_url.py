"""A 404 may come from a base URL with a part too many or too few.

It also comes for an unknown model, on a path that is right: some hosts serve below /openai, and
some have no version. So a path that only looks odd needs a reply that shows it to be unknown.
"""

import re
from collections.abc import Iterator

from ...integrity.dialects.dialect import Dialect
from ...integrity.dialects.registry import PROVIDERS
from ..alerts import Alert
from ..exchange import Reply
from ..routes import HAS_VERSION
from .seen import Seen


def wrong_base_url(seen: Seen) -> Iterator[Alert]:
    exchange, path = seen.exchange, seen.exchange.path
    route, endpoint, reply = exchange.route, exchange.endpoint, exchange.delivered
    if exchange.status != 404 or exchange.refusal or not (route and endpoint and reply):
        return
    prefix = path.lstrip("/").partition("/")[0]
    is_clients_prefix = prefix in PROVIDERS and route.name == "/" and not route.next_path("")
    if "/v1/v1/" in path:
        hint = "/v1 is doubled: keep it in the client's base URL or in the route's, not both"
    elif not _denies_the_path(reply, path, seen.model):
        return
    elif _has_versions(endpoint.dialect) and not HAS_VERSION.search(path):
        hint = "/v1 may be missing: an OpenAI base URL ends in /v1"
    elif is_clients_prefix and endpoint.is_main:
        hint = f"/{prefix} was sent on, and the upstream knows no such path: try without it"
    else:
        return
    yield Alert("route.hint", hint, {"path": exchange.label(path)}, once_for=path)


def _denies_the_path(reply: Reply, path: str, model: str | None) -> bool:
    """An API's own error is about the request, unless it repeats the path."""
    if reply.capture.body is None:
        return False
    text = reply.capture.body.decode(errors="replace")
    names_the_model = model is not None and model in re.findall(r"[\w.:/@-]*\w", text)
    return path in text or not (reply.transcript.error.exists or names_the_model)


def _has_versions(dialect: Dialect) -> bool:
    """Ollama and Bedrock have no version in their paths."""
    usual = dialect.provider.version_path + dialect.writer.path("model", False)
    return bool(HAS_VERSION.search(usual))
