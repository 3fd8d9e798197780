# MOVED
from .sightings import Sources as Sources
