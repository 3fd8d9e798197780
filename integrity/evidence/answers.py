# MOVED
from .findings import declines as declines
from .findings import json_values as json_values
from .findings import values_with_leads as values_with_leads
from .findings import without_thinking as without_thinking
