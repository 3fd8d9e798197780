# MOVED
from .writing import OfferedTool as OfferedTool
from .writing import Prompt as Prompt
from .writing import ToolUse as ToolUse
