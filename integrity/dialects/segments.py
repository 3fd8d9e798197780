# MOVED
from .shape import Form as Form
from .shape import Segment as Segment
from .shape import Within as Within
from .shape import all_segments as all_segments
from .shape import segments as segments
