# MOVED
from ..abridged import CONTEXT_LINES as CONTEXT_LINES
