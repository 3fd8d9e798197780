# MOVED
from .registry import Guess as Guess
from .registry import choose_endpoints as choose_endpoints
from .registry import endpoint_for as endpoint_for
from .registry import guess as guess
