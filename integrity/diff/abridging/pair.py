# MOVED
from ..abridged import Bodies as Bodies
from ..abridged import abridged as abridged
