# MOVED
from .dialect import Provider as Provider
