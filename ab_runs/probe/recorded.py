"""Send a recorded request again, so that it costs little and leaves nothing behind.

The body is the ledger's, which has stand-ins where rules replaced something. Every call goes to one
origin, and no redirect is followed, so the key can reach no other.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple, cast

from yarl import URL

from ...integrity.dialects.endpoint import Endpoint, decode_events, read_payload
from ...integrity.dialects.registry import DIALECTS, Api
from ...integrity.dialects.streams import Assembly
from ...integrity.dialects.transcript import Setting, ToolKind, Transcript
from ...integrity.errors import InputError, Unreadable
from ...integrity.jsontext.node import ABSENT, Node, Path
from ...integrity.jsontext.values import Json, as_object, decode_text, parse, parse_or_none
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.dry_run import scrub
from ...proxy.config.settings import parse_url
from ...proxy.ledger.reader import open_ledger
from ...proxy.ledger.records import Record
from ...proxy.routes import below
from ...proxy.server.upstream import Upstream
from ..client import CallFailed, Target, encode, fetch, secrets_of

Body = dict[str, Json]
Edits = Mapping[Path, Json]
"""Each place gets its value, or is removed if that is None."""

_KEPT_UPSTREAM = ("thread", "container")
_LEAST_OF_ANY_API = max(dialect.writer.least_token_cap for dialect in DIALECTS.values())
_LEAST_THINKING = 1_024


class Recorded(NamedTuple):
    record: Record
    endpoint: Endpoint
    body: Body
    target: Target

    path: str
    """Below the target's base URL."""

    left_out: Sequence[str]
    """What would have had the server run a tool, or add to a stored conversation."""

    @property
    def api(self) -> str:
        return self.endpoint.dialect.name

    @property
    def keys(self) -> list[str]:
        return secrets_of(None, self.target.headers)

    def read(self, body: Body) -> Transcript:
        return self.endpoint.transcript(body, "request")


def load_recorded(
    exchange: str, store: str | None, rules: Sequence[Rule], given: Target
) -> Recorded:
    """`given` has whatever the user said of the base URL, the key and the headers."""
    with open_ledger(store) as reader:
        record = reader.with_its_request(reader.find(exchange))
        if not ((endpoint := record.endpoint_at("client")) and endpoint.is_main):
            raise InputError("that exchange did not ask a model for a reply")
        if record.notes.refused:
            raise InputError("hopdiff refused that request, so it is not sent now either")
        text = decode_text(reader.body_at(record, "hopdiff", "request"))
    dialect = endpoint.dialect
    if not (own_base := dialect.way_to_call("http://host", record.path)[1]):
        raise InputError("hopdiff cannot call that form of the API")
    if not (base_url := given.base_url or record.way_to_call[1]):
        raise InputError("the ledger does not say where that request went; give --base-url")
    parse_url(base_url, "base URL")  # It is about to be shown, and may hold a login.
    provider = dialect.provider
    variable = given.api_key_env or provider.key_variable
    key = replace(given, api_key_env=variable).key
    headers = {provider.key_header: provider.key_scheme + key} if key else {}
    headers = {**record.notes.feature_headers, **headers, **given.headers}
    target = Target(base_url, record.model_asked or "", cast(Api, dialect.name), None, headers)
    body = as_object(parse(scrub(text, rules, api=target.api) if rules else text))
    body, left_out = _harmless(body, endpoint)
    path = record.path.removeprefix(own_base.removeprefix("http://host"))
    return Recorded(record, endpoint, body, target, path, left_out)


def _harmless(body: Body, endpoint: Endpoint) -> tuple[Body, list[str]]:
    def is_added_to(request: Body) -> bool:
        return endpoint.transcript(request, "request").may_be_added_to

    dialect, request = endpoint.dialect, endpoint.transcript(body, "request")
    alone = dialect.writer.standing_alone(body, [])
    alone = {key: value for key, value in alone.items() if key not in _KEPT_UPSTREAM}
    keys = (key for key in alone if key not in ("model", "agent"))
    adding = [key for key in keys if is_added_to({"model": "", key: body[key]})]
    hosted = [tool for tool in request.tools if tool.kind is ToolKind.BUILT_IN]
    places = [tool.node.path for tool in hosted] + [(key,) for key in adding]
    places += places_of(request, Setting.CHOICES) + (tool_settings(request) if hosted else [])
    safe = edited(alone, dict.fromkeys(places))
    if is_added_to(safe):
        raise InputError("that model or agent runs tools of its own, so it is not called again")
    if "store" in safe or dialect.writer.stores_by_default:
        safe = safe | {"store": False}
    return safe, [*(tool.name for tool in hosted), *adding, *sorted(body.keys() - alone.keys())]


def places_of(request: Transcript, *settings: Setting) -> list[Path]:
    return [path for one in settings if (path := request.settings.get(one, ABSENT).path)]


def tool_settings(request: Transcript) -> list[Path]:
    """An API refuses these once the tools that they speak of are gone."""
    return places_of(request, Setting.TOOL_CHOICE, Setting.PARALLEL_TOOL_CALLS)


def edited(body: Body, edits: Edits) -> Body:
    """APIs refuse an empty list, so whatever loses all of its members goes too."""
    above = {path[:length] for path in edits for length in range(len(path))}

    def rebuilt(node: Node) -> Json:
        if node.path in edits or node.path not in above:
            return edits.get(node.path, node.value)
        pairs = ((child, rebuilt(child)) for child in node.children())
        kept = {old.path[-1]: new for old, new in pairs if new is not None or not old.exists}
        return (list(kept.values()) if isinstance(node.value, list) else kept) or None

    return as_object(rebuilt(Node(body)))


