# MOVED
from .node import Path as Path
from .node import pointer as pointer
from .node import steps_of as steps_of
