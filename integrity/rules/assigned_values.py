# MOVED
from .stand_ins import is_stood_in_for as is_stood_in_for
