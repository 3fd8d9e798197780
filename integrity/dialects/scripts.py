# MOVED
from .writing import ReplyScript as ReplyScript
from .writing import ScriptedCall as ScriptedCall
from .writing import ScriptedEvent as ScriptedEvent
from .writing import as_text as as_text
from .writing import with_top_level_settings as with_top_level_settings
from .writing import without_empty as without_empty
