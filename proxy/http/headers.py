"""Say which headers cross a hop, and name the ones that hopdiff adds."""

from functools import lru_cache
from urllib.parse import parse_qsl

from multidict import CIMultiDict, CIMultiDictProxy

from ...integrity.redaction.credentials import is_credential_field
from ...integrity.verdicts import Verdict

Headers = CIMultiDict[str]
AnyHeaders = Headers | CIMultiDictProxy[str]

EXCHANGE = "X-Hopdiff-Exchange"
VERDICT = "X-Hopdiff-Verdict"
REFUSED = "X-Hopdiff-Refused"
TOKEN = "X-Hopdiff-Token"
CONVERSATION = "X-Hopdiff-Conversation"

EXPERIMENT = "X-Hopdiff-Experiment"
"""It is sent on, so that any hopdiff further along the path knows the call for what it is."""

# RFC 9110 lists these in section 7.6.1. Host and Expect belong to one connection too.
_HOP_BY_HOP = frozenset(
    {
        "connection",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        TOKEN.lower(),
        CONVERSATION.lower(),
    }
)
_HOLD_NO_KEY = ("idempotency-key", "websocket-key", "cache-key", "headers", "cookie")


def own_headers(exchange_id: str, request_verdict: Verdict) -> dict[str, str]:
    return {EXCHANGE: exchange_id, VERDICT: str(request_verdict)}


def connection_options(headers: AnyHeaders) -> set[str]:
    """Return what `Connection` lists, in lower case. A header named there is for one hop only."""
    listed = ",".join(headers.getall("Connection", ())).lower().split(",")
    return {option.strip(" \t") for option in listed}


def end_to_end(headers: AnyHeaders) -> Headers:
    dropped = _HOP_BY_HOP | connection_options(headers) if "Connection" in headers else _HOP_BY_HOP
    kept = CIMultiDict(headers)
    for name in dropped.intersection(map(str.lower, headers)):
        del kept[name]
    return kept


def feature_headers(headers: AnyHeaders) -> dict[str, str]:
    """Return those that change how the API behaves, by their names in lower case."""
    names = filter(_turns_on_a_feature, map(str.lower, headers))
    return {name: ",".join(headers.getall(name)) for name in names}


@lru_cache(maxsize=1024)
def _turns_on_a_feature(name: str) -> bool:
    is_a_version = name in ("anthropic-version", "api-version", "x-goog-api-version")
    return is_a_version or ("beta" in name and not _holds_a_key(name))


def encoding_of(headers: Headers) -> str:
    return ",".join(headers.getall("Content-Encoding", ()))


def request_id(headers: Headers) -> str | None:
    """Return the id that the provider's support asks for."""
    names = ("x-request-id", "request-id", "x-goog-request-id", "x-amzn-requestid")
    return next((headers[name] for name in names if name in headers), None)


def credentials_in(headers: AnyHeaders, query: str) -> list[str]:
    """Return the credentials that a request carries outside its body."""
    keys = [value.rpartition(" ")[2] for name, value in headers.items() if _holds_a_key(name)]
    if query:
        keys += [value for name, value in parse_qsl(query) if _holds_a_key(name)]
    return keys


@lru_cache(maxsize=1024)
def _holds_a_key(name: str) -> bool:
    """Every gateway has a header of its own for its key, so a key is known by the name's ending."""
    name = name.lower()
    if name.endswith(_HOLD_NO_KEY):
        return False
    return name.endswith(("key", "-auth", "-token")) or is_credential_field(name)
