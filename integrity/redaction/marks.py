# MOVED
from . import concealed_marks as concealed_marks
