"""Get a recorded request ready to be sent again, to arms of any API."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.registry import MAIN_ENDPOINTS
from ...integrity.dialects.shape import Noun
from ...integrity.dialects.transcript import Setting, Transcript
from ...integrity.dialects.writing import prompt_of
from ...integrity.diff.allowances import Allowances
from ...integrity.diff.compare import examine
from ...integrity.diff.differences import Difference, Happening
from ...integrity.errors import InputError
from ...integrity.evidence.causes import best_sighting
from ...integrity.evidence.passages import Passage, passages
from ...integrity.evidence.quotes import Quote
from ...integrity.jsontext.node import Node
from ...integrity.jsontext.values import Json, decode_text, parse
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.dry_run import spellings_of
from ...integrity.verdicts import Direction, Verdict
from ...proxy.diagnosis.stored import stored_body, stored_tap_texts, stored_transcript
from ...proxy.ledger.needles import may_carry
from ...proxy.ledger.reader import Filters, Reader, open_ledger
from ...proxy.ledger.records import Record
from ...proxy.ledger.search import Search
from ..client import encode
from .spec import ArmSpec, CaseSpec


@dataclass(frozen=True)
class Replay:
    recorded: Json
    """The request as the ledger has it."""

    texts: Sequence[Passage]
    """All that the model is given to read."""

    bodies: Mapping[str, Json]
    headers: Mapping[str, Mapping[str, str]]
    altered: Mapping[str, list[str]]
    lost: Mapping[str, list[Setting]]
    """These four are keyed by arm. The last two are as in `PlannedCase`."""

    warnings: Sequence[str]


def load_replay(
    case: CaseSpec, arms: Sequence[ArmSpec], ledger: str | None, rules: Sequence[Rule]
) -> Replay:
    with open_ledger(ledger) as reader:
        record = reader.with_its_request(reader.find(str(case.exchange)))
        recorded = parse(decode_text(reader.body_at(record, "client", "request")))
        if not (endpoint := record.endpoint_at("client")) or not endpoint.is_main:
            raise InputError("that exchange did not ask a model for a reply")
        if case.quote and not was_ever_replied(reader, record, case.quote, rules):
            raise InputError("no recorded reply has that quote; correct it, or leave it out")
        asked = endpoint.transcript(recorded, "request")
        turns = _kept_turns(reader, record, asked)
        earlier = [(_body_of(reader, t, "request"), _body_of(reader, t, "response")) for t in turns]
    body = endpoint.dialect.writer.standing_alone(recorded, earlier)
    if wrapping := endpoint.dialect.wrapping:
        inner = wrapping.without_addresses(Node(body).at(*wrapping.request_at).value)
        body = {key: value for key, value in inner.items() if key not in wrapping.in_headers}
        endpoint = MAIN_ENDPOINTS[wrapping.usual.name]
    request = endpoint.transcript(body, "request")
    if request.stored_context and not (case.quote or case.fabricated_if):
        raise InputError("the upstream keeps a part of that request, so give a quote to look for")
    own_api = [arm.name for arm in arms if MAIN_ENDPOINTS[arm.api] is endpoint]
    bodies, altered, lost = dict.fromkeys(own_api, body), {}, {}
    for arm in (arm for arm in arms if arm.name not in own_api):
        bodies[arm.name], altered[arm.name], lost[arm.name] = _translated(body, endpoint, arm)
    headers = dict.fromkeys(own_api, record.notes.feature_headers)
    warnings = list(_warnings(request, bool(asked.stored_conversation and not earlier), case))
    return Replay(recorded, passages(request), bodies, headers, altered, lost, warnings)


def was_ever_replied(reader: Reader, record: Record, quote: str, rules: Sequence[Rule]) -> bool:
    return any(_was_replied(reader, record, Quote(one)) for one in spellings_of(quote, rules))


def _was_replied(reader: Reader, record: Record, quote: Quote) -> bool:
    def is_in_reply(one: Record) -> bool:
        texts = stored_tap_texts(reader, one)
        return bool(best_sighting(quote, [*texts.delivered, *(texts.given or ())], in_reply=True))

    if is_in_reply(record):
        return True
    carriers = Search(reader, may_carry(quote)).oldest_first(Filters())
    return any(is_in_reply(reader.find(c.exchange)) for c in carriers if c.is_in_reply)


def _kept_turns(reader: Reader, record: Record, request: Transcript) -> list[Record]:
    """Return the exchanges that the upstream put before this one, if the ledger has them all."""
    if not (request.previous_reply or request.stored_conversation):
        return []
    finished = (turn for turn in reader.turns_before(record) if not turn.notes.pending)
    answered = [reader.with_its_request(turn) for turn in finished if turn.notes.reply_id]
    turns, wanted = list[Record](), request.previous_reply
    for turn in reversed(answered):
        asked = stored_transcript(reader, turn, "client", "request")
        is_in_it = request.stored_conversation == asked.stored_conversation != ""
        if (is_in_it or turn.notes.reply_id == wanted) and not turn.lacks_its_bodies:
            turns.insert(0, turn)
            wanted = asked.previous_reply
    return [] if wanted else turns


def _body_of(reader: Reader, record: Record, direction: Direction) -> Json:
    return parse(decode_text(stored_body(reader, record, "client", direction) or b"{}"))


def _translated(
    body: Json, endpoint: Endpoint, arm: ArmSpec
) -> tuple[Json, list[str], list[Setting]]:
    other = MAIN_ENDPOINTS[arm.api]
    translation = other.dialect.writer.request(prompt_of(endpoint.transcript(body, "request")))
    sides = encode(body), encode(translation) + b" "  # Equal bytes would not be read at all.
    strict = examine(*sides, (endpoint, other), "request", Allowances(()))
    # A writer adds a token cap only for an API that refuses a request without one.
    required = Happening.ADDED, Setting.MAX_TOKENS
    differences = [d for d in strict.differences if (d.what, d.noun) != required]
    found = strict.with_differences(map(_with_thinking_excused, differences)).comparison()
    if found.verdict.severity > Verdict.ALTERED.severity:
        why = found.reason or f"{found.changes[0].kind} at {found.changes[0].pointer}"
        raise InputError(
            f'it was recorded in {endpoint.dialect.name}, and in {arm.api} for arm "{arm.name}" it'
            f" would be {found.verdict}: {why}"
        )
    kinds = list(dict.fromkeys(change.kind for change in found.changes))
    dropped = {d.noun for d in differences if d.what is Happening.DROPPED}
    return translation, kinds, [setting for setting in Setting if setting in dropped]


def _with_thinking_excused(found: Difference) -> Difference:
    """A signature holds only for the model that gave it, so a replay never translates thinking."""
    is_thinking = found.what is Happening.DROPPED and found.noun in (Noun.REASONING, Noun.SIGNATURE)
    return found._replace(verdict=Verdict.ALTERED) if is_thinking else found


def _warnings(request: Transcript, lacks_its_conversation: bool, case: CaseSpec) -> Iterator[str]:
    if lacks_its_conversation:
        yield "it is sent without its stored conversation, of which the ledger has no earlier turn."
    if not case.quote and list(request.media()):
        yield "it has an image or a file, and a line that is quoted from that counts as fabricated."
