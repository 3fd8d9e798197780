# MOVED
from ..delimited import find_fences as find_fences
