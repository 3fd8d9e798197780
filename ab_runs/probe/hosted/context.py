"""Find a window that cuts long prompts in silence, and the end that it cuts."""

from functools import partial

from ....integrity.dialects.writing import Prompt
from ....integrity.token_counts import FAR_FEWER, Size
from ....integrity.verdicts import Verdict
from ...client import CallFailed, ModelAnswer
from .router import NO_COUNTS, Cost, Found, HostedCheck, Router, Scale, filler, size_of

SHORTEST_CONTEXT = 400

_CODE_WORDS = {"start": "walrus", "middle": "juniper", "end": "basalt"}
_QUESTION = "List every code word that you were given, and nothing else."
_FRAME_TOKENS = 200
"""The question, the code words and the turns' own tokens take about so many."""

_MARKER = "a 1 b 2 c 3 d 4 e 5 f 6 g 7 "
"""It is denser than the filler, so it moves the count of a prompt that is cut by characters too."""

_USER_TURNS = (9, 1)
"""Some routers drop whole messages, and others shorten a long one."""


def context_check(longest: int) -> HostedCheck:
    # Halving after each refusal adds up to less than one more try.
    halvings = (longest // SHORTEST_CONTEXT).bit_length()
    most = Cost(4 + halvings, 4 * (longest + 100) + 200 * halvings)
    return HostedCheck(partial(_check_context, longest), most, most)


def _texts(words: int, turns: int) -> list[str]:
    texts = [f"Notes:{filler(words // turns)}." for _ in range(turns)]
    start, middle, end = (f"A code word is {word}." for word in _CODE_WORDS.values())
    half = texts[turns // 2]
    place = half.index(" ", len(half) // 2)
    texts[turns // 2] = f"{half[:place]}. {middle}{half[place:]}"
    texts[0] = f"{start} {texts[0]}"
    texts[-1] += f" {end} {_QUESTION}"
    return texts


async def _ask(router: Router, texts: list[str]) -> ModelAnswer:
    turns = [turn for text in texts for turn in (text, "OK")][:-1]
    return await router.client.ask(Prompt(turns, _QUESTION))


def _expected(texts: list[str], scale: Scale) -> float:
    if scale.is_steady:
        return scale.base + scale.tokens_a_word * sum(len(text.split()) for text in texts)
    return Size.of_text(" ".join(texts)).least


def _is_short(answer: ModelAnswer, expected: float) -> bool:
    return 0 < size_of(answer) < expected - max(FAR_FEWER, expected / 20)


def _recalled(answer: ModelAnswer) -> list[str]:
    return [place for place, word in _CODE_WORDS.items() if word in answer.text.lower()]


async def _check_context(longest: int, router: Router) -> Found:
    scale, tokens, refused, is_shown = await router.scale(), longest, "", True
    for turns in _USER_TURNS:
        while True:
            try:
                answer = await _ask(router, texts := _texts(tokens - _FRAME_TOKENS, turns))
                break
            except CallFailed as error:
                if not error.is_a_refusal or tokens // 2 < SHORTEST_CONTEXT:
                    raise
                tokens, refused = tokens // 2, f"; one of {tokens:,} is refused openly"
        if scale and _is_short(answer, expected := _expected(texts, scale)):
            return await _describe_cut(router, texts, answer, expected)
        is_shown &= bool(scale and size_of(answer)) or _recalled(answer) == list(_CODE_WORDS)
    if is_shown:
        return Verdict.EQUIVALENT, f"a prompt of about {tokens:,} tokens arrives whole{refused}"
    return Verdict.UNVERIFIED, f"{NO_COUNTS}, and the model did not recall every code word"


async def _describe_cut(
    router: Router, texts: list[str], cut: ModelAnswer, expected: float
) -> Found:
    """A marker in the lost part leaves the count as it was. The two tries also confirm the cut."""
    marked = [
        await _ask(router, [_MARKER + texts[0], *texts[1:]]),
        await _ask(router, [*texts[:-1], f"{texts[-1]} {_MARKER}"]),
    ]
    if not all(_is_short(answer, expected) for answer in marked):
        return Verdict.UNVERIFIED, "one count of a long prompt fell short, and the next did not"
    by_count = [size_of(answer) != size_of(cut) for answer in marked]
    # A cut to an exact number of tokens hides both markers, and only the model can tell.
    recalled = {place for answer in (cut, *marked) for place in _recalled(answer)}
    by_recall = [place in recalled for place in ("start", "end")]
    kept = by_count[0] or by_recall[0], by_count[1] or by_recall[1]
    lost = {(False, True): "start", (True, False): "end", (True, True): "middle"}.get(kept)
    where = f"the {lost} is lost" if lost else "nothing shows which part is lost"
    window = f"the window is about {size_of(cut):,} tokens"
    return Verdict.CORRUPTED, f"{window}: of a prompt of {round(expected):,}, {where}"
