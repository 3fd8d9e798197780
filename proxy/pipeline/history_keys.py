# MOVED
from .conversations import History as History
