# MOVED
from ..blame_search import Carriers as Carriers
