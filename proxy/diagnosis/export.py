"""Make the proof of one changed exchange, for whoever runs the hop that changed it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.diff.abridging.pair import Bodies, abridged
from ...integrity.diff.allowances import Allowances
from ...integrity.diff.examination import examine
from ...integrity.errors import InputError
from ...integrity.rules.rule import Rule
from ...integrity.verdicts import Comparison
from ..exchange import HOP_TAPS
from ..ledger.reader import Reader
from ..ledger.records import HopRecord, Record, TapRecord
from .censor import HIDDEN, Censor


class Proof(NamedTuple):
    record: Record
    hop: HopRecord

    taps: tuple[TapRecord, TapRecord]
    endpoints: tuple[Endpoint, Endpoint]
    bodies: Bodies
    """In each of these pairs, what went into the hop comes before what came out."""

    comparison: Comparison
    """This is what `hopdiff diff` says of the `bodies`."""

    is_whole: bool

    censor: Censor
    """The `bodies` have been through it, and whatever is written about them must go through too."""

    @property
    def has_hidden_text(self) -> bool:
        return any(HIDDEN.encode() in body for body in self.bodies)


def proof_of(reader: Reader, record: Record, is_whole: bool, rules: Sequence[Rule]) -> Proof:
    hop = _worst_hop(record)
    names = HOP_TAPS[hop.hop] if hop.direction == "request" else HOP_TAPS[hop.hop][::-1]
    before, after = (record.at(name, hop.direction) for name in names)
    first, second = map(record.endpoint_at, names)
    if not (before and after and first and second):
        raise InputError("only one side of the change was recorded, so there is no pair to show")
    endpoints = first, second
    sent, received = (reader.body_at(record, name, hop.direction) for name in names)

    def compared(bodies: Bodies) -> Comparison:
        return examine(*bodies, endpoints, hop.direction, Allowances(())).comparison()

    if not compared((sent, received)).verdict.is_finding:
        kinds = ", ".join(dict.fromkeys(change.kind for change in hop.changes))
        raise InputError(f"the stored bodies do not show that change ({kinds or hop.reason})")
    censor = Censor(reader, record, rules)
    sent, received = censor.body(sent, first, is_whole), censor.body(received, second, is_whole)
    if not compared((sent, received)).verdict.is_finding:
        raise InputError("that change no longer shows once the rules' matches are hidden")
    # First try to keep only changes as severe as the recorded verdict, which leaves out worse ones
    # that the route allows. If that fails, keep every change.
    cut = partial(abridged, (sent, received), endpoints, hop.direction)
    bodies = (sent, received) if is_whole else cut(hop.verdict) or cut()
    if bodies is None:
        raise InputError(
            "that change no longer shows once the bodies are cut down; --whole writes all of them"
        )
    taps = before, after
    return Proof(record, hop, taps, endpoints, bodies, compared(bodies), is_whole, censor)


def _worst_hop(record: Record) -> HopRecord:
    """Of two that are as bad, the request's is taken, since it may have caused the other."""
    if changed := [hop for hop in record.hops if hop.changes and hop.verdict.is_finding]:
        return max(changed, key=lambda hop: (hop.verdict.severity, hop.direction == "request"))
    raise InputError(
        f"no tapped hop changed exchange {record.id[:8]} (it is {record.verdict}), so there is"
        " nothing to prove; `hopdiff log --verdict corrupted` lists those that were changed."
        " Of a router that is not tapped, the evidence is a probe's or an experiment's report"
    )
