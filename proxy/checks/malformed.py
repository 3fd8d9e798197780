"""A reply that came with a 200, and that a client cannot take for what the model meant."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from ...integrity.dialects import transcript as tr
from ...integrity.dialects.registry import DIALECTS
from ...integrity.dialects.streams import Assembly, FatalFlaw
from ...integrity.dialects.transcript import Setting, Speaker, StopReason, ToolKind
from ...integrity.errors import TooDeep, Unreadable
from ...integrity.evidence import thinking
from ...integrity.history_entries import EntryKind
from ...integrity.jsontext.node import ABSENT, pointer
from ...integrity.jsontext.values import parse
from ...integrity.verdicts import Verdict
from ..alerts import Alert
from .empty import answer_parts, ending_words
from .seen import Seen

_ENDINGS = {word for dialect in DIALECTS.values() for word in dialect.endings}
_FAILED_ENDING = re.compile("error|malformed", re.IGNORECASE)
_WEB_PAGE = re.compile(rb"\W*<(?:!doctype html|html|head|body|!--)", re.IGNORECASE)

_TOKEN = re.compile(
    r"""<[|｜][\w▁:."-]{1,40}[|｜]?> | <\w{1,40}\|> | </?｜\w{1,20}｜
    | <(?:start|end|begin)_of_\w{1,20}> | <(?:/s|eos)>\s*\Z
    | \[/?(?:INST|TOOL_CALLS|TOOL_RESULTS)\]""",
    re.VERBOSE,
)
_CALL_TAG = r"(?:\w{1,20}:)?(?:(?:tool|function)[_-](?:call|use|code)s?|arg_(?:key|value))"
_CALL_MARKUP = re.compile(
    rf"</?{_CALL_TAG}>|<(?:\w{{1,20}}:)?(?:function|invoke|parameter)(?:=| name=)|to=functions\."
)
_CLOSING_TAG = re.compile(rf"</({_CALL_TAG}|parameter|invoke)>")
_CALL_IN_JSON = re.compile(
    r'\{\s*"(?:type":\s*"function",\s*")?(?:name|tool)":\s*"([^"]{1,200})",\s*'
    r'"(?:arguments|parameters|input|args)":'
)
_CALL_IN_PYTHON = re.compile(r"\[([\w.-]{1,200})\((?:\w+=.*)?\)\]", re.DOTALL)
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_ONE_FENCE = re.compile(r"\A```\w*\s([^`]*)```\Z")
_ON_THE_SUBJECT = re.compile(
    r"(special|stop|control|eos|bos|end.of.\w+) token|tokeni[sz]er|(chat|prompt) (template|format)"
    r"|chatml|(tool|function)[ _-]?call",
    re.IGNORECASE,
)


class ReplyFault(NamedTuple):
    kind: str
    message: str
    excerpt: str = ""

    def alert(self, event: str, seen: Seen) -> Alert:
        fields = {"kind": self.kind, "command": seen.probe_command}
        excerpts = {"excerpt": self.excerpt} if self.excerpt else {}
        once_for = seen.route, seen.model, self.kind
        return Alert(event, self.message, fields, excerpts, once_for=once_for)


def malformed_reply(seen: Seen) -> Iterator[Alert]:
    if seen.is_answered and (assembly := seen.assembly):
        faults = *_in_stream(assembly), *_in_ending(seen), *_in_calls(seen), *_in_text(seen)
        yield from first_of_each_kind("reply.malformed", faults, seen)
    elif seen.is_whole_turn and _is_a_web_page(seen):
        said = "the status is 200, but the reply is a web page."
        advice = "Check the base URL, and whether a login stands in the way."
        yield ReplyFault("error", f"{said} {advice}").alert("reply.malformed", seen)


def first_of_each_kind(event: str, faults: Sequence[ReplyFault], seen: Seen) -> Iterator[Alert]:
    for fault in {fault.kind: fault for fault in reversed(faults)}.values():
        yield fault.alert(event, seen)


def is_broken_json(text: str) -> bool:
    try:
        parse(text)
    except Unreadable as error:
        return not isinstance(error, TooDeep)
    return False


def function_calls(seen: Seen) -> list[tr.ToolCall]:
    calls = (call for turn in seen.reply.turns for call in turn.calls)
    return [call for call in calls if call.kind is ToolKind.FUNCTION]


def _is_a_web_page(seen: Seen) -> bool:
    reply = seen.exchange.replies.get(seen.exchange.last_tap)
    return bool(reply and _WEB_PAGE.match(reply.capture.body or b""))


def _in_stream(stream: Assembly) -> Iterator[ReplyFault]:
    grave = (f for f in stream.flaws if f.verdict is Verdict.CORRUPTED)
    found = sorted(f.what for f in grave if isinstance(f, FatalFlaw) or not f.is_common)
    found += ["an event is not JSON"] if stream.unreadable_events else []
    # Servers fill in an item's other fields as they go.
    if any(all(isinstance(v, str) for v in both) for both in stream.contradictions.values()):
        found.append("a snapshot contradicts the deltas before it")
    if found:
        said = f"an SDK would fail on this stream, or misread it: {found[0]}."
        yield ReplyFault("stream", f"{said} Try the request without streaming.")


def _in_ending(seen: Seen) -> Iterator[ReplyFault]:
    reply, words = seen.reply, ending_words(seen)
    failures = [text.text for text in reply.error.strings() if text.text]
    if failures := failures or list(filter(_FAILED_ENDING.search, words)):
        said = "the status is 200, but the reply reports an error, which a client may not retry."
        yield ReplyFault("error", said, ": ".join(failures))
    endpoint = seen.exchange.endpoint_at(seen.exchange.last_tap)
    own = endpoint.dialect.endings if endpoint else ()
    for word in (word for word in words if own and word in _ENDINGS and word not in own):
        said = f"the reply ends with {word!r}, which is another API's word. Clients may misread it."
        yield ReplyFault("ending", f"{said} A translator probably left it.")
    parts = StopReason.TOOL_CALLS in reply.stop_reasons.values() and answer_parts(seen)
    if parts and all(isinstance(part, tr.Text) for part in parts):
        said = "the reply ends for a tool call, and holds none. A parser probably dropped it."
        yield ReplyFault("missing_call", said)


def _in_calls(seen: Seen) -> Iterator[ReplyFault]:
    if not (calls := function_calls(seen)):
        return
    is_whole = not (seen.reply.was_stopped_early or seen.reply.error.value)
    is_discussed = cache(partial(_is_discussed, seen))
    for call in calls:
        place, spelled = pointer(call.node.path), call.arguments.text
        if is_whole and spelled.strip() and is_broken_json(spelled):
            said = f"the arguments at {place} are not JSON, though the reply hit no limit."
            yield ReplyFault(
                "arguments", f"{said} They may have been cut, or joined wrongly.", spelled
            )
        for string in call.inputs()[0].strings():
            if (markup := _stray_markup(string.text)) and not is_discussed(markup):
                said = f"an argument at {place} holds the markup of a call."
                cause = "The server's tool parser probably missed where it ends."
                yield ReplyFault("markup_in_argument", f"{said} {cause}", markup)


def _stray_markup(argument: str) -> str:
    """A file that a model writes may hold any markup, but it opens what it closes."""
    closing = _CLOSING_TAG.search(argument)
    if closing and f"<{closing[1]}" not in argument[: closing.start()]:
        # Ordinary XML has parameters too, and an edit may begin inside one.
        return closing[0] if closing[1] != "parameter" or _CALL_MARKUP.search(argument) else ""
    tail = argument[-50:]
    return next((t[0] for t in _TOKEN.finditer(tail) if t.end() == len(tail) and "|" in t[0]), "")


def _in_text(seen: Seen) -> Iterator[ReplyFault]:
    text = seen.reply.text.strip()
    if not (any(sign in text for sign in ("<", "[", "{", "to=")) and (head := seen.head)):
        return
    prose = _CODE.sub("", text)
    if (call := _call_in(text, prose, head)) and not _is_discussed(seen, call):
        said = "a tool call came as text, so no client will run it."
        cause = "The server's tool parser probably does not fit the model."
        yield ReplyFault("call_as_text", f"{said} {cause}", call)
        return
    token = found[0] if (found := _TOKEN.search(prose)) else ""
    if token.startswith("</s>") and "<s>" in prose:
        token = ""
    # Many servers leave thinking in the text on purpose, but then with both of its tags.
    if thinking.has_lone_closing_tag(prose):
        token = token or thinking.CLOSING
    if token and not _is_discussed(seen, token):
        said = "the answer holds a chat template's token."
        cause = "The server's template or stop tokens probably do not fit the model."
        yield ReplyFault("template_token", f"{said} {cause}", token)


def _call_in(text: str, prose: str, head: tr.Transcript) -> str:
    """With no tools, or with JSON as the answer, a request may want just such a text."""
    names = {tool.name for tool in head.tools}
    if not names or head.settings.get(Setting.TOOL_CHOICE, ABSENT).value == "none":
        return ""
    # Ordinary XML has functions and parameters too, but not under an offered tool's name.
    for markup in _CALL_MARKUP.finditer(prose):
        named = prose[markup.end() : markup.end() + 200].lstrip("\"'")
        if not markup[0].endswith("=") or named.startswith(tuple(names)):
            return markup[0]
    bare = _ONE_FENCE.sub(r"\1", text).strip()
    call = _CALL_IN_JSON.search(_CODE.sub("", bare)) or _CALL_IN_PYTHON.fullmatch(bare)
    wants_json = head.settings.get(Setting.OUTPUT_FORMAT, ABSENT).value == "json"
    return call[0] if call and call[1] in names and not wants_json else ""


def _is_discussed(seen: Seen, markup: str) -> bool:
    """The conversation has such markup, or asks about it, or is out of sight."""
    if not seen.step or seen.step.turn.request.is_kept_upstream:
        return True
    sent, name = seen.step.turn.sent, markup.strip("<>[]|｜/ \n")
    typed = (e for e in reversed(sent) if e.speaker is Speaker.USER and e.kind is EntryKind.TEXT)
    question = next((entry.text for entry in typed if not entry.is_context), "")
    form = next((f for f in (_CALL_IN_JSON, _CALL_MARKUP, _TOKEN) if f.search(markup)), None)
    signs = [markup, *([thinking.OPENING] if name == "think" else [name] if "_" in name else [])]
    return bool(_ON_THE_SUBJECT.search(question)) or any(
        any(sign in entry.text for sign in signs) or (form and form.search(entry.text))
        for entry in sent
    )
