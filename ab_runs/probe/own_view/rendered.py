"""Compare a request with the prompt that a template made of it.

Templates escape, trim, join and reorder, so only letters and digits are compared, and each string
is sought on its own. A stretch of the prompt can stand for one string only, or else a message that
was kept would vouch for a dropped one that says the same.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ....integrity.dialects import transcript as tr
from ....integrity.dialects.shape import Role
from ....integrity.diff.compare import Examination
from ....integrity.diff.differences import Difference, Happening, changed, one_sided
from ....integrity.evidence.thinking import after_thinking
from ....integrity.jsontext.node import ABSENT, Node
from ....integrity.jsontext.values import spell
from ....integrity.token_counts import Size
from ....integrity.verdicts import Verdict, worst

_ESCAPE_OR_LETTERS = re.compile(
    r"\\+u([0-9a-fA-F]{4})|\\+[nrtbf]|&(?:amp;)*(?:#?\w{2,6};)?|([^\W_\U00010000-\U0010ffff]+)"
)
_MARKER = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]{3,30}\]")
_WORD = re.compile(r"[^\W\d_]+")
_OF_ANY_TEMPLATE = "system developer user assistant model tool function name arguments parameters"
_TAKEN = "\0"
_EDGE = 4
_SHORTEST_RUN, _LONGEST_RUN = 8, 16
"""So many letters in a row seldom recur by chance."""

_FEWEST_ADDED_WORDS = 3
_OWN_TOKENS, _OWN_TOKENS_WITH_TOOLS = 150, 500
"""A template may add this much: a date, a default system text, and how to call a tool."""


class _Letters(NamedTuple):
    text: str

    starts: Sequence[int]
    """Where each stands in the text that it was taken from."""

    @classmethod
    def of(cls, source: str) -> "_Letters":
        runs, starts = list[str](), list[int]()
        for found in _ESCAPE_OR_LETTERS.finditer(source):
            run = chr(int(found[1], 16)) if found[1] else found[2] or ""
            if run.isalnum():
                runs.append(run)
                starts += range(found.end() - len(run), found.end())
        return cls("".join(runs), starts)


class _Sought(NamedTuple):
    """A message's text, a tool, a call or a result, with the strings that a prompt must show."""

    node: Node
    noun: str
    strings: Sequence[Node]

    names: Sequence[Node] = ()
    """Those of the strings that a tool shares with its calls, so that neither may take them."""

    @property
    def is_prose(self) -> bool:
        return not self.names


