# MOVED
from .chosen_passwords import is_stood_in_for as is_stood_in_for
