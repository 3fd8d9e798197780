# MOVED
from ..scripted_replies import ScriptedReply as ScriptedReply
