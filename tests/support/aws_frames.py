"""AWS's binary frames, written without hopdiff's own writer."""

import json
import struct
from zlib import crc32


def frame(headers, payload, other_headers=b""):
    written = other_headers + b"".join(
        bytes([len(name)]) + name.encode() + b"\7" + len(value).to_bytes(2) + value.encode()
        for name, value in headers.items()
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(written) + len(data), len(written))
    whole = prelude + crc32(prelude).to_bytes(4) + written + data
    return whole + crc32(whole).to_bytes(4)


def event_frame(name, **payload):
    """Bedrock pads each event, and AWS's format has headers of other types than strings."""
    a_flag_and_a_time = b"\1f\0" + b"\1t\10" + bytes(8)
    headers = {":message-type": "event", ":event-type": name}
    return frame(headers, payload | {"p": "abcdefg"}, a_flag_and_a_time)


def exception_frame(message):
    headers = {":message-type": "exception", ":exception-type": "throttlingException"}
    return frame(headers, {"message": message})
