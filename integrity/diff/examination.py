# MOVED
from .compare import Examination as Examination
from .compare import examine as examine
