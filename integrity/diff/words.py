# MOVED
from .alignment import word_diff as word_diff
