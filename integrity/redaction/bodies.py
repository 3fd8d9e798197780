# MOVED
from . import conceal as conceal
from . import credentials_in as credentials_in
