# MOVED
from ..slips import may_be_meant as was_meant

__all__ = ["was_meant"]
