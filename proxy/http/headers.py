"""Say which headers cross a hop, and name the ones that hopdiff adds."""

from urllib.parse import parse_qsl

from multidict import CIMultiDict, CIMultiDictProxy

from ...integrity.dialects.registry import PROVIDERS
from ...integrity.verdicts import Verdict

Headers = CIMultiDict[str]
AnyHeaders = Headers | CIMultiDictProxy[str]

EXCHANGE = "X-Hopdiff-Exchange"
VERDICT = "X-Hopdiff-Verdict"
REFUSED = "X-Hopdiff-Refused"
TOKEN = "X-Hopdiff-Token"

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
    }
)
# Azure serves OpenAI's APIs, and takes its key in `api-key`.
_KEY_HEADERS = ("api-key", *dict.fromkeys(p.key_header for p in PROVIDERS.values()))


def own_headers(exchange_id: str, request_verdict: Verdict) -> dict[str, str]:
    return {EXCHANGE: exchange_id, VERDICT: str(request_verdict)}


def connection_options(headers: AnyHeaders) -> set[str]:
    """Return what `Connection` lists, in lower case. A header named there is for one hop only."""
    listed = ",".join(headers.getall("Connection", ())).lower().split(",")
    return {option.strip(" \t") for option in listed}


def end_to_end(headers: AnyHeaders) -> Headers:
    dropped = _HOP_BY_HOP | connection_options(headers) if "Connection" in headers else _HOP_BY_HOP
    return CIMultiDict([pair for pair in headers.items() if pair[0].lower() not in dropped])


def encoding_of(headers: Headers) -> str:
    return ",".join(headers.getall("Content-Encoding", ()))


def request_id(headers: Headers) -> str | None:
    """Return the id that the provider's support asks for."""
    names = ("x-request-id", "request-id", "x-goog-request-id", "x-amzn-requestid")
    return next((headers[name] for name in names if name in headers), None)


def keys_in(headers: AnyHeaders, query: str) -> list[str]:
    """A short key, such as "dummy", is left out, because it would be found in ordinary text."""
    keys = [headers[name].rpartition(" ")[2] for name in _KEY_HEADERS if name in headers]
    if "key=" in query:
        keys += [value for name, value in parse_qsl(query) if name.endswith("key")]
    return [key for key in keys if len(key) >= 12 or (len(key) >= 8 and not key.isalpha())]
