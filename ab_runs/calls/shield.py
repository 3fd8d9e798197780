# MOVED
from ..shield import Shield as Shield
