# MOVED
from .report_formats import sarif as sarif
