# MOVED
from ..misquotes import Damaged as Damaged
from ..misquotes import find_damaged as find_damaged
