"""All of Bedrock's APIs have these in common: the host, the model in the path, and the errors."""

from collections.abc import Mapping

from ...jsontext.node import ABSENT, Node
from ...jsontext.values import Json
from ..provider import Provider, Regions

MODEL_IN_PATH = r"/model/(.+)/(?:converse|invoke|count-tokens)[\w-]*$"
"""A model may be named by an ARN, which has slashes of its own."""

_ERROR_TYPES = {
    500: "InternalServerException",
    502: "ServiceUnavailableException",
    503: "ServiceUnavailableException",
    504: "ModelTimeoutException",
}


def _url_in(region: str) -> str:
    return f"https://bedrock-runtime.{region}.amazonaws.com"


PROVIDER = Provider(
    name="bedrock",
    url=_url_in("us-east-1"),
    hosts=r"(.+\.)?bedrock-runtime(-fips)?\.[a-z0-9.-]+\.(amazonaws\.com|api\.aws)",
    base_url_variables=("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
    key_variable="AWS_BEARER_TOKEN_BEDROCK",
    regions=Regions(("AWS_REGION", "AWS_DEFAULT_REGION"), _url_in),
)


def asks_for_stream(path: str, body: dict[str, Json]) -> bool:
    return path.rstrip("/").endswith("-stream")


def error_in(reply: Node) -> Node:
    """A reply that is an error has only a `message`. In a stream, the framer adds an `error`."""
    message = reply.field("error", "message", "Message")
    return message if message.text or "error" in message.path else ABSENT


def error_body(status: int, code: str, message: str) -> Json:
    return {"message": message}


def error_headers(status: int) -> Mapping[str, str]:
    """botocore goes by this for the class of its exception."""
    return {"x-amzn-ErrorType": _ERROR_TYPES.get(status, "ValidationException")}
