"""Play the model API behind a gateway, with requests and replies that gateways have damaged.

Both ends are then seen, and no model is paid for. A check is `unverified` if the gateway refuses
its request, or never sends it on.
"""

import asyncio
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from aiohttp import web

from ...integrity import content_encoding
from ...integrity.dialects.endpoint import Endpoint, read_payload
from ...integrity.dialects.registry import MAIN_ENDPOINTS, find_endpoint
from ...integrity.dialects.transcript import Setting
from ...integrity.dialects.writing import OfferedTool, Prompt, ScriptedCall, ToolUse
from ...integrity.diff.allowances import Allowances
from ...integrity.diff.compare import Examination, examine
from ...integrity.errors import InputError, Unreadable
from ...integrity.jsontext.values import Json, as_object, parse_if_json
from ...integrity.verdicts import Change, Verdict
from ...proxy.config.settings import Address, Config, Limits
from ...proxy.server.listener import listen
from ...proxy.server.relay import raw_target, read_body
from ..client import CallFailed, Client, RawReply, Target, encode, open_client
from ..prompts import record_schema
from ..scripted_replies import ScriptedReply
from . import PRODUCT_WORDS, CheckResult, Scorecard

Delivery = Literal["whole", "stream", "bytewise", "crlf", "cut"]

_SECONDS_A_CHECK = 20
_PAUSE_SECONDS = {"bytewise": 0.002, "cut": 0.05}
# A gateway's job is to map a model's name.
_EXPECTED = Allowances(["request:/model", "response:/model", "response:/modelVersion"])
_NUMBERED = re.compile(rb"Check (\d+) of the probe")
_INSIDE_A_CHARACTER = re.compile(rb"(?=[\x80-\xbf])")

_CODE = "for (const row of rows) {\n  if (row.skip) continue;\n  cursor = conn.cursor();\n"
_CODE += "".join(f"  use({word});\n" for word in PRODUCT_WORDS[2:]) + "}"
_UNICODE = "cafe\u0301 café ﬁ 雪 🍵 👩\u200d💻 \u2028 \u00a0 “quoted” — ① \u05d0\u05d1"
_MARKUP = "if (a < b && c > d) return \"<b class='x'>&amp;</b>\";"
_NUMBERS = {"below_2_64": 12345678901234567891, "above_2_64": 98765432109876543211}
_PEOPLE = ["Maria Schmidt", "John Smith"]
_SECRETS = """```py
db = connect(user="app", password=settings.password)
url = "postgres://app:tulip7Harbor42x@db.example.com/shop?password=tulip7Harbor42x"
API_KEY = os.environ["API_KEY"]; token = "not-a-real-token-0123456789"
```"""
_LONG = "\n".join(f"line {number}: total += prices[{number}];" for number in range(6_000))


@dataclass(frozen=True)
class DirectCheck:
    """A check of a request has `talk`, and a check of a reply has `reply`."""

    name: str
    talk: Prompt | None = None
    extra_fields: Mapping[str, Json] = field(default_factory=dict)
    reply: ScriptedReply | None = None
    delivery: Delivery = "whole"


def _said(name: str, text: str = "Hello.", **prompt: Any) -> DirectCheck:
    return DirectCheck(name, Prompt([text], **prompt))


def _replied(name: str, text: str, delivery: Delivery = "whole", **script: Any) -> DirectCheck:
    return DirectCheck(name, reply=ScriptedReply(text, **script), delivery=delivery)


def _with_tool(name: str, parameters: Json, description: str = "Edit a file.") -> DirectCheck:
    return _said(name, "Use the tool.", tools=[OfferedTool("edit", description, parameters)])


def _tool_traffic(name: str, arguments: Json, result: str = "Done.") -> DirectCheck:
    tool = OfferedTool("edit", "Edit a file.", {"type": "object"})
    return DirectCheck(name, Prompt(["Go on.", ToolUse("edit", arguments, result)], tools=[tool]))


def _choosing(name: str, settings: Mapping[Setting, Json]) -> DirectCheck:
    tools = [OfferedTool(tool, f"{tool.title()} a file.", _PATH) for tool in ("read", "edit")]
    return _said(name, "Use a tool.", tools=tools, settings=settings)


def _calls(name: str, arguments: list[Json], delivery: Delivery = "whole") -> DirectCheck:
    calls = tuple(ScriptedCall("edit", given) for given in arguments)
    return DirectCheck(name, reply=ScriptedReply(tool_calls=calls), delivery=delivery)


_STRING = {"type": "string"}
_PATH = record_schema(path=_STRING)
_OPTIONAL_PART = {"anyOf": [{"$ref": "#/$defs/part"}, {"type": "null"}], "default": None}

