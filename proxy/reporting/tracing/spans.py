"""Describe an exchange as a span, in the GenAI and HTTP conventions, with its alerts as events.

The path is left out, because it may name a user's file. The only words that come from a client or
an upstream are the names of models and the ids, and each of those goes through `_name`.

Of an alert's fields, only numbers, models and hopdiff's own words are copied, and pointers as far
as the API names their steps. The keys of a tool's arguments or of metadata are payload text too.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from http import HTTPMethod
from urllib.parse import unquote

from ....integrity.dialects.endpoint import Endpoint
from ....integrity.dialects.shape import Shape
from ....integrity.dialects.transcript import Setting, StopReason, Transcript
from ....integrity.jsontext.pieces import small_values
from ....integrity.rules.rule import Rule
from ....integrity.scrubbing.decisions import watch
from ....integrity.verdicts import Direction
from ...alerts import OWN_WORDS, Alert
from ...exchange import Exchange

Value = str | int | float | bool | Sequence[str]
_Described = Mapping[str, Value | None]

_SIDES: Sequence[Direction] = ("request", "response")
_OWN_WORDS = OWN_WORDS | {"unseen"}
_MODELS = ("asked", "answered", "before")
"""An alert's fields with these names hold the name of a model."""

_FINISH_REASONS = {
    StopReason.FINISHED: "stop",
    StopReason.TOOL_CALLS: "tool_calls",
    StopReason.TOKEN_CAP: "length",
    StopReason.FILTERED: "content_filter",
}
_SETTINGS = {
    Setting.MAX_TOKENS: int,
    Setting.TEMPERATURE: float,
    Setting.TOP_P: float,
    Setting.TOP_K: float,
    Setting.SEED: int,
    Setting.FREQUENCY_PENALTY: float,
    Setting.PRESENCE_PENALTY: float,
}
"""The conventions have the same names for these. Stop sequences are text, and are left out."""

LARGEST_NUMBER = 2**63 - 1
"""OTLP cannot encode a larger one."""

_CODE = re.compile(r"[a-z-]+")

_MOST_DIGITS = 4
"""A pointer does not tell an index from a key of digits, which might be a telephone number."""


def attributes_of(exchange: Exchange, rules: Sequence[Rule]) -> dict[str, Value]:
    described = {**_http(exchange), **_integrity(exchange, rules)}
    if endpoint := exchange.answering:
        described |= _gen_ai(exchange, endpoint, rules)
        described |= {**_settings(exchange, endpoint), **_usage(exchange)}
    return {name: value for name, value in described.items() if value is not None}


def span_name(attributes: Mapping[str, Value]) -> str:
    if operation := attributes.get("gen_ai.operation.name"):
        return f"{operation} {attributes.get('gen_ai.request.model', '')}".rstrip()
    method = str(attributes["http.request.method"])
    return "HTTP" if method == "_OTHER" else method


def events_of(
    exchange: Exchange, rules: Sequence[Rule]
) -> Iterator[tuple[str, dict[str, Value], int]]:
    """The SDK drops a span's first events if it has too many, so the least urgent come first."""
    for alert in sorted(exchange.alerts, key=lambda a: (a.level == "error", not a.is_repeat)):
        time_ns = round(datetime.fromisoformat(alert.time).timestamp() * 1e9)
        shown = {
            "level": alert.level,
            "repeat": alert.is_repeat,
            **_wordless(alert, exchange, rules),
        }
        yield alert.event, {f"hopdiff.{name}": value for name, value in shown.items()}, time_ns


def _http(exchange: Exchange) -> _Described:
    upstream = exchange.route.upstream if exchange.route else None
    is_known_method = exchange.method in HTTPMethod.__members__
    return {
        "http.request.method": exchange.method if is_known_method else "_OTHER",
        "http.response.status_code": exchange.status,
        "server.address": upstream.host if upstream else None,
        "server.port": upstream.port if upstream else None,
        "error.type": _error_type(exchange),
    }


def _error_type(exchange: Exchange) -> str | None:
    """An upstream's own code for an error is not used, because it could be any text."""
    if exchange.refusal:
        return exchange.refusal.reason
    if exchange.has_failed:
        return str(exchange.status)
    if exchange.delivered and exchange.delivered.transcript.error.value:
        return "error-in-reply"
    return "stream-cut" if exchange.cut else None


def _integrity(exchange: Exchange, rules: Sequence[Rule]) -> _Described:
    verdicts = {
        f"hopdiff.verdicts.{hop}.{direction}": found.verdict.value
        for (hop, direction), found in exchange.hops.items()
    }
    return {
        "hopdiff.exchange": exchange.id,
        "hopdiff.conversation": _name(exchange.conversation, exchange, rules),
        "hopdiff.route": exchange.subject.route,
        "hopdiff.api": exchange.answering.dialect.name if exchange.answering else None,
        "hopdiff.verdict": exchange.verdict.value,
        **verdicts,
        "hopdiff.last_tap": exchange.last_tap,
        "hopdiff.ending": exchange.ending.name.lower(),
        "hopdiff.edits": exchange.edit_count,
        "hopdiff.sent_on": sum(found.matches for found in exchange.sent_on),
        "hopdiff.restored": sum(exchange.restored.values()),
        "hopdiff.attempts": len(exchange.gateway.tried) or None,
        "hopdiff.added_ms": exchange.added_ms,
        "hopdiff.first_byte_ms": exchange.first_byte_ms,
        "hopdiff.experiment": exchange.is_experiment or None,
    }


