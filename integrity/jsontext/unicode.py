# MOVED
from .values import LINE_BREAKS as LINE_BREAKS
from .values import well_formed as well_formed
