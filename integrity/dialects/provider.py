# MOVED
from .dialect import Provider as Provider
from .dialect import Regions as Regions
