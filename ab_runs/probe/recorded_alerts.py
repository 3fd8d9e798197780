"""Say whether each alert of a record happens again when its request is sent again."""

from collections.abc import AsyncIterator

import msgspec

from ...integrity.digests import Digests
from ...integrity.token_counts import Size, TokenCount
from ...proxy.alerts import Alert
from ...proxy.checks import CHECKS
from ...proxy.checks.seen import Remembered, Seen
from ...proxy.config.settings import Limits
from ...proxy.exchange import Capture, Exchange, Reply
from ...proxy.vocabulary import LogEvent
from ..client import encode
from .recorded import Recorded, Resender, ResentReply

_OF_A_WHOLE_REPLY = ("reply.empty", "reply.malformed", "reply.off_spec")


class Recurrence(msgspec.Struct, frozen=True):
    event: str

    again: bool | None
    """None if these calls cannot tell."""

    reason: str


def needs_a_whole_reply(recorded: Recorded) -> bool:
    return any(alert["event"] in _OF_A_WHOLE_REPLY for alert in recorded.record.alerts)


async def recurrences(resender: Resender, first: ResentReply) -> AsyncIterator[Recurrence]:
    recorded = resender.recorded
    whole = await resender.send(recorded.body) if needs_a_whole_reply(recorded) else first
    for alert in recorded.record.alerts:
        event = alert["event"]
        if event in ("context.lost", "tokens.unexplained"):
            again, reason = _by_its_count(alert, first, recorded)
        elif event == "model.changed":
            again, reason = _by_its_model(alert, first, recorded)
        elif event == "cache.lost":
            again, reason = _by_its_cache(await resender.ask(recorded.body))
        elif event in (*_OF_A_WHOLE_REPLY, "history.changed"):
            again, reason = _by_its_check(alert, whole, resender)
        else:
            continue
        yield Recurrence(event, again, recorded.target.conceal(reason))


def seen_in(answer: ResentReply, recorded: Recorded) -> Seen:
    """Give the checks an answer as they would get it from the proxy, with no turn before it."""
    capture, assembly = Capture(Digests(), answer.content), answer.assembly
    sent = Capture(Digests(), encode(answer.sent), envelope=recorded.endpoint.request.envelope)
    exchange = Exchange(
        id=recorded.record.id,
        conversation=recorded.record.conversation,
        is_conversation_named=True,
        is_experiment=True,
        started=0,
        route=None,
        method="POST",
        path=recorded.record.path,
        endpoint=recorded.endpoint,
        model_asked=recorded.record.model_asked,
        keys=(),
        requests={"client": sent},
        replies={"client": Reply(capture, None, answer.transcript, assembly, assembly.ended)},
        status=answer.status,
    )
    return Seen(exchange, Remembered([], Limits()))


def _raised(event: str, answer: ResentReply, recorded: Recorded) -> list[Alert]:
    check = next(check for check, events in CHECKS.items() if event in events)
    return list(check(seen_in(answer, recorded)))


def _by_its_count(
    alert: LogEvent, answer: ResentReply, recorded: Recorded
) -> tuple[bool | None, str]:
    """The alert's own bounds hold, since they may rest on the turns before it."""
    if not answer.tokens:
        return None, "the server gives no count now"
    reason = f"the server counts {answer.tokens:,} tokens now, and counted {alert['reported']:,}"
    bounds = {name: alert[name] for name in ("at_least", "at_most") if name in alert}
    count = TokenCount(answer.tokens, Size(), 0, 0, **bounds)
    if recorded.left_out and answer.tokens != alert["reported"]:
        return None, f"{reason} with what was left out"
    return count.is_too_low or count.is_too_high, reason


def _by_its_model(
    alert: LogEvent, answer: ResentReply, recorded: Recorded
) -> tuple[bool | None, str]:
    if not (model := answer.transcript.model):
        return None, "the reply names no model now"
    again = model == alert["answered"] or bool(_raised(alert["event"], answer, recorded))
    return again, f"{model} answers now"


def _by_its_cache(second: ResentReply) -> tuple[bool | None, str]:
    cached = second.transcript.usage.cached_tokens
    if second.has_failed or cached is None:
        return None, "the server does not say what it read from its cache"
    return not cached, f"sent twice, the request had {cached:,} tokens read from the cache"


def _by_its_check(
    alert: LogEvent, answer: ResentReply, resender: Resender
) -> tuple[bool | None, str]:
    for raised in _raised(alert["event"], answer, resender.recorded):
        if raised.fields.get("kind") == alert.get("kind"):
            return True, "the new reply shows it too"
    if answer.has_failed:
        return None, resender.failure(answer)
    return False, "one new reply does not show it; `hopdiff ab init --exchange` tries many"
