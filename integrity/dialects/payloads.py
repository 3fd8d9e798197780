# MOVED
from .endpoint import Decoded as Decoded
from .endpoint import ForeignStream as ForeignStream
from .endpoint import decode_events as decode_events
from .endpoint import framing_of as framing_of
from .endpoint import has_ended as has_ended
from .endpoint import read_payload as read_payload
