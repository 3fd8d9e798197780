"""Remember the requests that ended without an answer, because a gateway may still send them on.

If one were forgotten, it would be taken for a damaged form of whichever request is most like it.
"""

import time
from collections import deque
from collections.abc import Iterator

from .pairing import Request

_SECONDS = 900
_MOST_REQUESTS = 1_000
_MOST_BYTES = 64 * 1024 * 1024


class Abandoned:
    def __init__(self) -> None:
        self._kept: deque[tuple[float, Request]] = deque()
        self._size = 0

    def add(self, request: Request) -> None:
        request.is_abandoned = True
        self._kept.append((time.monotonic(), request))
        self._size += len(request.body)
        self._forget_the_oldest()

    def __iter__(self) -> Iterator[Request]:
        self._forget_the_oldest()
        return (request for _, request in self._kept)

    def _forget_the_oldest(self) -> None:
        kept, too_old = self._kept, time.monotonic() - _SECONDS
        while kept and (
            len(kept) > _MOST_REQUESTS or self._size > _MOST_BYTES or kept[0][0] < too_old
        ):
            self._size -= len(kept.popleft()[1].body)
