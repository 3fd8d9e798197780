# MOVED
from ..times import local_time as local_time
from ..times import timestamp as timestamp
