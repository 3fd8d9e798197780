# MOVED
from .overviews import Bucket as Bucket
from .overviews import verdicts_over_time as verdicts_over_time
