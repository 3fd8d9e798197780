# MOVED
from .decisions import NOTHING as NOTHING
from .decisions import Decisions as Decisions
from .decisions import RuleMatch as RuleMatch
from .decisions import SentOn as SentOn
from .decisions import every_match as every_match
from .decisions import find_matches as find_matches
from .decisions import in_order as in_order
from .decisions import merged as merged
from .decisions import replaced as replaced
from .decisions import spans_around as spans_around
from .decisions import watch as watch
from .decisions import without_matches as without_matches
