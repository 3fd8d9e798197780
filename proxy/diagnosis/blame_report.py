"""Put a blame into words: the line at each place that it passed, and one sentence on its cause."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...integrity.evidence.causes import Cause, best_sighting
from ...integrity.evidence.lost_lines import why_unseen
from ...integrity.evidence.passages import Passage, readings
from ...integrity.evidence.quotes import ALIKE, LineIndex, Quote
from ...integrity.redaction import SECRET, without_secrets
from ...integrity.verdicts import Verdict
from ..exchange import HOP_WORDS
from .blame_search import Appearance, Blame
from .hidden_keys import secret_notes

_LABELS = {"client": "client sent", "hopdiff": "left hopdiff", "gateway": "left the gateway"}
_NO_BODIES = "ledger.bodies was off"
_RESPELLED = "Values that a rule restores are shown as their stand-ins."


class Stop(NamedTuple):
    place: str
    has_quote: bool
    line: str | None = None  # The line with the quote, or else the nearest one.
    where: str = ""


def sentence(blame: Blame) -> str:
    if blame.first and blame.first.is_clients and blame.is_history_hidden:
        return (
            "The client sent that text. But the upstream keeps earlier turns that the ledger lacks,"
            " so the model may have written it first."
        )
    if blame.first:
        return explanation(blame.first)
    searched, without_bodies = blame.searched, blame.without_bodies
    if not without_bodies:
        return f"None of the {searched:,} stored exchanges carries that text."
    if without_bodies == searched:
        return f"There is nothing to search, because no bodies were stored: {_NO_BODIES}."
    return (
        f"That text is in no stored body, but {without_bodies:,} of the {searched:,} exchanges"
        f" could not be searched, because their bodies were not stored: {_NO_BODIES}."
    )


def explanation(appearance: Appearance) -> str:
    cause, where, from_history, placeholder = appearance.origin
    last_tap = appearance.record.last_tap
    beyond = f"the model wrote it, or a hop beyond the last tap ({last_tap}), which is unobserved"
    if cause is Cause.UPSTREAM and from_history:
        return f"It came in a model's earlier reply, whose exchange is not in the ledger: {beyond}."
    if appearance.unseen:
        why = why_unseen(appearance.unseen, appearance.loss)
        return f"That text first appears in the upstream's reply. {why}"
    if placeholder:
        return (
            f'The model copied {placeholder}, which hopdiff\'s rule "{where}" put in its request.'
        )
    return {
        Cause.RULE: f'hopdiff\'s rule "{where}" made that text, by a replacement that it declared.',
        Cause.GROUNDED: "The client sent that text, so the model did not make it up.",
        Cause.CLIENT: "The client sent that text and the file lacks it: the client changed it, or"
        " the file has changed since.",
        Cause.REQUEST_PATH: f"The client did not send that text: {HOP_WORDS.get(where or '')}"
        " changed the request on its way.",
        Cause.RESPONSE_PATH: "The upstream's reply did not have that text: the gateway changed it.",
        Cause.UPSTREAM: f"That text first appears in the upstream's reply: {beyond}.",
    }[cause]


def stops(blame: Blame) -> list[Stop]:
    quote, source = blame.quote, blame.source
    if blame.first is None:
        return []
    tap_texts = blame.first.tap_texts
    sent = {_LABELS[tap]: texts for tap, texts in tap_texts.requests.items()}
    # A quote with no word, such as ";", resembles no line. So a tap that lacks it shows the line at
    # the same pointer and line number as in the tap that has it.
    anchor = next(filter(None, (best_sighting(quote, t) for t in sent.values())), None)
    place = (anchor.passage.pointer, anchor.line) if anchor and not quote.has_word else None
    found = [_stop(label, quote, texts, place) for label, texts in sent.items()]
    if source is not None:
        like = found[0].line if found and place else None
        found.insert(0, _stop("on disk", quote, [Passage("", source, False)], like=like))
    ending = "reply stopped" if blame.first.record.notes.refused else "reply delivered"
    replies = {"upstream replied": tap_texts.given, ending: tap_texts.delivered}
    for label, texts in replies.items():
        if texts:
            found.append(_stop(label, quote, texts, in_reply=True))
    return found


def note(blame: Blame) -> str | None:
    """Say what a reader should know beside the cause."""
    is_respelled = blame.first and blame.has_stand_ins
    notes = (
        _reading(blame),
        _of_quoted_lines(blame),
        _doubt(blame),
        _of_the_cause(blame),
        _RESPELLED if is_respelled else None,
        _suspected(blame),
        _hidden_key(blame),
    )
    return " ".join(filter(None, notes)) or None


def is_sure(blame: Blame) -> bool:
    """Say whether the ledger rules out that the other side had the quote first, or a lost line.

    The cause of a sentence is in doubt if a line that it quotes has another.
    """
    first = blame.first
    if first and (first.unseen or blame.quoted):
        return False
    may_be_hidden = first and (first.is_clients or first.origin.cause is Cause.UPSTREAM)
    return not (_doubt(blame) or (may_be_hidden and blame.is_history_hidden))


def nearest(blame: Blame) -> list[str]:
    return [_excerpt(line, blame.quote) for line in blame.nearest]


def _reading(blame: Blame) -> str | None:
    if plain := blame.without_marks:
        return (
            "The model wrote that punctuation as part of its code. Without it the text is"
            f" `{_excerpt(plain.quote.bare, plain.quote)}`, whose cause is {plain.origin.cause}."
        )
    if not (blame.is_undressed and blame.first):
        return None
    return f"What was pasted is taken to mean `{_excerpt(blame.quote.bare, blame.quote)}`."


def _of_quoted_lines(blame: Blame) -> str | None:
    causes = "; ".join(
        f"`{_excerpt(line.quote.bare, line.quote)}` is {line.origin.cause}" for line in blame.quoted
    )
    return f"But what it quotes has a cause of its own: {causes}." if causes else None


def _hidden_key(blame: Blame) -> str | None:
    if not (blame.first and any(SECRET in t.text for t in blame.first.sent)):
        return None
    stop = _stop("", blame.quote, blame.first.sent)
    pointer = stop.where.partition(", line ")[0]
    notes = secret_notes(stop.line or "", blame.first.record, "request", pointer)
    return " ".join(notes)


def _doubt(blame: Blame) -> str | None:
    if not (sent := blame.first and blame.first.also_sent_in):
        return None
    return (
        f"This is not sure: the client also sent that text, in {sent.id[:8]}, and the ledger's"
        " times cannot tell which of the two had it first."
    )


def _of_the_cause(blame: Blame) -> str | None:
    match blame.origin.cause:
        case Cause.RULE:
            return "What the rule replaced is never stored, so every tap shows its replacement."
        case Cause.NOT_FOUND:
            return _advice(blame)
        case Cause.UPSTREAM if blame.is_history_hidden:
            return (
                "But the upstream keeps earlier turns that the ledger lacks, and the model may have"
                " read the text there."
            )
        case Cause.UPSTREAM:
            return _misled(blame) or _never_sent(blame)
        case _:
            return None


def _advice(blame: Blame) -> str | None:
    if blame.without_bodies == blame.searched > 0:
        return None
    advice = (
        "Try one line of it. What a rule replaced is never stored. If the rule restores, give"
        " --config."
    )
    if calls := [carrier for carrier in blame.carriers if not carrier.is_from_a_client]:
        advice += (
            " Experiments, and requests that came from no client, were left out. One that has the"
            f" quote's words is --exchange {calls[0].exchange[:8]}."
        )
    return advice


def _suspected(blame: Blame) -> str | None:
    if not (event := blame.suspicion):
        return None
    return (
        f"This route is suspected of losing or changing `{event['lost']}`."
        f" To check that: {event['command']}"
    )


def _misled(blame: Blame) -> str | None:
    """Note that the request was corrupted, since the model may be describing a changed line."""
    assert blame.first
    hops = [hop for hop in blame.first.record.hops if hop.direction == "request"]
    changes = [(h.hop, c) for h in hops for c in h.changes if c.verdict is Verdict.CORRUPTED]
    if not changes:
        return None
    quoted = ((hop, c) for hop, c in changes if c.after and c.after.strip() in blame.quote.text)
    hop, change = next(quoted, changes[0])
    text = f"But {HOP_WORDS[hop]} corrupted the request, which may have misled the model."
    if change.before and change.after:
        text += f" `{change.before.strip()}` became `{change.after.strip()}`."
    return text


def _never_sent(blame: Blame) -> str | None:
    """Note if no line of the file is like the quote, or if the client never sent that line."""
    if blame.source is None or blame.first is None:
        return None
    near = LineIndex(blame.source).nearest(blame.quote.bare)
    if near is None or near.likeness < ALIKE:
        return "No line of the file is like the quote."
    sent = blame.first.tap_texts.requests.get("client", ())
    if best_sighting(Quote(near.text), sent):
        return None
    # The ledger has the line as the rules left it, which may not be how the file spells it.
    likenesses = (likeness for likeness, _, _ in _candidates(near.text, sent, None))
    if blame.first.record.edits and max(likenesses, default=0) >= ALIKE:
        return None
    return f"The client never sent that part of the file (line {near.line})."


def _stop(
    label: str,
    quote: Quote,
    texts: Sequence[Passage],
    place: tuple[str, int] | None = None,
    like: str | None = None,
    in_reply: bool = False,
) -> Stop:
    if seen := best_sighting(quote, texts, in_reply):
        where = seen.passage.pointer if in_reply else _where(seen.passage, seen.line)
        return Stop(label, True, _excerpt(seen.line_text, quote), where)
    best = max(_candidates(like or quote.bare, texts, place), key=lambda c: c[0], default=None)
    if best is None or best[0] < ALIKE:
        return Stop(label, False)
    return Stop(label, False, _excerpt(best[1], quote), best[2])


def _candidates(
    wanted: str, texts: Sequence[Passage], place: tuple[str, int] | None
) -> Iterator[tuple[float, str, str]]:
    for passage in texts:
        for text in readings(passage):
            if place and passage.pointer == place[0] and place[1] <= text.count("\n") + 1:
                yield 101, text.split("\n")[place[1] - 1], _where(passage, place[1])
            elif near := LineIndex(text).nearest(wanted):
                yield near.likeness, near.text, _where(passage, near.line)


def _where(passage: Passage, line: int) -> str:
    return f"{passage.pointer}, line {line}".removeprefix(", ")


def _excerpt(line: str, quote: Quote) -> str:
    line = str(without_secrets(line.strip()))
    start = max(line.find(quote.longest_word) - 80, 0) if len(line) > 200 else 0
    end = start + 200
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
