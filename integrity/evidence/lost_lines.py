"""Say whether the line that a model misquoted lay in a part of the request that a server lost.

A line that stands in the kept part too was seen. Where no line is like the quote, nothing shows
which line was meant, and so it may have been a lost one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import StrEnum
from functools import partial
from itertools import compress
from typing import Any

from rapidfuzz import fuzz, process

from ..dialects.transcript import Part, Speaker, Transcript
from ..jsontext.node import pointer
from .passages import lines_of, opened
from .quotes import LONGEST_LINE

_MOST_LINES = 20
_BYTES_IN_A_DENSE_TOKEN = 3
_SHORTEST_SENTENCE = 24
_SURELY_MEANT = 70
"""Unrelated lines of one program are often half alike."""


class Unseen(StrEnum):
    """How likely it is that the model never saw a line."""

    PERHAPS = "perhaps"
    PROBABLY = "probably"


_LEAST_FIRST = [None, Unseen.PERHAPS, Unseen.PROBABLY]


def how_unseen(quote: str, request: Transcript, loss: Mapping[str, Any]) -> Unseen | None:
    """`loss` has the fields of the turn's `context.lost`. Return None if the line was kept."""
    if not loss.get("lost"):
        return Unseen.PERHAPS
    sent: dict[str, Unseen | None] = {}
    for text, unseen in _texts(request, loss["lost"], loss["reported"]):
        for line in lines_of(text):
            sent[line] = min(sent.get(line, unseen), unseen, key=_LEAST_FIRST.index)
    quoted = lines_of(quote)
    wrong = [line for line in quoted if line not in sent] or quoted
    found = (_of_the_nearest(line[:LONGEST_LINE], sent) for line in wrong[:_MOST_LINES])
    return max(found, key=_LEAST_FIRST.index, default=Unseen.PERHAPS)


def why_unseen(unseen: Unseen, loss: Mapping[str, Any]) -> str:
    counted = f"The server counted only {loss['reported']:,} tokens of the request (context.lost)"
    if unseen is Unseen.PERHAPS:
        return f"{counted}, and the real line may have been in the part that was lost."
    return (
        f"{counted}, and the real line lay in the part that was probably lost. The model"
        f" probably did not see {loss['lost']['description']}."
    )


def _of_the_nearest(quoted: str, sent: Mapping[str, Unseen | None]) -> Unseen | None:
    """A quote may be a whole line, or a sentence out of a long one."""
    alike = partial(process.extract, quoted, limit=None, score_cutoff=_SURELY_MEANT)
    longer = [line for line in sent if len(line) > len(quoted) >= _SHORTEST_SENTENCE]
    found = alike(list(sent), scorer=fuzz.ratio) + alike(longer, scorer=fuzz.partial_ratio)
    best = max((likeness for _, likeness, _ in found), default=0)
    answers = {sent[line] for line, likeness, _ in found if likeness == best}
    return answers.pop() if len(answers) == 1 else Unseen.PERHAPS


def _texts(
    request: Transcript, lost: Mapping[str, Any], kept_tokens: int
) -> Iterator[tuple[str, Unseen | None]]:
    items = list(request.items(with_tools=True))
    pointers = [pointer(item.part.node.path) for item in items]
    if not {lost["first"], lost["last"]} <= set(pointers):
        return
    dropped = range(pointers.index(lost["first"]), pointers.index(lost["last"]) + 1)
    texts = [_text_of(item.part) for item in items]
    newest = len(items) - len(request.turns[-1].parts)
    # The newest message is never dropped whole. If it does not fit, the system text goes too.
    is_cut, system = not lost["keeps_system"], [i.speaker is Speaker.SYSTEM for i in items]
    last = "\n".join(texts[newest:])
    yield from _cut_from_the_start(last, kept_tokens) if is_cut else [(last, None)]
    room = _BYTES_IN_A_DENSE_TOKEN * kept_tokens - _bytes_in(last, *compress(texts, system))
    for at in reversed(range(newest)):
        if system[at]:
            yield texts[at], Unseen.PERHAPS if is_cut else None
        elif at in dropped:
            yield texts[at], Unseen.PROBABLY
        else:  # The alert names too few messages rather than too many.
            room -= _bytes_in(texts[at])
            yield texts[at], Unseen.PERHAPS if room < 0 else None


def _text_of(part: Part) -> str:
    return "\n".join(text for string in part.strings() for _, text in opened(string, True))


def _bytes_in(*texts: str) -> int:
    return sum(len(text.encode(errors="replace")) for text in texts)


def _cut_from_the_start(text: str, kept_tokens: int) -> Iterator[tuple[str, Unseen | None]]:
    """With any tokenizer, a word takes at least one token, and a token at least one byte."""
    stretches = defaultdict[Unseen | None, list[str]](list)
    words_after = bytes_from_here = 0
    for line in reversed(text.split("\n")):
        bytes_from_here += _bytes_in(line) + 1
        unseen = Unseen.PROBABLY if words_after >= kept_tokens else Unseen.PERHAPS
        stretches[unseen if bytes_from_here > kept_tokens else None].append(line)
        words_after += len(line.split())
    return (("\n".join(reversed(lines)), unseen) for unseen, lines in stretches.items())
