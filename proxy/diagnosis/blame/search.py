# MOVED
from ..blame_search import blame as blame
