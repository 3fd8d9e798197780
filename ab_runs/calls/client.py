# MOVED
from ..client import Target as Target
