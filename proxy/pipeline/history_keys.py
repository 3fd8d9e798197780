# MOVED
from .conversations import HistoryKeys

History = HistoryKeys
