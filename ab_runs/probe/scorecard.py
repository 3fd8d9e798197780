# MOVED
from . import Scorecard as Scorecard
