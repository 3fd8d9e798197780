"""Lay out an exchange's way from its client to the upstream, up to where it really stopped."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ...proxy.exchange import Ending
from ...proxy.ledger.records import NO_ANSWER, HopRecord, Record, TapRecord

_SILENT = "gave no answer"
_CUT_BY_HOPDIFF = (Ending.CUT_BY_FAULT.cut_message, Ending.SHUTDOWN.cut_message)


class Station(NamedTuple):
    name: str
    hops: list[HopRecord]  # Its verdicts.
    remark: str = ""
    style: str = ""

    tap: TapRecord | None = None
    gap: str = ""
    """With a `gap` no line leads on to the next station, and these words stand in its place."""

    @property
    def tone(self) -> str:
        changed = [hop.verdict for hop in self.hops if hop.changes]
        return "corrupted" if "corrupted" in changed else "altered" if changed else ""


def stations_of(record: Record) -> list[Station]:
    way = {name: _station(record, name) for name in _names(record)}
    for name, remark in _faults(record, list(way)):
        if name in way:
            way[name] = way[name]._replace(remark=remark, style="stopped")
    for near, far in pairwise(list(way.values())):
        if far.remark == _SILENT:
            way[near.name] = near._replace(gap="no connection, or a lost one")
    return list(way.values())


def _names(record: Record) -> list[str]:
    if record.tally.no_client:
        return ["gateway", "upstream"]
    return ["client", "hopdiff", *["gateway"] * record.has_gateway, "upstream"]


def _station(record: Record, name: str) -> Station:
    if name == "upstream":
        return Station(name, [], "not reached" if record.stopped_at else "unobserved", "unobserved")
    hops, tap = [hop for hop in record.hops if hop.hop == name], record.at(name, "request")
    if name == record.stopped_at:
        # With no hop to cross, a sound verdict would read as if the request had crossed one.
        hops = [hop for hop in hops if name == "gateway" or hop.verdict.is_finding]
        return Station(name, hops, gap="not sent")
    is_unseen = name != "client" and not (tap or record.notes.tried)
    return Station(name, hops, tap=tap, gap="no request was seen" if is_unseen else "")


def _faults(record: Record, names: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each station at which something ended, with the words for that."""
    notes, answering = record.notes, names[2] if names[2:] else "upstream"
    if notes.client_left:
        yield "client", "left before the end"
    if record.stopped_at == "hopdiff":
        yield "hopdiff", "refused the request"
    elif record.stopped_at:
        yield "gateway", "its request was refused"
    elif notes.refused in NO_ANSWER:
        yield answering, _SILENT
    elif notes.refused:
        yield "hopdiff", "stopped the reply" if record.has_reply else "failed"
    elif notes.cut in _CUT_BY_HOPDIFF:
        yield "hopdiff", "cut the reply"
    elif notes.cut:
        yield answering, "its reply came cut"
    elif (record.status or 0) >= 400:
        yield answering, f"answered {record.status}"
    if answering == "gateway" and not record.stopped_at:
        yield from _behind_the_gateway(record)


def _behind_the_gateway(record: Record) -> Iterator[tuple[str, str]]:
    sent = [one for one in record.notes.tried if not one.refused]
    if sent and all((one.status or 0) >= 400 for one in sent):
        # The far tap answers for an upstream that does not.
        is_silent = any(alert.get("reason") in NO_ANSWER for alert in record.alerts)
        yield "upstream", _SILENT if is_silent else f"answered {sent[-1].status}"
