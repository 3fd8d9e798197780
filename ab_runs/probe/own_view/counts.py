"""Learn from a server's token counts which parts of a request reach its model.

The request is sent with every part blanked, and then with one part at a time put back. Taking one
part from the whole would mislead, because a full window fills up again with the others.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ....integrity.dialects import transcript as tr
from ....integrity.diff.compare import Examination
from ....integrity.evidence.thinking import after_thinking
from ....integrity.jsontext.node import Node, Path, pointer
from ....integrity.jsontext.values import Json
from ....integrity.verdicts import Change, Verdict
from ....proxy.checks.context import token_count
from ..recorded import Edits, Resender, ResentReply, edited, tool_settings
from ..recorded_alerts import seen_in
from .finding import PartCost, UpstreamFinding
from .rendered import shown_tools

_OLDEST = "the oldest messages"
_BLANK = "."
_FEWEST_WORDS = 4
"""A shorter text may cost no more than the blank that stands for it."""

_SLACK_TOKENS, _SLACK_SHARE = 50, 0.05


class _Part(NamedTuple):
    name: str
    blanking: Edits

    words: int
    """Between spaces, and beyond its blanks. No way of counting gives a text fewer tokens."""

    is_removed: bool = False
    """It has no blank, and a server may refuse a request that lacks it."""

    def change(self, what: str) -> Change:
        return Change(pointer(next(iter(self.blanking))), f"{self.name} {what}", Verdict.CORRUPTED)


async def by_counts(resender: Resender, whole: ResentReply) -> UpstreamFinding:
    recorded = resender.recorded

    async def ask_without(gone: Iterable[_Part]) -> ResentReply:
        edits = {path: blank for part in gone for path, blank in part.blanking.items()}
        return await resender.ask(edited(recorded.body, edits))

    def tokens_in(answer: ResentReply) -> int | None:
        """Another model or provider counts in another way."""
        ways = {(one.transcript.model, one.transcript.provider) for one in (answer, whole)}
        return answer.tokens if len(ways) == 1 else None

    if not whole.tokens:
        return _unverified(
            resender.failure(whole) if whole.has_failed else "the server gives no count"
        )
    parts = tried = list(_parts_of(recorded.read(recorded.body)))
    bare = await ask_without(parts)
    if bare.has_failed:
        bare = await ask_without(tried := [part for part in parts if not part.is_removed])
    if (rest := tokens_in(bare)) is None:
        why = "the server gives no like count for the request without its parts"
        return _unverified(why, *_unexplained([whole], resender))
    costs: dict[str, int] = {}
    for part in tried:
        alone = await ask_without(p for p in tried if p is not part) if tried[1:] else whole
        # A count of 0 is no count, unless the blank request has it too.
        if (tokens := tokens_in(alone)) is not None and (tokens or not rest):
            costs[part.name] = tokens - rest
    added = list(_unexplained([bare, whole], resender))
    if whole.tokens == rest and not any(costs.values()):
        why = "the server's count never moves" if tried else "the request is too short to weigh"
        return _unverified(why, *added)

    changes = [*_losses(tried, costs), *added]
    expected = rest + sum(costs.values())
    if (lost := expected - whole.tokens) > max(_SLACK_TOKENS, _SLACK_SHARE * expected):
        kind = f"prompt cut: its parts cost {lost:,} tokens more than the whole"
        changes.append(Change("", kind, Verdict.CORRUPTED))
        oldest = next((part for part in tried if part.name == _OLDEST), None)
        newer, full = oldest and tokens_in(await ask_without([oldest])), costs.get(_OLDEST, 0)
        if oldest and newer and (kept := max(whole.tokens - newer, 0)) < full - _SLACK_TOKENS:
            changes.append(oldest.change(f"dropped: {kept:,} of their {full:,} tokens stay"))
    found = Examination(Verdict.EQUIVALENT)
    if untold := [part.name for part in parts if part.name not in costs]:
        found = Examination(Verdict.UNVERIFIED, reason=f"no count for {', '.join(untold)}")
    listed = [PartCost(part.name, costs.get(part.name)) for part in parts]
    return UpstreamFinding(
        "counts", found.also(*changes), parts=(*listed, PartCost("the rest", rest))
    )


def _unverified(reason: str, *changes: Change) -> UpstreamFinding:
    return UpstreamFinding("counts", Examination(Verdict.UNVERIFIED, reason=reason).also(*changes))


def _losses(parts: Sequence[_Part], costs: dict[str, int]) -> Iterator[Change]:
    for part in (part for part in parts if part.name in costs):
        if (cost := costs[part.name]) <= 0:
            yield part.change("dropped: no tokens counted")
        elif cost < 0.8 * part.words - _SLACK_TOKENS:
            yield part.change(f"shortened: {cost:,} tokens counted for {part.words:,} words")


def _unexplained(answers: Sequence[ResentReply], resender: Resender) -> Iterator[Change]:
    for answer in answers:
        if (count := token_count(seen_in(answer, resender.recorded))) and count.is_too_high:
            kind = f"tokens added: {count.reported:,} counted, and {int(count.at_most):,} explained"
            yield Change("", kind, Verdict.ALTERED)
            return


def _parts_of(request: tr.Transcript) -> Iterator[_Part]:
    texts = [
        (who, part) for who, part in request.parts() if isinstance(part, tr.Text | tr.Document)
    ]
    system = [part for who, part in texts if who is tr.Speaker.SYSTEM]
    spoken = [part for who, part in texts if who is not tr.Speaker.SYSTEM]
    everything = [part for _, part in request.parts()]
    results = tr.of_kind(tr.ToolResult, everything)
    yield from _blanked("system text", system)
    if tools := shown_tools(request):
        places = [tool.node.path for tool in request.tools] + tool_settings(request)
        words = sum(len(tool.description.text.split()) for tool in tools)
        yield _Part("tools", dict.fromkeys(places), words, is_removed=True)
    yield from _blanked(_OLDEST, spoken[: len(spoken) // 2])
    yield from _blanked("the newest messages", spoken[len(spoken) // 2 :])
    calls = [c for c in tr.of_kind(tr.ToolCall, everything) if c.kind is tr.ToolKind.FUNCTION]
    if (words := _words_in(s for c in calls for s in c.inputs()[0].strings())) >= _FEWEST_WORDS:
        emptied: dict[Path, Json] = {
            call.arguments.path: "{}" if call.arguments.text else {}
            for call in calls
            if call.arguments.exists
        }
        yield _Part("tool calls", emptied, words)
    yield from _blanked("tool results", results)
    if media := [_block_at(one.node.path) for one in request.media()]:
        yield _Part("media", dict.fromkeys(media), 0, is_removed=True)


def _block_at(path: Path) -> Path:
    """A medium's bytes may lie some way inside its block, which is an item of a list."""
    return path if isinstance(path[-1], int) or len(path) == 1 else _block_at(path[:-1])


def _blanked(name: str, parts: Sequence[tr.Part]) -> Iterator[_Part]:
    strings = [string for part in parts for string in part.said() if string.text.strip()]
    if (words := _words_in(strings)) >= _FEWEST_WORDS:
        yield _Part(name, {string.path: _BLANK for string in strings}, words)


def _words_in(strings: Iterable[Node]) -> int:
    return sum(max(len(after_thinking(string.text).split()) - 1, 0) for string in strings)
