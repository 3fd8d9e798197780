# MOVED
from .log import queue_to as queue_to
