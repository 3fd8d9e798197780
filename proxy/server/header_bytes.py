"""Make aiohttp write each header as the bytes that it read.

HTTP allows a header's value to hold bytes that are not UTF-8. aiohttp reads each such byte as a
lone surrogate, and then drops it when it writes. It has no setting or hook for that, so the one
function through which its client and its server write headers is wrapped.
"""

from aiohttp import http_writer
from multidict import CIMultiDict

from ...integrity.jsontext.unicode import well_formed

_serialize = http_writer._serialize_headers


def keep_header_bytes() -> None:
    http_writer._serialize_headers = _serialize_exactly


def _serialize_exactly(status_line: str, headers: CIMultiDict[str]) -> bytes:
    if status_line.isascii() and "".join(headers.values()).isascii():
        return _serialize(status_line, headers)
    # aiohttp still gets its look at them, because it refuses a line break that would add a header.
    _serialize(
        well_formed(status_line), CIMultiDict((k, well_formed(v)) for k, v in headers.items())
    )
    lines = [status_line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode(errors="surrogateescape")
