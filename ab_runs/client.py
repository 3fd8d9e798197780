"""Call a model in any API, with back-off and a cap on calls, and read what comes back.

What differs between APIs comes from their dialects. No key is ever shown or saved.
"""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from multidict import CIMultiDict
from yarl import URL

from ..integrity import content_encoding
from ..integrity.dialects.dialect import Dialect
from ..integrity.dialects.endpoint import read_payload
from ..integrity.dialects.registry import DEFAULT_API, DIALECTS, PROVIDERS, Api
from ..integrity.dialects.transcript import StopReason, Text, ToolCall, Transcript
from ..integrity.dialects.writing import Prompt
from ..integrity.errors import InputError, Unreadable
from ..integrity.jsontext.node import ABSENT, Node
from ..integrity.jsontext.values import Json, as_object, spell, well_formed
from ..integrity.redaction import without_secrets
from ..integrity.token_counts import TEMPLATE_TOKENS
from ..proxy.config.settings import Limits, OutboundSettings, RouteSettings, parse_url
from ..proxy.exchange import Ending
from ..proxy.http.headers import EXPERIMENT, REFUSED, Headers, encoding_of
from ..proxy.http.refusals import Refusal
from ..proxy.reporting.log import Log
from ..proxy.routes import below
from ..proxy.server.proxy import Server
from ..proxy.server.upstream import Upstream, UpstreamReply
from .shield import Shield

OUTBOUND = OutboundSettings(proxy="environment")
SILENT = Log(lambda event: None)

_LONGEST_WAIT = 120
_SHORTEST_SECRET = 8
_ALSO_FINISHED = ("eos", "eos_token", "end", "end_turn", "stop_sequence", "complete")
"""Compatible servers use these words for an ordinary ending."""


