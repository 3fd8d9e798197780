# MOVED
from .server import Renderer as Renderer
