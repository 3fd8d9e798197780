"""Read what a flow needs from the bodies that its taps captured."""

from collections.abc import Iterable, Mapping

from ...integrity.digests import Digests
from ...integrity.redaction.bodies import credentials_in
from ...integrity.redaction.credentials import is_distinctive
from ..exchange import HOP_TAPS, Capture, HopName, TapName


def digests_around(hop: HopName, captures: Mapping[TapName, Capture]) -> dict[TapName, Digests]:
    return {tap: captures[tap].digests for tap in HOP_TAPS[hop] if tap in captures}


def keys_in_bodies(captures: Iterable[Capture]) -> list[str]:
    bodies = {capture.body for capture in captures}
    return [key for body in bodies if body for key in credentials_in(body) if is_distinctive(key)]
