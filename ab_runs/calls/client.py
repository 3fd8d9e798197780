"""Call a model, with back-off and a cap on calls."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import aiohttp
from multidict import CIMultiDict

from ...integrity.dialects.dialect import Dialect
from ...integrity.dialects.payloads import read_payload
from ...integrity.dialects.registry import DEFAULT_API, DIALECTS, Api
from ...integrity.dialects.scripts import Prompt
from ...integrity.dialects.transcript import Transcript
from ...integrity.errors import InputError, Unreadable
from ...integrity.jsontext.node import Node
from ...integrity.jsontext.unicode import well_formed
from ...integrity.jsontext.values import Json, as_object, spell
from ...integrity.redaction.credentials import without_secrets
from ...proxy.config.addresses import parse_url
from ...proxy.config.settings import Limits, OutboundSettings
from ...proxy.http.headers import EXPERIMENT, Headers
from ...proxy.http.refusals import Refusal
from ...proxy.routes import below
from ...proxy.server.upstream import Upstream

_LONGEST_WAIT = 120


class CallFailed(InputError):
    """The message holds no key."""


class OutOfCalls(Exception):
    pass


@dataclass
class Budget:
    """The clients of one run share this allowance of calls. A retry counts as a call."""

    calls_left: float = float("inf")
    retries: int = 2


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
    """This says whether to ask for an answer that fits a JSON schema. Small models need that."""

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.api]

    @property
    def key(self) -> str:
        return os.environ.get(self.api_key_env or "", "").strip()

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
        keys = (self.key, *(value.rpartition(" ")[2] for value in self.headers.values()))
        return well_formed(without_secrets(text, [key for key in keys if len(key) >= 8]))


class RawReply(NamedTuple):
    status: int
    headers: Headers
    body: bytes

    broke: bool
    """This says whether the connection failed before the reply's end."""


class Answer(NamedTuple):
    transcript: Transcript
    truncated: bool
    headers: Headers

    @property
    def text(self) -> str:
        return self.transcript.text

    @property
    def model(self) -> str | None:
        return self.transcript.model or None


class Client:
    def __init__(self, target: Target, upstream: Upstream, budget: Budget) -> None:
        self.target, self._upstream, self._budget = target, upstream, budget
        self._base = parse_url(target.base_url, "base URL")
        self._headers = target.request_headers()

    def using(self, model: str) -> "Client":
        return Client(replace(self.target, model=model), self._upstream, self._budget)

    async def ask(self, talk: Prompt) -> Answer:
        target = self.target
        schema = talk.schema if target.schema else None
        talk = replace(talk, schema=schema, sampling={**talk.sampling, **target.sampling})
        return await self.send(request_for(talk, target.api, target.model, target.stream))

    async def send(self, body: Json) -> Answer:
        """Raises `CallFailed` or `OutOfCalls`."""
        for attempt in range(self._budget.retries + 1):
            is_last, wait = attempt == self._budget.retries, 0.25 * 2**attempt
            try:
                reply = await self.post(body, self.target.stream)
            except CallFailed:
                if is_last:
                    raise
            else:
                wait = max(wait, _retry_after(reply.headers))
                if is_last or not _is_worth_retrying(reply) or wait > _LONGEST_WAIT:
                    break
            await asyncio.sleep(wait)
        return self._read(reply)

    async def post(self, body: Json, stream: bool) -> RawReply:
        """Make one call, and return whatever comes of it."""
        if self._budget.calls_left < 1:
            raise OutOfCalls
        self._budget.calls_left -= 1
        path, _, query = self.target.dialect.writer.path(self.target.model, stream).partition("?")
        url, content = below(self._base, path, query), b""
        try:
            async with await self._upstream.send(
                "POST", url, self._headers.copy(), encode(body)
            ) as reply:
                broke = True
                with suppress(aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
                    async for chunk in reply.content.iter_any():
                        content += chunk
                    broke = False
                return RawReply(reply.status, CIMultiDict(reply.headers), content, broke)
        except Refusal as failure:
            raise CallFailed(failure.message) from None

    def _read(self, reply: RawReply) -> Answer:
        dialect = self.target.dialect
        try:
            assembly = read_payload(reply.body, dialect)
        except Unreadable as error:
            raise CallFailed(f"status {reply.status}, and the reply is {error}") from None
        transcript = dialect.read_reply(Node(assembly.value))
        failure = transcript.error.value
        if reply.status != 200 or failure:
            message = self.target.conceal(str(as_object(failure).get("message", failure or "")))
            hint = {
                401: "the model's API refused the key; is its variable set?",
                404: "an OpenAI base URL ends in /v1, and the others do not",
            }.get(reply.status)
            raise CallFailed(
                "; ".join(filter(None, [f"status {reply.status}", message[:300], hint]))
            )
        truncated = transcript.was_stopped_early or reply.broke or not assembly.ended
        return Answer(transcript, truncated, reply.headers)


def request_for(prompt: Prompt, api: str, model: str, stream: bool = False) -> dict[str, Json]:
    writer = DIALECTS[api].writer
    return writer.with_settings(writer.request(prompt), model, prompt.sampling, stream)


def encode(body: Json) -> bytes:
    """Half a surrogate pair comes out as the escape that JSON has for it."""
    return spell(body).encode(errors="backslashreplace")


def _is_worth_retrying(reply: RawReply) -> bool:
    is_passing = reply.status in (408, 409, 429) or reply.status >= 500
    return is_passing and reply.headers.get("x-should-retry") != "false"


def _retry_after(headers: Headers) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["Retry-After"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["Retry-After"]).timestamp() - time.time()
    return 0


@asynccontextmanager
async def open_client(target: Target, budget: Budget | None = None) -> AsyncIterator[Client]:
    upstream = Upstream(OutboundSettings(proxy="environment"), Limits())
    try:
        yield Client(target, upstream, budget or Budget())
    finally:
        await upstream.close()
