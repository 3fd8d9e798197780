# MOVED
from .streams import Channel as Channel
from .streams import Delta as Delta
from .streams import Deltas as Deltas
from .streams import End as End
from .streams import continuation as continuation