CHECKS = [
    _said("keywords in prose", f"We compared {', '.join(map(str.title, PRODUCT_WORDS))} today."),
    _said("keywords in fenced code", f"Check this:\n```js\n{_CODE}\n```"),
    _said("keywords in unfenced code", f"Check this:\n{_CODE}"),
    _said("keywords in the system prompt", system=f"Write like:\n{_CODE}"),
    _tool_traffic("keywords in a tool result", {"path": "a.js"}, _CODE),
    _tool_traffic("keywords in tool arguments", {"new": _CODE}),
    _said(
        "addresses in code", '```\nsend("ann@example.com", "203.0.113.7", "+1 415 555 0142");\n```'
    ),
    _said("HTML characters", _MARKUP),
    _said("Unicode", _UNICODE),
    _said("whitespace", "  indented\n\ttabbed\n\n\n\ntwo  spaces, and one at the end \n"),
    _said("line endings", "one\r\ntwo\rthree\nfour"),
    _said("backslashes", r'C:\new\table "\u0041" \\ \d+ \"'),
    _said("template syntax", "echo $& $1 ${HOME} {{name}} {0} %s <|endoftext|>"),
    _said("long message", _LONG),
    _tool_traffic("long tool result", {"path": "a.js"}, _LONG),
    DirectCheck("long conversation", Prompt([f"Turn {number}." for number in range(121)])),
    _tool_traffic("big integers in tool arguments", _NUMBERS),
    _tool_traffic("empty values in tool arguments", {"a": None, "b": "", "c": [], "d": False}),
    _with_tool("big integers in a schema", record_schema(id={"enum": list(_NUMBERS.values())})),
    _with_tool(
        "schema property order", record_schema(**dict.fromkeys(["z", "10", "a", "2"], _STRING))
    ),
    _with_tool(
        "schema keywords", record_schema(part=_OPTIONAL_PART) | {"$defs": {"part": _STRING}}
    ),
    _with_tool("long tool description", _PATH, "Edits a file. " * 400),
    _said("answer schema", schema=record_schema(z=_STRING, a=_STRING)),
    _said(
        "sampling", settings={Setting.TEMPERATURE: 0, Setting.TOP_P: 0.5, Setting.MAX_TOKENS: 77}
    ),
    DirectCheck("unknown field", Prompt(["Hello."]), {"hopdiff_unknown": {"kept": True}}),
    _replied("reply: keywords", _CODE),
    _replied("reply: Unicode and HTML characters", _UNICODE + _MARKUP),
    _calls("reply: big integers in a tool call", [_NUMBERS]),
    _replied("reply: token cap", "It was cut sho", hit_token_cap=True),
    _replied("stream: keywords", _CODE, "stream", chars_per_delta=40),
    _replied("stream: blank deltas", "a \n\n\tb  c", "stream", chars_per_delta=1),
    _replied("stream: split UTF-8", _UNICODE, "bytewise"),
    _replied("stream: long event", _LONG, "stream", chars_per_delta=10**6),
    _replied("stream: CRLF framing", "Hello there.", "crlf"),
    _calls("stream: parallel tool calls", [{"new": _CODE}, _NUMBERS], "stream"),
    _replied("stream: cut", "This reply never gets to its end.", "cut"),
    _said("capitalised keywords in code", f"```js\n{_CODE.title()}\n```"),
    _said("names in prose", f"{_PEOPLE[0]} met {_PEOPLE[1]} of Acme Corp in Lisbon on Monday."),
    _said("names in code", f"```py\nclass Claude(Cursor):\n    owners = {_PEOPLE}\n```"),
    _said("secrets in code", _SECRETS),
    _tool_traffic("secrets in a tool result", {"path": ".env"}, _SECRETS),
    _said("stop sequences", settings={Setting.STOP: ["END", "STOP HERE"]}),
    _choosing("tool choice: one tool", {Setting.TOOL_CHOICE: {"required": ["edit"]}}),
    _choosing("tool choice: any tool", {Setting.TOOL_CHOICE: "required"}),
    _choosing("tool choice: none", {Setting.TOOL_CHOICE: "none"}),
    _choosing("one call at a time", {Setting.PARALLEL_TOOL_CALLS: False}),
]


@dataclass
class _Arrival:
    endpoint: Endpoint
    request: bytes
    reply: bytes = b""
    is_streamed: bool = False


