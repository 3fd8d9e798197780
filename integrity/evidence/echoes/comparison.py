# MOVED
from ..slips import Echo as Echo
from ..slips import echoes_in as echoes_in
