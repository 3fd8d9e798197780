# MOVED
from .overviews import newest_conversations as newest_conversations
from .overviews import turns_of as turns_of
