# MOVED
from ..misquotes import Invented as Invented
from ..misquotes import find_invented as find_invented
