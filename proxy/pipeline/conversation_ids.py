# MOVED
from .conversations import ConversationIds as ConversationIds
from .conversations import as_name as as_name
from .conversations import name_in as name_in
