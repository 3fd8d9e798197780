"""These are the requests and replies that gateways have been seen to damage."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ...integrity.dialects.prompts import OfferedTool, Prompt, ToolUse
from ...integrity.dialects.scripts import ScriptedCall
from ...integrity.dialects.transcript import Setting
from ...integrity.jsontext.values import Json
from ..calls.schemas import record_schema
from ..calls.scripted_replies import ScriptedReply

PRODUCT_WORDS = ("continue", "cursor", "cline", "aider", "windsurf", "codex", "copilot", "claude")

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
    delivery: Literal["whole", "stream", "bytewise", "crlf", "cut"] = "whole"


def _said(name: str, text: str) -> DirectCheck:
    return DirectCheck(name, Prompt([text]))


def _with_tool(name: str, parameters: Json, description: str = "Edit a file.") -> DirectCheck:
    return DirectCheck(
        name, Prompt(["Use the tool."], tools=[OfferedTool("edit", description, parameters)])
    )


def _tool_traffic(name: str, arguments: Json, result: str = "Done.") -> DirectCheck:
    tool = OfferedTool("edit", "Edit a file.", {"type": "object"})
    return DirectCheck(name, Prompt(["Go on.", ToolUse("edit", arguments, result)], tools=[tool]))


def _choosing(name: str, settings: Mapping[Setting, Json]) -> DirectCheck:
    tools = [OfferedTool(tool, f"{tool.title()} a file.", _PATH) for tool in ("read", "edit")]
    return DirectCheck(name, Prompt(["Use a tool."], tools=tools, settings=settings))


def _calls(*arguments: Json) -> ScriptedReply:
    return ScriptedReply(tool_calls=tuple(ScriptedCall("edit", given) for given in arguments))


_STRING = {"type": "string"}
_PATH = record_schema(path=_STRING)
_OPTIONAL_PART = {"anyOf": [{"$ref": "#/$defs/part"}, {"type": "null"}], "default": None}

CHECKS = [
    _said("keywords in prose", f"We compared {', '.join(map(str.title, PRODUCT_WORDS))} today."),
    _said("keywords in fenced code", f"DirectCheck this:\n```js\n{_CODE}\n```"),
    _said("keywords in unfenced code", f"DirectCheck this:\n{_CODE}"),
    DirectCheck(
        "keywords in the system prompt", Prompt(["Hello."], system=f"Write like:\n{_CODE}")
    ),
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
    DirectCheck("answer schema", Prompt(["Hello."], schema=record_schema(z=_STRING, a=_STRING))),
    DirectCheck(
        "sampling",
        Prompt(
            ["Hello."],
            settings={Setting.TEMPERATURE: 0, Setting.TOP_P: 0.5, Setting.MAX_TOKENS: 77},
        ),
    ),
    DirectCheck("unknown field", Prompt(["Hello."]), {"hopdiff_unknown": {"kept": True}}),
    DirectCheck("reply: keywords", reply=ScriptedReply(_CODE)),
    DirectCheck("reply: Unicode and HTML characters", reply=ScriptedReply(_UNICODE + _MARKUP)),
    DirectCheck("reply: big integers in a tool call", reply=_calls(_NUMBERS)),
    DirectCheck("reply: token cap", reply=ScriptedReply("It was cut sho", hit_token_cap=True)),
    DirectCheck(
        "stream: keywords", reply=ScriptedReply(_CODE, chars_per_delta=40), delivery="stream"
    ),
    DirectCheck(
        "stream: blank deltas",
        reply=ScriptedReply("a \n\n\tb  c", chars_per_delta=1),
        delivery="stream",
    ),
    DirectCheck("stream: split UTF-8", reply=ScriptedReply(_UNICODE), delivery="bytewise"),
    DirectCheck(
        "stream: long event", reply=ScriptedReply(_LONG, chars_per_delta=10**6), delivery="stream"
    ),
    DirectCheck("stream: CRLF framing", reply=ScriptedReply("Hello there."), delivery="crlf"),
    DirectCheck(
        "stream: parallel tool calls", reply=_calls({"new": _CODE}, _NUMBERS), delivery="stream"
    ),
    DirectCheck(
        "stream: cut", reply=ScriptedReply("This reply never gets to its end."), delivery="cut"
    ),
    _said("capitalised keywords in code", f"```js\n{_CODE.title()}\n```"),
    _said("names in prose", f"{_PEOPLE[0]} met {_PEOPLE[1]} of Acme Corp in Lisbon on Monday."),
    _said("names in code", f"```py\nclass Claude(Cursor):\n    owners = {_PEOPLE}\n```"),
    _said("secrets in code", _SECRETS),
    _tool_traffic("secrets in a tool result", {"path": ".env"}, _SECRETS),
    DirectCheck(
        "stop sequences", Prompt(["Hello."], settings={Setting.STOP: ["END", "STOP HERE"]})
    ),
    _choosing("tool choice: one tool", {Setting.TOOL_CHOICE: {"required": ["edit"]}}),
    _choosing("tool choice: any tool", {Setting.TOOL_CHOICE: "required"}),
    _choosing("tool choice: none", {Setting.TOOL_CHOICE: "none"}),
    _choosing("one call at a time", {Setting.PARALLEL_TOOL_CALLS: False}),
]
