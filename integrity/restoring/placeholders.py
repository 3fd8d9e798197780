# MOVED
from .tokens import find_placeholders as find_placeholders
from .tokens import is_in_request as is_in_request
