"""Say where the matches that a recorded exchange sent on had come from."""

from contextlib import suppress

from ...integrity.errors import InputError
from ...integrity.scrubbing.sources import Sources
from ..ledger.reader import Reader
from ..ledger.records import Place, Record


def sources_of(reader: Reader, record: Record) -> list[tuple[Place, str | None]]:
    """Return each recorded place with its tool call or file, if the stored request tells that.

    This is worked out when it is read, so that no turn pays for it and no record repeats it.
    """
    places, endpoint = record.notes.sent_on, record.endpoint_at("client")
    if places and endpoint:
        with suppress(InputError):
            sources = Sources(endpoint, reader.body_at(record, "client", "request"))
            return [(place, sources.of(place.pointer, place.line)) for place in places]
    return [(place, None) for place in places]