class CallFailed(InputError):
    """A call gave no answer. The message is safe to show, because it holds no API key."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.is_a_refusal = status in (400, 413, 422)
        """The server declined this very request, so another may get through."""


class OutOfCalls(Exception):
    pass


@dataclass
class Budget:
    """The allowance of calls that the clients of one run share. A retry counts as a call."""

    calls_left: float = float("inf")
    retries: int = 2

    tokens_left: float = float("inf")
    """Of input. A token is taken to be four bytes of a request."""


@dataclass(frozen=True)
class Target:
    base_url: str
    model: str
    api: Api = DEFAULT_API
    api_key_env: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    sampling: Mapping[str, Json] = field(default_factory=dict)
    stream: bool = False

    schema: bool = False
    """Whether to ask for an answer that fits a JSON schema. Small models need that."""

    other_secrets: Sequence[str] = field(default=(), repr=False)
    """`conceal` hides these too, so that every arm of a run hides the same values."""

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.api]

    @property
    def key(self) -> str:
        return _key_in(self.api_key_env)

    def for_an_experiment(self) -> "Target":
        return replace(self, headers={**self.headers, EXPERIMENT: "1"})

    def request_headers(self) -> Headers:
        headers = CIMultiDict({"Content-Type": "application/json", "User-Agent": "hopdiff"})
        provider = self.dialect.provider
        headers.update(provider.required_headers)
        if key := self.key:
            headers[provider.key_header] = provider.key_scheme + key
        headers.update(self.headers)
        if any(re.search(r"[\0-\x1f]", name + value) for name, value in headers.items()):
            raise InputError("a key or a header holds a line break or a control character")
        return headers

    def conceal(self, text: str) -> str:
        own = secrets_of(self.api_key_env, self.headers)
        return well_formed(without_secrets(text, list(dict.fromkeys([*self.other_secrets, *own]))))


class RawReply(NamedTuple):
    status: int
    headers: Headers
    decoded_body: bytes
    connection_broke: bool
    ms: float

    @property
    def is_worth_retrying(self) -> bool:
        is_temporary = self.status in (408, 409, 429) or self.status >= 500
        return is_temporary and self.headers.get("x-should-retry") != "false"

    def seconds_to_wait(self, dialect: Dialect) -> float:
        with suppress(KeyError, ValueError):
            return float(self.headers["retry-after-ms"]) / 1000
        with suppress(KeyError, ValueError):
            return float(self.headers["Retry-After"])
        with suppress(KeyError, ValueError):
            return parsedate_to_datetime(self.headers["Retry-After"]).timestamp() - time.time()
        error = ABSENT
        with suppress(Unreadable):
            error = dialect.read_reply(Node(read_payload(self.decoded_body, dialect).value)).error
        return dialect.writer.retry_delay(error)


class ModelAnswer(NamedTuple):
    transcript: Transcript

    truncated: bool
    """A token cap, a filter or a failure ended the reply early."""

    headers: Headers
    ms: float

    @property
    def text(self) -> str:
        return self.transcript.text

    @property
    def model(self) -> str | None:
        return self.transcript.model or None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for _, part in self.transcript.parts() if isinstance(part, ToolCall)]

    @property
    def is_a_refusal(self) -> bool:
        parts = (part for _, part in self.transcript.parts())
        says_so = any(isinstance(part, Text) and part.is_refusal for part in parts)
        return says_so or StopReason.FILTERED in self.transcript.stop_reasons.values()


@dataclass
class Client:
    target: Target
    upstream: Upstream
    budget: Budget
    on_answer: Callable[[ModelAnswer], None] | None = None

    def __post_init__(self) -> None:
        self._base = parse_url(self.target.base_url, "base URL")
        self._headers = self.target.request_headers()

    def using(self, model: str) -> "Client":
        return replace(self, target=replace(self.target, model=model))

    async def ask(self, talk: Prompt) -> ModelAnswer:
        target = self.target
        talk = replace(talk, schema=talk.schema if target.schema else None)
        return await self.send(target.dialect.writer.request(talk))

    async def send(self, request: Json, headers: Mapping[str, str] | None = None) -> ModelAnswer:
        """Send a request, with the target's model and sampling in place of the request's own.

        Raises `CallFailed` or `OutOfCalls`.
        """
        target, writer = self.target, self.target.dialect.writer
        body = writer.with_settings(request, target.model, target.sampling, target.stream)
        reply = await self._post_patiently(body, headers)
        error = reply.decoded_body.decode(errors="replace") if reply.status in (400, 422) else ""
        if error and (mended := writer.mended(body, error)):
            reply = await self._post_patiently(mended, headers)
        return self._read(reply)

    async def post(
        self, body: Json, stream: bool, headers: Mapping[str, str] | None = None
    ) -> RawReply:
        """Make one call with no retry, and return the reply whatever its status is."""
        encoded = encode(body)
        tokens = len(encoded) / 4 + TEMPLATE_TOKENS
        if self.budget.calls_left < 1 or self.budget.tokens_left < tokens:
            raise OutOfCalls
        self.budget.calls_left -= 1
        self.budget.tokens_left -= tokens
        path, _, query = self.target.dialect.writer.path(self.target.model, stream).partition("?")
        url, sent = below(self._base, path, query), CIMultiDict(headers or {})
        sent.update(self._headers)
        return await fetch(self.upstream, "POST", url, sent, encoded)

    async def _post_patiently(self, body: Json, headers: Mapping[str, str] | None) -> RawReply:
        for attempt in range(self.budget.retries):
            wait = 0.25 * 2**attempt
            with suppress(CallFailed):
                reply = await self.post(body, self.target.stream, headers)
                if not reply.is_worth_retrying:
                    return reply
                if (wait := max(wait, reply.seconds_to_wait(self.target.dialect))) > _LONGEST_WAIT:
                    return reply
            await asyncio.sleep(wait)
        return await self.post(body, self.target.stream, headers)

    def _read(self, reply: RawReply) -> ModelAnswer:
        try:
            answer = _read_answer(reply, self.target.dialect)
        except Unreadable as error:
            raise CallFailed(f"status {reply.status}, and the reply is {error}") from None
        failure = answer.transcript.error.value
        if reply.status != 200 or failure:
            message = self.target.conceal(str(as_object(failure).get("message", failure or "")))
            if reply.headers.get(REFUSED) == "rule":
                # The rest of it tells an agent's user how to go on with a conversation.
                raise CallFailed(f"not sent: {message.removeprefix('hopdiff: ').split('. ')[0]}")
            parts = f"status {reply.status}", message[:300], self._hint(reply.status)
            raise CallFailed("; ".join(filter(None, parts)), reply.status)
        if self.on_answer:
            self.on_answer(answer)
        return answer

    def _hint(self, status: int) -> str | None:
        variable = key_variable_in_words(self.target.api_key_env)
        no_key = f"no key was sent: set {variable}, or name another (--api-key-env, api_key_env)"
        return {
            401: f"the API refused the key in {variable}" if self.target.key else no_key,
            404: "an OpenAI base URL ends in /v1, and the others do not",
        }.get(status)


async def fetch(
    upstream: Upstream, method: str, url: URL, headers: Headers, body: bytes
) -> RawReply:
    """Return the reply whatever its status is, and as far as it came. Raises `CallFailed`."""
    chunks, began = list[bytes](), time.perf_counter()
    try:
        async with await upstream.send(method, url, headers, body) as response:
            reply = UpstreamReply(response)
            while chunk := await reply.next_chunk():
                chunks.append(chunk)
        ms, received = (time.perf_counter() - began) * 1000, CIMultiDict(response.headers)
        content = content_encoding.decode(
            b"".join(chunks), encoding_of(received), Limits().body_bytes
        )
    except Refusal as failure:
        raise CallFailed(failure.message) from None
    except InputError as error:
        raise CallFailed(f"the reply cannot be decoded: {error}") from None
    broke = reply.ending is not Ending.COMPLETE
    return RawReply(response.status, received, content, broke, round(ms, 1))


def encode(body: Json) -> bytes:
    """Encode as UTF-8. A lone surrogate has no encoding, so it becomes a JSON escape."""
    return spell(body).encode(errors="backslashreplace")


@asynccontextmanager
async def open_client(target: Target, budget: Budget | None = None) -> AsyncIterator[Client]:
    upstream = Upstream(OUTBOUND, Limits())
    try:
        yield Client(target, upstream, budget or Budget())
    finally:
        await upstream.close()


@asynccontextmanager
async def open_shielded_client(target: Target, shield: Shield) -> AsyncIterator[Client]:
    """If there are rules, its calls go through a proxy of its own that applies them."""
    async with AsyncExitStack() as opened:
        if shield.rules:
            parse_url(target.base_url, "base URL")
            upstream, version = target.dialect.provider.split_version(target.base_url)
            settings = shield.settings_for(RouteSettings(upstream=upstream), OUTBOUND)
            server = Server(settings, SILENT, shield.note, may_trace=False)
            await opened.enter_async_context(server)
            target = replace(target, base_url=server.url + version)
        yield await opened.enter_async_context(open_client(target))


async def a_few_at_a_time(most: int, calls: Iterable[Coroutine[None, None, None]]) -> None:
    waiting = iter(calls)

    async def work() -> None:
        for call in waiting:
            await call

    await asyncio.gather(*(work() for _ in range(most)))


def _read_answer(reply: RawReply, dialect: Dialect) -> ModelAnswer:
    """Raises `Unreadable`."""
    assembly = read_payload(reply.decoded_body, dialect)
    transcript = dialect.read_reply(body := Node(assembly.value))
    was_aborted = any(
        reason is StopReason.OTHER and body.at(*path).text.lower() not in _ALSO_FINISHED
        for path, reason in transcript.stop_reasons.items()
    )
    was_cut = reply.connection_broke or not assembly.ended
    truncated = transcript.was_stopped_early or was_aborted or was_cut
    return ModelAnswer(transcript, truncated, reply.headers, reply.ms)


def _key_in(variable: str | None) -> str:
    return os.environ.get(variable or "", "").strip()


def secrets_of(key_variable: str | None, headers: Mapping[str, str]) -> list[str]:
    values = _key_in(key_variable), *(value.rpartition(" ")[2] for value in headers.values())
    return [value for value in values if len(value) >= _SHORTEST_SECRET]


def key_variable_in_words(variable: str | None) -> str:
    """Only a provider's usual name is shown, because a person may have given the key itself."""
    is_usual = variable in {provider.key_variable for provider in PROVIDERS.values()}
    return str(variable) if is_usual else "the variable that you named"
