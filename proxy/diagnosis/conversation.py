"""Read a conversation turn by turn: what each request adds, and how it changed its history.

One conversation can hold several threads, such as an agent's own and those of its helpers. So a
request is compared with the earlier turn whose history it shares most of, which need not be the
turn just before it.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from ...integrity.dialects.transcript import Speaker
from ..ledger.reader import Reader
from ..ledger.records import Record
from .said import Reading, Said, read_stored

_MOST_THREADS = 16


class Revision(NamedTuple):
    """Something in the history was rewritten. If it was dropped or put in, one side is None."""

    before: Said | None
    after: Said | None

    @property
    def description(self) -> str:
        said = self.after or self.before
        assert said
        verb = "rewritten" if self.before and self.after else "dropped" if self.before else "added"
        return f"{said.label} {said.name}".rstrip() + f" {verb}"


class Step(NamedTuple):
    record: Record

    request: Sequence[Said]
    """This is what the request adds at the end of the history."""

    reply: Sequence[Said]

    continues: str | None = None
    """The request's history is compared with that of this exchange."""

    revisions: Sequence[Revision] = ()


class _Thread(NamedTuple):
    exchange: str
    said: list[Said]
    keys: list[int]


def steps_of(reader: Reader, oldest_first: Iterable[Record]) -> Iterator[Step]:
    """A rule's replacement or a stand-in is shown where it stood, as the ledger has it."""
    threads = deque[_Thread](maxlen=_MOST_THREADS)
    for record in oldest_first:
        request, reply = (read_stored(reader, record, side) for side in ("request", "response"))
        sent = _Thread(record.id, request.said, list(map(_key, request.said)))
        earlier, shared = _nearest(threads, sent)
        if earlier is None:
            yield Step(record, request.said, reply.said)
        elif _is_kept_upstream(request):
            pairs = zip(sent.said, sent.keys, strict=True)
            news = [s for s, key in pairs if s.speaker != Speaker.SYSTEM or key not in earlier.keys]
            yield Step(record, news, reply.said)
        else:
            news, revisions = _compared(earlier, sent)
            yield Step(record, news, reply.said, earlier.exchange, revisions)
        if earlier and shared > len(earlier.keys) / 2:
            threads.remove(earlier)
        answer = [said for said in reply.said if said.kind not in ("error", "missing", "body")]
        threads.appendleft(_Thread(record.id, sent.said + answer, [*sent.keys, *map(_key, answer)]))


def _key(said: Said) -> int:
    """Whitespace is ignored, because a client may reformat the reply that it sends back."""
    return hash((said.speaker, said.kind, said.name, "".join(said.text.split())))


def _nearest(newest_first: Iterable[_Thread], sent: _Thread) -> tuple[_Thread | None, int]:
    has = set(sent.keys).__contains__
    overlaps = ((thread, sum(map(has, thread.keys))) for thread in newest_first)
    return max([(None, 0), *overlaps], key=lambda overlap: overlap[1])


def _is_kept_upstream(request: Reading) -> bool:
    """A history that the upstream keeps is not sent again, so none of it can have been dropped."""
    return bool(request.transcript.previous_reply or request.transcript.stored_conversation)


def _compared(earlier: _Thread, sent: _Thread) -> tuple[list[Said], list[Revision]]:
    if sent.keys[: len(earlier.keys)] == earlier.keys:
        return sent.said[len(earlier.keys) :], []
    news, revisions = list[Said](), list[Revision]()
    steps = SequenceMatcher(None, earlier.keys, sent.keys, autojunk=False).get_opcodes()
    for step in (step for step in steps if step[0] != "equal"):
        _, old_start, old_end, new_start, new_end = step
        gone, come = earlier.said[old_start:old_end], deque(sent.said[new_start:new_end])
        is_the_end = step is steps[-1]
        for before in gone:
            is_alike = come and come[0].label == before.label
            # At the end, only the model's reply can come back changed. Anything else there is new.
            is_rewritten = is_alike and (before.speaker is Speaker.ASSISTANT or not is_the_end)
            revisions.append(Revision(before, come.popleft() if is_rewritten else None))
        if is_the_end:
            news += come
        else:
            revisions += [Revision(None, after) for after in come]
    return news, revisions
