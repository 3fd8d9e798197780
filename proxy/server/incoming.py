# MOVED
from .relay import raw_target as raw_target
from .relay import read_body as read_body