class _Prompt:
    def __init__(self, source: str) -> None:
        self.source, self.letters = source, _Letters.of(source)
        self.free = self.letters.text

    def take_whole(self, letters: str) -> bool:
        if (start := self.free.rfind(letters)) >= 0:
            self._take(start, start + len(letters))
        return start >= 0

    def take_part(self, text: str) -> str | None:
        """Return the stretch that is mostly runs of this text, with the text's own ends."""
        own = _Letters.of(text)
        run = min(max(len(own.text) // 4, _SHORTEST_RUN), _LONGEST_RUN)
        runs = {own.text[at : at + run] for at in range(len(own.text) - run + 1)}
        in_gaps = (
            [at for at in range(start, end - run + 1) if self.free[at : at + run] in runs]
            for start, end in (self._gaps() if runs else ())
        )
        hits = max(in_gaps, key=len, default=[])
        if not hits or 4 * (len(hits) + run) < hits[-1] + run - hits[0]:
            return None
        start, end, starts = hits[0], hits[-1] + run, self.letters.starts
        # Less than a run may stand between a change and an end of the text.
        opening, ending = own.text[:_EDGE], own.text[-_EDGE:]
        first = self.free.rfind(opening, max(start - run, 0), start + _EDGE)
        last = self.free.find(ending, end - _EDGE, end + run)
        start, head = (first, text[: own.starts[0]]) if first >= 0 else (start, "")
        end, tail = (last + _EDGE, text[own.starts[-1] + 1 :]) if last >= 0 else (end, "")
        self._take(start, end)
        return head + self.source[starts[start] : starts[end - 1] + 1] + tail

    def rest(self) -> Iterator[str]:
        starts = [*self.letters.starts, len(self.source)]
        for start, end in self._gaps():
            stretch = self.source[starts[start - 1] + 1 if start else 0 : starts[end]]
            yield " ".join(_MARKER.sub(" ", stretch).split())

    def _gaps(self) -> Iterator[tuple[int, int]]:
        return (gap.span() for gap in re.finditer(f"[^{_TAKEN}]+", self.free))

    def _take(self, start: int, end: int) -> None:
        self.free = self.free[:start] + _TAKEN * (end - start) + self.free[end:]


def examine_prompt(request: tr.Transcript, rendered: str) -> Examination:
    prompt, sought = _Prompt(rendered), list(_sought_in(request))
    strings = [
        (n, s, _Letters.of(s.text).text) for n, one in enumerate(sought) for s in one.strings
    ]
    # A short string could be found inside a long one. Of two alike, a server keeps the newer.
    strings.sort(key=lambda one: (-len(one[2]), -one[0]))
    names = {id(name) for one in sought for name in one.names}
    missing = [
        (number, string)
        for number, string, letters in strings
        if not (letters in prompt.free if id(string) in names else prompt.take_whole(letters))
    ]
    lacks: dict[int, list[tuple[Node, str | None]]] = {}
    for number, string in sorted(missing, key=lambda one: -one[0]):
        lacks.setdefault(number, []).append((string, prompt.take_part(string.text)))
    found = [one for number in sorted(lacks) for one in _losses(sought[number], lacks[number])]
    found += _additions(request, list(prompt.rest()))
    return Examination(worst((one.verdict for one in found), Verdict.EQUIVALENT), found)


def _sought_in(request: tr.Transcript) -> Iterator[_Sought]:
    """Thinking is left out, since templates strip it, and so are media, which show as a mark."""
    for tool in shown_tools(request):
        names = list(map(Node, [tool.name, *tool.schema.field("properties").members()]))
        yield _Sought(tool.node, "tool", [*names, tool.description], names)
    for speaker, part in request.parts():
        if isinstance(part, tr.ToolCall):
            given = (string for node in part.inputs() for string in node.strings())
            yield _Sought(part.node, "tool call", [part.name, *given], [part.name])
        elif isinstance(part, tr.ToolResult):
            yield _Sought(part.node, "tool result", list(part.said()))
        elif isinstance(part, tr.Text | tr.Document):
            strings = list(part.said())
            if speaker is tr.Speaker.ASSISTANT:
                strings = [one.meaning(after_thinking(one.text)) for one in strings]
            noun = "system text" if speaker is tr.Speaker.SYSTEM else "message"
            yield _Sought(part.node, noun, strings)


def shown_tools(request: tr.Transcript) -> list[tr.Tool]:
    may_call = request.settings.get(tr.Setting.TOOL_CHOICE, ABSENT).value != "none"
    return [tool for tool in request.tools if may_call and not tool.is_deferred]


def _losses(sought: _Sought, lacks: Sequence[tuple[Node, str | None]]) -> Iterator[Difference]:
    role = Role.PROSE if sought.is_prose else Role.OPAQUE
    absent = sum(len(string.text) for string, part in lacks if part is None)
    # A short name may be found elsewhere by chance, so most of a thing stands for all of it.
    if absent >= (1 if sought.is_prose else 0.5) * sum(len(one.text) for one in sought.strings):
        said = (
            "\n".join(one.text for one in sought.strings) if sought.is_prose else sought.node.value
        )
        yield one_sided(
            Happening.DROPPED, sought.node.path, sought.noun, said, Verdict.CORRUPTED, role
        )
        return
    for string, part in lacks:
        path = string.path if sought.is_prose else sought.node.path
        if part is None:
            noun = f"part of a {sought.noun}"
            yield one_sided(Happening.DROPPED, path, noun, string.text, Verdict.CORRUPTED, role)
        else:
            yield changed(path, sought.noun, string.text, part, role=role)


def _additions(request: tr.Transcript, rest: Sequence[str]) -> Iterator[Difference]:
    """What is left of a schema, of a call's JSON or of thinking is in the request's own words."""
    own = (_unsought(item) for item in request.items(with_tools=True))
    known = set(_WORD.findall(" ".join([_OF_ANY_TEMPLATE, *own]).replace("\\n", " ").lower()))

    def is_new(text: str) -> bool:
        words = _WORD.findall(text.replace("\\n", " ").lower())
        new = sum(word not in known for word in words)
        return new >= max(_FEWEST_ADDED_WORDS, len(words) / 10)

    added = list(filter(is_new, rest))
    usual = _OWN_TOKENS_WITH_TOOLS if request.tools else _OWN_TOKENS
    is_usual = sum(Size.of_text(text).least for text in set(added)) <= usual
    verdict = Verdict.EQUIVALENT if is_usual else Verdict.ALTERED
    for text in dict.fromkeys(added):
        yield one_sided(Happening.ADDED, (), "text", text, verdict, Role.PROSE)


def _unsought(item: tr.Item) -> str:
    match part := item.part:
        case tr.Tool():
            return spell(part.node.value).replace(spell(part.description.value), "")
        case tr.ToolResult():
            return f"{part.call_id} {part.name.text}"
        case tr.Text() | tr.Document():
            return part.node.text.removesuffix(after_thinking(part.node.text))
    return "" if isinstance(part, tr.Media) else spell(part.node.value)
