# MOVED
from .ranges import UNSPACED as UNSPACED