class _Model:
    """Plays the model API for the check that is running.

    Each request carries its check's number, so that a gateway's late retry of an earlier check can
    be refused.
    """

    def __init__(self) -> None:
        self.number, self.arrivals = 0, list[_Arrival]()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        endpoint, body = find_endpoint(raw_target(request)[0]), await read_body(request, Limits())
        try:
            body = content_encoding.decode(body, request.headers.get("Content-Encoding", ""), 2**26)
        except InputError:
            return web.Response(status=400)
        numbered = _NUMBERED.search(body)
        if not (endpoint and endpoint.is_main) or (numbered and int(numbered[1]) != self.number):
            return web.Response(status=404)
        self.arrivals.append(arrival := _Arrival(endpoint, body))
        check, dialect = CHECKS[self.number], endpoint.dialect
        reply = replace(check.reply or ScriptedReply("Done."), id=str(self.number))
        fields = as_object(parse_if_json(body.decode(errors="replace")))
        arrival.is_streamed = dialect.asks_for_stream(request.path, fields)
        if not arrival.is_streamed:
            arrival.reply = reply.body(dialect)
            return web.Response(body=arrival.reply, content_type="application/json")
        return await _stream(request, reply.events(dialect), check, arrival)


async def _stream(
    request: web.Request, events: list[bytes], check: DirectCheck, arrival: _Arrival
) -> web.StreamResponse:
    if check.delivery == "cut":
        events = events[: len(events) // 2 + 1]
    framing = arrival.endpoint.dialect.framings[0]
    line_end = b"\r\n" if check.delivery == "crlf" and framing.is_text else b"\n"
    arrival.reply = b"".join(events).replace(b"\n", line_end)
    response = web.StreamResponse(headers={"Content-Type": framing.content_types[0]})
    await response.prepare(request)
    splits = check.delivery == "bytewise"
    for chunk in _INSIDE_A_CHARACTER.split(arrival.reply) if splits else [arrival.reply]:
        await response.write(chunk)
        await asyncio.sleep(_PAUSE_SECONDS.get(check.delivery, 0))
    if check.delivery == "cut" and request.transport:
        request.transport.close()
    return response


async def probe_directly(
    target: Target, address: Address, names: Collection[str], progress: Callable[[int], None]
) -> Scorecard:
    model, results, keys = _Model(), list[CheckResult](), [target.key] if target.key else []
    async with listen(address, model.handle, Config()), open_client(target) as client:
        for number, check in enumerate(CHECKS):
            if check.name not in names:
                continue
            model.number, model.arrivals = number, []
            found = (await _run(client, model, check)).comparison(keys)
            results.append(CheckResult(check.name, found.verdict, found.reason, found.changes[:3]))
            progress(1)
    return Scorecard("direct", results)


async def _run(client: Client, model: _Model, check: DirectCheck) -> Examination:
    target, is_streamed = client.target, check.delivery != "whole"
    talk = check.talk or Prompt(["Hello."])
    talk = replace(talk, system=f"Check {model.number} of the probe. {talk.system}".strip())
    writer, near = target.dialect.writer, MAIN_ENDPOINTS[target.api]
    body = writer.with_settings(writer.request(talk), target.model, target.sampling, is_streamed)
    body |= check.extra_fields
    reply, failure = None, "the gateway answered without calling the probe's listener"
    try:
        reply = await asyncio.wait_for(client.post(body, is_streamed), _SECONDS_A_CHECK)
        if reply.status >= 400:
            failure = f"the gateway refused it, with status {reply.status}"
    except (CallFailed, TimeoutError) as error:
        failure = str(error) or "the gateway did not answer in time"
    if model.arrivals and check.talk:
        first = model.arrivals[0]
        return examine(encode(body), first.request, (near, first.endpoint), "request", _EXPECTED)
    if model.arrivals and check.delivery == "cut" and (reply is None or reply.status >= 400):
        return Examination(Verdict.EQUIVALENT)  # The client learnt that it failed.
    if model.arrivals and reply and reply.status < 400:
        return _examine_reply(model.arrivals[-1], reply, near, check)
    return Examination(Verdict.UNVERIFIED, reason=failure)


def _examine_reply(
    given: _Arrival, reply: RawReply, near: Endpoint, check: DirectCheck
) -> Examination:
    if check.delivery != "cut":
        bodies, endpoints = (given.reply, reply.decoded_body), (given.endpoint, near)
        return examine(*bodies, endpoints, "response", _EXPECTED, has_asked_for_usage=False)
    if not given.is_streamed:
        return Examination(Verdict.UNVERIFIED, reason="the gateway did not ask for a stream")
    try:
        told = reply.connection_broke or as_object(
            read_payload(reply.decoded_body, near.dialect).value
        ).get("error")
    except Unreadable:
        told = False
    if told:
        return Examination(
            Verdict.IDENTICAL if given.reply == reply.decoded_body else Verdict.EQUIVALENT
        )
    cut = Change("", "cut stream ended cleanly", Verdict.CORRUPTED)
    return Examination(Verdict.IDENTICAL).also(cut)
