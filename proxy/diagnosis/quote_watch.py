"""Check what each reply quotes against its request, and keep the evidence against each path.

The request is taken as it left the last tap, and the reply as it reached that tap. So neither a
rule's edit nor a tapped hop's change can raise a suspicion about what lies beyond.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from ...integrity.cache import Cache
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.registry import find_endpoint
from ...integrity.errors import Unreadable
from ...integrity.evidence.echoes.comparison import Echo, echoes_in
from ...integrity.evidence.echoes.damaged import Damaged, find_damaged
from ...integrity.evidence.echoes.findings import Findings
from ...integrity.evidence.echoes.intent import was_meant
from ...integrity.evidence.echoes.invented import Invented, find_invented
from ...integrity.evidence.echoes.reader import Quoted, quotes_in
from ...integrity.evidence.echoes.sent_lines import RequestReader, SentLines
from ...integrity.evidence.echoes.suspicion import Suspicions
from ...integrity.redaction.credentials import SECRET, safe_label
from ...integrity.rules.stand_ins import ANY_STAND_IN
from ...integrity.verdicts import Verdict
from ..config.settings import Limits
from ..exchange import HOP_TAPS, Exchange, TapName

_MOST_FINDINGS = 5
_LARGEST_REQUEST = 16 * 1024 * 1024

_Misquote = TypeVar("_Misquote", Damaged, Invented)


class QuoteWatch:
    """One thread at a time may use it."""

    def __init__(self, limits: Limits) -> None:
        self._requests = RequestReader(limits.watch_bytes // 2)
        self._suspicions = Suspicions()
        self._told = Cache[bool](limits.cache_entries)

    def resume(
        self, route: str | None, model: str | None, conversation: str, found: Findings
    ) -> None:
        """Take up what was found in an exchange before this process started."""
        cases = self._suspicions.of(route, model)
        cases.add(conversation, found.evidence)
        for suspect in found.suspects:
            cases.note_reported(suspect.lost or "")

    def examine(self, exchange: Exchange) -> Exchange:
        """Return the exchange with what was found in it."""
        tap = exchange.last_tap
        request, reply = exchange.requests.get(tap), exchange.replies.get(tap)
        endpoint = _endpoint_at(exchange, tap)
        if not (request and request.body and reply and endpoint and is_worth_watching(exchange)):
            return exchange
        try:
            quotes = list(quotes_in(reply.transcript))
            if not quotes or len(request.body) > _LARGEST_REQUEST:
                return exchange
            sent = self._lines_at(exchange, tap)
            read_request = partial(endpoint.read, request.body, "request")
            invented = find_invented(quotes, sent, read_request, reply.transcript)
            damaged, damaged_again = self._news(self._damaged(exchange, quotes), exchange)
            made_up, made_up_again = self._news(
                (_invented_to_show(one, sent) for one in invented), exchange
            )
            said = reply.transcript.text, sent.newest
            echoes = [echo for echo in echoes_in(quotes, sent) if not was_meant(echo, said)]
            echoes = [echo for echo in echoes if not (echo.slip and _needs_hiding(echo.sent, sent))]
            echoes = [echo for echo in echoes if not _is_about_a_stand_in(echo)]
        except (Unreadable, RecursionError):
            return exchange
        return replace(
            exchange,
            echoed=sum(not echo.slip for echo in echoes),
            quotes=self._with_suspicions(Findings(damaged, made_up), echoes, exchange),
            repeated_quotes=Findings(damaged_again, made_up_again),
        )

    def _with_suspicions(
        self, found: Findings, echoes: Sequence[Echo], exchange: Exchange
    ) -> Findings:
        if not echoes:
            return found
        route = exchange.route.name if exchange.route else None
        cases = self._suspicions.of(route, exchange.model_asked)
        shown = [fit for echo in echoes if (fit := _fit_to_show(echo, exchange))]
        evidence = cases.evidence_in(shown, exchange.id)
        suspects = cases.add(exchange.conversation, evidence)
        return replace(found, suspects=tuple(suspects), evidence=evidence)

    def _damaged(self, exchange: Exchange, quotes: Sequence[Quoted]) -> Iterator[Damaged]:
        for hop, (before, after) in HOP_TAPS.items():
            found = exchange.hops.get((hop, "request"))
            if found and found.verdict is Verdict.CORRUPTED and after in exchange.requests:
                sides = self._lines_at(exchange, before), self._lines_at(exchange, after)
                for one in find_damaged(quotes, hop, *sides):
                    is_secret = _needs_hiding(one.sent, sides[0])
                    yield Damaged(SECRET, SECRET, hop) if is_secret else one

    def _lines_at(self, exchange: Exchange, tap: TapName) -> SentLines:
        capture, endpoint = exchange.requests[tap], _endpoint_at(exchange, tap)
        if not (endpoint and capture.body):
            return SentLines(())
        return self._requests.read(endpoint, capture.body, capture.outline)

    def _news(
        self, found: Iterable[_Misquote], exchange: Exchange
    ) -> tuple[tuple[_Misquote, ...], tuple[_Misquote, ...]]:
        """Return what is new, and what is not.

        An agent tries a failed edit again, and one alert says all there is to say.
        """
        news, repeats = list[_Misquote](), list[_Misquote]()
        for misquote in found:
            is_new = self._told.add(hash((exchange.conversation, misquote)), True)
            if len(kept := news if is_new else repeats) < _MOST_FINDINGS:
                kept.append(misquote.with_texts(exchange.label))
            if len(news) == _MOST_FINDINGS:
                break
        return tuple(news), tuple(repeats)


def is_worth_watching(exchange: Exchange) -> bool:
    is_from_a_client = "client" in exchange.requests and not exchange.is_experiment
    return is_from_a_client and bool(exchange.endpoint and exchange.endpoint.is_main)


def _endpoint_at(exchange: Exchange, tap: TapName) -> Endpoint | None:
    far_path = exchange.gateway.path if tap == "gateway" else None
    return find_endpoint(far_path) if far_path else exchange.endpoint


def _is_about_a_stand_in(echo: Echo) -> bool:
    """A line may have a value on one side and its stand-in on the other, and be quoted truly."""
    return bool(echo.slip) and ANY_STAND_IN.findall(echo.sent) != ANY_STAND_IN.findall(echo.quoted)


def _needs_hiding(line: str | None, sent: SentLines) -> bool:
    """Say whether the line holds a secret that redacting the line by itself would miss.

    Some secrets are recognised only from the text around them in the request.
    """
    return any(secret in safe_label(line or "") for secret in sent.secrets_in(line or ""))


def _invented_to_show(found: Invented, sent: SentLines) -> Invented:
    """Hide a misquote of a secret line, because a near copy would give most of the secret away."""
    return Invented(SECRET, SECRET) if _needs_hiding(found.nearest, sent) else found


def _fit_to_show(echo: Echo, exchange: Exchange) -> Echo | None:
    """A slip is kept with its lines, so it is dropped if the word that was lost may be a key."""
    if not echo.slip:
        return echo
    sent, quoted = exchange.label(echo.sent), exchange.label(echo.quoted)
    is_safe = echo.slip.lost in sent and echo.slip.instead in quoted
    return echo._replace(sent=sent, quoted=quoted) if is_safe else None
