"""Report what a translator left in a form that the other API does not take."""

from collections.abc import Iterator, Sequence

from ...dialects.shape import Role
from ...jsontext.pointers import Path
from ..differences import Difference
from .matching import Pair
from .side import Side


def form_differences(sent: Side, received: Side, pairs: Sequence[Pair]) -> Iterator[Difference]:
    """A kind of flaw that the payload already had is not the translator's, and each counts once."""
    known = {flaw.what for flaw in sent.flaws}
    origins = [(pair.received.path, pair.sent.path) for pair in pairs]
    origins += zip(received.transcript.stop_reasons, sent.transcript.stop_reasons, strict=False)
    for path, what, verdict, _ in received.flaws:
        if what not in known:
            known.add(what)
            place = next((old for new, old in origins if _overlap(new, path)), path)
            yield Difference(place, "broken", verdict, Role.OPAQUE, "form", after=what)


def _overlap(a: Path, b: Path) -> bool:
    return a[: len(b)] == b[: len(a)]
