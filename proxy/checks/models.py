"""Another model answered than was asked for, or than answered to that name before.

Anyone may call a model anything, so a name is held only to what it states.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ..alerts import Alert
from .seen import Seen

_FAMILY = re.compile(
    r"(?<![a-z])(claude|gpt|gemini|gemma|llama|qwen|deepseek|grok|glm|kimi|minimax|phi|granite"
    r"|mistral|mixtral)(?![a-z])"
)
_TIERS = set("opus sonnet haiku fable mini nano flash pro small medium large".split())
_BILLIONS = re.compile(r"(?<![a-z\d])(?<!\d\.)(\d{1,4}(?:\.\d)?)b(?![a-z\d])")
_EXPERTS = re.compile(r"(?<![a-z\d])(?:\d+b-\d+e|a\d+b)(?![a-z\d])")
"""These give the parameters that are active at once, and not the model's size."""

_ROUNDING = 1.2
_DATE = re.compile(r"(?<!\d)(?:20\d\d-?\d\d-?\d\d|\d\d-(?:20)?\d\d|\d{4})(?![a-z\d])")
_PACKAGING = re.compile(
    r"-v\d:\d.*|\.gguf$|:(?!\d).*|(?<![a-z\d])(?:latest|preview|exp|instruct|it|versatile|instant"
    r"|(?<=instruct-)turbo|00\d|\d+k|(?:fp|bf|int)\d+|q\d\w*)(?![a-z\d])"
)
ROUTER_NAME = re.compile(r"(?<![a-z])(auto|router|preset|compound)(?![a-z])|^openrouter/[^/]*$|^.$")
"""These leave the choice to the server. So does one character, which only fills the field."""


class ModelName(NamedTuple):
    families: frozenset[str]
    tiers: frozenset[str]
    billions: float
    date: str

    identity: tuple[frozenset[str], str]
    """Its words and digits, without its size and what differs between one model's providers."""

    def conflicts_with(self, other: "ModelName") -> bool:
        smaller, larger = sorted([self.billions, other.billions])
        if 0 < smaller * _ROUNDING < larger:
            return True
        # A word such as "small" is a size only beside a family. Alone, it is somebody's alias.
        pairs = (self.families, other.families), (self.tiers, other.tiers)
        return all(pairs[0]) and any(a and b and a.isdisjoint(b) for a, b in pairs)

    def is_same_as(self, other: "ModelName") -> bool:
        shorter, longer = sorted([self.date, other.date], key=len)
        is_alike = self.identity == other.identity and not self.conflicts_with(other)
        return is_alike and longer.endswith(shorter)


@lru_cache(256)
def read_name(spelled: str) -> ModelName:
    name = spelled.lower().rpartition("/")[2]
    if family := _FAMILY.search(name):
        name = name[family.start() :]  # A region or a vendor may stand before it.
    name = _EXPERTS.sub("", name)
    date, size = _DATE.search(name), _BILLIONS.search(name)
    rest = _PACKAGING.sub("", _BILLIONS.sub("", _DATE.sub("", name)))
    words = frozenset(re.findall(r"[^\W\d_]+", rest))
    return ModelName(
        families=frozenset(one.replace("mixtral", "mistral") for one in _FAMILY.findall(name)),
        tiers=words & _TIERS,
        billions=float(size[1]) if size else 0,
        date=date[0].replace("-", "") if date else "",
        identity=(words, re.sub(r"\D", "", rest).rstrip("0")),
    )


def changed_model(seen: Seen) -> Iterator[Alert]:
    asked, reply = seen.model, seen.reply
    if not (seen.is_answered and asked and reply.model and (head := seen.head)):
        return
    if reply.fallback_models or ROUTER_NAME.search(asked.lower()):
        return
    answered, before = seen.exchange.label(reply.model), seen.known("model", str)
    fallbacks, name = head.fallback_models, read_name(answered)
    is_one_model = not (fallbacks or _FAMILY.fullmatch(asked.lower()))
    has_changed = bool(before and is_one_model) and not name.is_same_as(read_name(before))
    # A name with no date must not make it forget the date that it knew.
    if is_one_model and (has_changed or name.date or not before):
        seen.note("model", answered)
    if all(name.conflicts_with(read_name(seen.exchange.label(one))) for one in (asked, *fallbacks)):
        said = f"the request asks for {asked}, and the reply says that {answered} answered."
        cause = "The server probably maps that name to another model, or fell back."
        pair = asked, answered
    elif has_changed:
        said = f"{asked} was answered by {before} before, and now by {answered}."
        cause = "The name was probably pointed at another model, or the server fell back."
        pair = before, answered
    else:
        return
    fields = {"asked": asked, "answered": answered, "before": before or None}
    command = {"command": seen.probe_command}
    once_for = seen.route, *sorted(pair)
    yield Alert("model.changed", f"{said} {cause}", fields | command, once_for=once_for)
