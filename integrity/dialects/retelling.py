# MOVED
from .writing import prompt_of as prompt_of
