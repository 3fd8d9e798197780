# MOVED
from .settings import Address as Address
from .settings import is_loopback as is_loopback
from .settings import parse_url as parse_url
