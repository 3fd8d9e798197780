# MOVED
from .views import MAY_BE_COLOURED as MAY_BE_COLOURED
from .views import uncoloured as uncoloured
from .views import unescaped as unescaped
