"""The quote watch: check what a reply quotes against its request, and keep evidence on each route.

The request is taken as it left the last tap, and the reply as it reached that tap. So neither a
rule's edit nor a tapped hop's change can raise a suspicion about what lies beyond.
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import msgspec

from ...integrity.dialects.registry import DEFAULT_API
from ...integrity.errors import Unreadable
from ...integrity.evidence.lost_lines import how_unseen, why_unseen
from ...integrity.evidence.misquotes import Misquote, find_damaged, find_invented
from ...integrity.evidence.passages import RequestReader, SentLines
from ...integrity.evidence.quoted import Quoted, quotes_in
from ...integrity.evidence.slips import Echo, echoes_in, may_be_meant
from ...integrity.evidence.suspicion import Cases, Evidence, Suspect
from ...integrity.redaction import SECRET, safe_label
from ...integrity.rules.stand_ins import ANY_STAND_IN
from ...integrity.verdicts import Verdict
from ..alerts import Alert
from ..config.settings import Limits
from ..exchange import HOP_TAPS, HOP_WORDS, Exchange
from ..vocabulary import TapName
from .context import context_loss
from .seen import Seen

LESSON = "quotes"

_NOWHERE = "an edit looks for a line that is nowhere in the conversation"
_MOST_OF_A_KIND = 5
_MOST_EXAMPLES = 6
_LARGEST_REQUEST = 16 * 1024 * 1024


def misquotes(seen: Seen) -> Iterator[Alert]:
    exchange = seen.exchange
    is_from_a_client = "client" in exchange.requests and not exchange.is_experiment
    if not (is_from_a_client and exchange.endpoint and exchange.endpoint.is_main):
        return
    body, quotes = exchange.requests[exchange.last_tap].body, list(quotes_in(seen.reply))
    if not (quotes and body) or len(body) > _LARGEST_REQUEST:
        return
    try:
        sent = _lines_at(seen, exchange.last_tap)
        yield from islice(_damaged(seen, quotes), _MOST_OF_A_KIND)
        yield from islice(_invented(seen, quotes, sent), _MOST_OF_A_KIND)
        yield from _suspects(seen, quotes, sent)
    except Unreadable:
        return


def damaged_alert(quote: str | None, sent: str | None, hop: str, conversation: str = "") -> Alert:
    """An agent tries a failed edit again, and one alert says all there is to say."""
    message = f"the reply quotes a line that {HOP_WORDS.get(hop, hop)} had damaged"
    excerpts, once_for = {"quote": quote, "sent": sent}, (conversation, quote, sent, hop)
    return Alert("quote.damaged", message, {"hop": hop}, excerpts, "error", once_for)


def invented_alert(quote: str | None, nearest: str | None, conversation: str = "") -> Alert:
    message = (
        f"{_NOWHERE}; the model made it up, or something beyond the last tap changed what it read"
    )
    excerpts = {"quote": quote, "nearest": nearest}
    return Alert("quote.invented", message, {}, excerpts, once_for=(conversation, quote, nearest))


def suspect_alert(
    lost: str | None,
    instead: str | None,
    examples: Sequence[Mapping[str, str]],
    model: str | None,
    way_to_call: tuple[str | None, str | None],
) -> Alert:
    """`way_to_call` has the API and the base URL of what the exchange was sent on to."""
    shown = [{k: e[k] for k in ("sent", "quote", "exchange")} for e in examples[-_MOST_EXAMPLES:]]
    caveat = (
        "This is a suspicion and not proof: something beyond the last tap may be changing"
        " requests, or the model may have done it"
    )
    lines = "lines that the model quoted"
    bare = f"on this route, one word was lost or changed in several {lines}. {caveat}"
    fields = {"examples": [], "command": "hopdiff blame"}
    excerpts: dict[str, object] = {"lost": lost, "instead": instead, "examples": shown}
    if lost:
        what = f"`{lost}` became `{instead}` in" if instead else f"`{lost}` went missing from"
        excerpts["message"] = f"on this route, {what} {len(examples)} {lines}. {caveat}"
    # A probe needs no ledger and no second path, which the user of a hosted router may lack.
    api, url = way_to_call
    if lost and api and url:
        target = ["--base-url", url, *([] if api == DEFAULT_API else ["--api", api])]
        command = ["hopdiff", "probe", *target, "--model", model or "MODEL", "--word", lost]
        excerpts["command"] = shlex.join(command)
    return Alert("path.suspect", bare, fields, excerpts)


def _damaged(seen: Seen, quotes: Sequence[Quoted]) -> Iterator[Alert]:
    exchange = seen.exchange
    for hop, (before, after) in HOP_TAPS.items():
        found = exchange.hops.get((hop, "request"))
        if found and found.verdict is Verdict.CORRUPTED and after in exchange.requests:
            sides = _lines_at(seen, before), _lines_at(seen, after)
            for one in find_damaged(quotes, *sides):
                quote, sent = _fit_to_show(exchange, one, sides[0])
                yield damaged_alert(quote, sent, hop, seen.conversation)


def _invented(seen: Seen, quotes: Sequence[Quoted], sent: SentLines) -> Iterator[Alert]:
    for one in find_invented(quotes, sent, lambda: seen.request, seen.reply):
        quote, nearest = _fit_to_show(seen.exchange, one, sent)
        alert, loss = invented_alert(quote, nearest, seen.conversation), seen.once(context_loss)
        if loss and (unseen := how_unseen(one.quote, seen.request, loss.fields)):
            message = f"{_NOWHERE}. {why_unseen(unseen, loss.fields)}"
            fields = {"unseen": unseen.value, "command": loss.fields["command"]}
            alert = msgspec.structs.replace(alert, message=message, fields=fields)
        yield alert


def _suspects(seen: Seen, quotes: Sequence[Quoted], sent: SentLines) -> Iterator[Alert]:
    exchange, answer = seen.exchange, seen.reply.text
    echoes = [one for one in echoes_in(quotes, sent) if not may_be_meant(one, sent.newest, answer)]
    seen.echoed = sum(not echo.slip for echo in echoes)
    if any(echo.slip for echo in echoes) and seen.once(context_loss):
        # A model that saw only a part of the request may be guessing at the line.
        echoes = [echo for echo in echoes if not echo.slip]
    if not echoes:
        return
    cases = seen.of_route(Cases)
    # A true quote is evidence only against an open case, which another replica may have opened.
    suspects = _add_what_others_found(seen, cases)
    usable = [fit for echo in echoes if (fit := _as_evidence(echo, exchange, sent))]
    if (evidence := cases.evidence_in(usable, exchange.id)) != Evidence():
        seen.learn(LESSON, evidence)
        # Of two replicas that find the last two pieces at once, one now hears of the other's.
        suspects += _add_what_others_found(seen, cases)
    for suspect in suspects + cases.add(seen.conversation, evidence):
        assert exchange.route and exchange.endpoint
        api, url = exchange.endpoint.dialect.way_to_call(
            exchange.route.next_hop_name, exchange.path
        )
        examples = msgspec.to_builtins(suspect.examples)
        way = api, url and exchange.label(url)
        alert = suspect_alert(suspect.lost, suspect.instead, examples, seen.model, way)
        yield msgspec.structs.replace(alert, once_for=(seen.route, seen.model, suspect.lost))


def _add_what_others_found(seen: Seen, cases: Cases) -> list[Suspect]:
    """Another replica may not have known that it completed a case, so this one reports it too."""
    seen.catch_up(LESSON)
    return [
        suspect
        for lesson in seen.learnt_elsewhere(LESSON, Evidence)
        for suspect in cases.add(lesson.conversation, lesson.value)
        if not lesson.is_resumed
    ]


def _request_reader(limits: Limits) -> RequestReader:
    return RequestReader(limits.watch_bytes // 2)


def _lines_at(seen: Seen, tap: TapName) -> SentLines:
    capture, endpoint = seen.exchange.requests[tap], seen.exchange.endpoint_at(tap)
    if not (endpoint and capture.body):
        return SentLines()
    return seen.of_proxy(_request_reader).read(endpoint, capture.body, capture.outline)


def _needs_hiding(line: str | None, sent: SentLines) -> bool:
    """Say whether the line holds a secret that only the text around it in the request shows."""
    return any(secret in safe_label(line or "") for secret in sent.secrets_in(line or ""))


def _fit_to_show(exchange: Exchange, found: Misquote, sent: SentLines) -> Misquote:
    """Hide a misquote of a secret line, because a near copy would give most of the secret away."""
    if _needs_hiding(found.real, sent):
        return Misquote(SECRET, SECRET)
    return Misquote(exchange.label(found.quote), found.real and exchange.label(found.real))


def _as_evidence(echo: Echo, exchange: Exchange, sent: SentLines) -> Echo | None:
    """A slip is kept with its lines, so it is dropped if the word that was lost may be a key."""
    if not echo.slip:
        return echo
    # A line may have a value on one side and its stand-in on the other, and be quoted truly.
    if ANY_STAND_IN.findall(echo.sent) != ANY_STAND_IN.findall(echo.quoted):
        return None
    real, quoted = exchange.label(echo.sent), exchange.label(echo.quoted)
    is_safe = echo.slip.lost in real and echo.slip.instead in quoted
    if not is_safe or _needs_hiding(echo.sent, sent):
        return None
    return echo._replace(sent=real, quoted=quoted)
