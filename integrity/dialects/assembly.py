# MOVED
from .streams import Assembly as Assembly
from .streams import Contradiction as Contradiction
from .streams import Flaw as Flaw
from .streams import append_text as append_text
from .streams import child as child
from .streams import in_order as in_order
from .streams import index_of as index_of
from .streams import overlay as overlay
