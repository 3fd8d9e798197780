# MOVED
from .stream import ChunkFrames as ChunkFrames
from .stream import EventFrames as EventFrames