def _gen_ai(exchange: Exchange, endpoint: Endpoint, rules: Sequence[Rule]) -> _Described:
    dialect = endpoint.dialect
    given = exchange.given.transcript if exchange.given else Transcript()
    delivered = exchange.delivered.transcript if exchange.delivered else given
    reasons = [_FINISH_REASONS.get(reason, "other") for reason in delivered.stop_reasons.values()]
    conversation = exchange.conversation if exchange.is_conversation_named else None
    return {
        "gen_ai.operation.name": _operation(endpoint, exchange.path),
        "gen_ai.provider.name": dialect.gen_ai.provider or dialect.provider.name,
        "gen_ai.conversation.id": _name(conversation, exchange, rules),
        "gen_ai.request.model": _name(exchange.model_asked, exchange, rules),
        "gen_ai.response.model": _name(given.model, exchange, rules),
        "gen_ai.response.id": _name(delivered.reply_id, exchange, rules),
        "gen_ai.response.finish_reasons": reasons or None,
    }


def _operation(endpoint: Endpoint, raw_path: str) -> str | None:
    """The conventions have no name for some side paths, such as those that count tokens."""
    names = endpoint.dialect.gen_ai
    if endpoint.is_main:
        return names.operation
    for operation, pattern in names.side_operations.items():
        if re.search(f"(?:{pattern})/*$", unquote(raw_path), re.IGNORECASE):
            return operation
    return None


def _settings(exchange: Exchange, endpoint: Endpoint) -> _Described:
    sent = exchange.requests.get("hopdiff")
    if not (endpoint.is_main and sent and sent.body):
        return {}
    asked = endpoint.transcript(small_values(sent.body, sent.outline), "request").settings
    return {
        f"gen_ai.request.{setting}": _SETTINGS[setting](node.value)
        for setting, node in asked.items()
        if setting in _SETTINGS and _is_encodable(node.value)
    }


def _is_encodable(value: object) -> bool:
    if not (isinstance(value, Decimal) and value.is_finite()):
        return False
    return -LARGEST_NUMBER <= value <= LARGEST_NUMBER


def _usage(exchange: Exchange) -> _Described:
    usage = exchange.usage_to_add_up
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        "hopdiff.prompt_tokens": usage.prompt_tokens,
    }


def _name(text: str | None, exchange: Exchange, rules: Sequence[Rule]) -> str | None:
    """Rules edit only prose, so a model's name or an id may still hold what they replace."""
    name = exchange.label(text) if text else None
    return None if name and rules and watch(name, rules, "").sent_on else name


def _wordless(alert: Alert, exchange: Exchange, rules: Sequence[Rule]) -> dict[str, Value]:
    fields = alert.fields

    def place(pointer: str) -> str:
        """An alert that names no direction may point into the request or the reply."""
        endpoint, sides = (
            exchange.endpoint,
            [fields["direction"]] if "direction" in fields else _SIDES,
        )
        shapes = [endpoint.shape(side) for side in sides] if endpoint else []
        return max((known_part(pointer, shape) for shape in shapes), key=len, default="")

    shown: dict[str, Value] = {
        name: value
        for name, value in fields.items()
        if (isinstance(value, int | float) and abs(value) <= LARGEST_NUMBER)
        or (isinstance(value, str) and name in _OWN_WORDS)
    }
    # A refusal's reason is a short code. That of a verdict is a sentence, which may quote a body.
    if _CODE.fullmatch(fields.get("reason", "")):
        shown["reason"] = fields["reason"]
    if fields.get("pointer") is not None:
        shown["pointer"] = place(fields["pointer"])
    if isinstance(lost := fields.get("lost"), dict):
        shown |= {f"lost.{end}": place(lost[end]) for end in ("first", "last")}
    named = (field for field in _MODELS if isinstance(fields.get(field), str))
    models = {field: _name(fields[field], exchange, rules) for field in named}
    shown |= {field: model for field, model in models.items() if model}
    if changes := fields.get("changes"):
        shown["changes"] = len(changes) + fields.get("omitted", 0)
        shown["kinds"] = [exchange.label(change["kind"]) for change in changes]
        shown["pointers"] = [place(change["pointer"]) for change in changes]
    if examples := alert.excerpts.get("examples"):
        shown["examples"] = [example["exchange"] for example in examples]
    return shown


def known_part(pointer: str, shape: Shape) -> str:
    """Keep the steps that the API's shape names, and the indexes of the lists that it names."""
    known = ""
    for step in pointer.split("/")[1:]:
        if shape.items and step.isascii() and step.isdigit() and len(step) <= _MOST_DIGITS:
            shape = shape.items
        # The body is not at hand, so an object that has several forms is taken in its plainest.
        elif (plainest := shape.of({})).names(step):
            shape = plainest.child(step)
        else:
            break
        known += f"/{step}"
    return known