class ResentReply(NamedTuple):
    sent: Body
    status: int
    content: bytes
    assembly: Assembly
    transcript: Transcript

    @property
    def has_failed(self) -> bool:
        return self.status != 200 or bool(self.transcript.error.value)

    @property
    def tokens(self) -> int | None:
        return None if self.has_failed else self.transcript.usage.prompt_tokens

    def last_at(self, *path: str) -> Node:
        """Find a field of the reply, or of the last event that has it."""
        payloads = decode_events(self.assembly.events).payloads or [self.assembly.value]
        found = (Node(payload).at(*path) for payload in reversed(payloads))
        return next((node for node in found if node.exists), ABSENT)


@dataclass
class Resender:
    recorded: Recorded
    upstream: Upstream
    calls: int = 0

    def __post_init__(self) -> None:
        self._base = parse_url(self.recorded.target.base_url, "base URL")
        self.least_output = self.recorded.target.dialect.writer.least_token_cap
        self._refusal = ""

    @property
    def is_at_its_maker(self) -> bool:
        """The company that defined the API is none of the servers that report their own view."""
        hosts = self.recorded.endpoint.dialect.provider.hosts
        return bool(hosts and re.fullmatch(hosts, self._base.host or ""))

    async def ask_first(self) -> ResentReply:
        """Learn how this server takes a limit on its output. Raises `CallFailed`."""
        answer, writer = await self.ask(self.recorded.body), self.recorded.endpoint.dialect.writer
        if answer.status in (400, 422):
            # Some servers have another name for the limit, and some hold Chat to Responses' least.
            error = answer.content.decode(errors="replace")
            self._refusal = error if writer.mended(answer.sent, error) else ""
            self.least_output = _LEAST_OF_ANY_API
            answer = await self.ask(self.recorded.body)
        if answer.status in (401, 403):
            usual = self.recorded.endpoint.dialect.provider.key_variable
            raise CallFailed(f"{self.failure(answer)}; set {usual}, or give --api-key-env")
        if answer.has_failed and answer.status not in (200, self.recorded.record.status):
            raise CallFailed(f"the request is not answered now: {self.failure(answer)}")
        return answer

    async def ask(self, body: Body) -> ResentReply:
        return await self.send(self._limited(body))

    async def send(self, body: Body) -> ResentReply:
        """Send it to the recorded path, with whatever limit it has."""
        endpoint, path = self.recorded.endpoint, self.recorded.path
        dialect = endpoint.dialect
        is_streamed = dialect.asks_for_stream(path, body)
        if is_streamed and (switch := dialect.usage_switch):
            body = body | {"stream_options": as_object(body.get("stream_options")) | {switch: True}}
        query = dialect.writer.path("model", is_streamed).partition("?")[2]
        status, content = await self._call(below(self._base, path, query), body)
        assembly = Assembly()
        with suppress(Unreadable):
            assembly = read_payload(content, dialect)
        reply = endpoint.transcript(assembly.value, "response")
        return ResentReply(body, status, content, assembly, reply)

    async def beside(self, path: str, body: Body | None = None) -> Node:
        """Call one of a server's own paths, which lie above its /v1. It may have no such path."""
        root = self._base.with_path(
            self._base.raw_path.rstrip("/").removesuffix("/v1"), encoded=True
        )
        with suppress(CallFailed):
            status, content = await self._call(below(root, path, ""), body)
            return (
                Node(parse_or_none(content.decode(errors="replace"))) if status == 200 else ABSENT
            )
        return ABSENT

    def failure(self, answer: ResentReply) -> str:
        error = answer.transcript.error
        message = self.recorded.target.conceal(error.field("message").text or error.text)
        return f"status {answer.status}" + (f", {message[:300]}" if message else "")

    def _limited(self, body: Body) -> Body:
        request, dialect = self.recorded.read(body), self.recorded.endpoint.dialect
        least, writer = self.least_output, dialect.writer
        if not (places := places_of(request, Setting.MAX_TOKENS)):
            is_streamed = dialect.asks_for_stream(self.recorded.path, body)
            model = request.model or self.recorded.target.model
            body = writer.with_settings(body, model, {"max_tokens": least}, is_streamed)
            return writer.mended(body, self._refusal) or body
        edits: dict[Path, Json] = dict.fromkeys(places, least)
        # Claude refuses a limit that is not above its budget for thinking.
        thinking = Node(body).at(*request.settings.get(Setting.THINKING, ABSENT).path)
        budget = thinking.field("budget_tokens") if isinstance(thinking.value, dict) else thinking
        if budget.path[-1:] == ("budget_tokens",) and isinstance(budget.value, int | Decimal):
            edits = {budget.path: _LEAST_THINKING, places[0]: _LEAST_THINKING + 1}
        return edited(body, edits)

    async def _call(self, url: URL, body: Body | None) -> tuple[int, bytes]:
        self.calls += 1
        method, sent = ("GET", b"") if body is None else ("POST", encode(body))
        reply = await fetch(
            self.upstream, method, url, self.recorded.target.request_headers(), sent
        )
        return reply.status, reply.decoded_body
