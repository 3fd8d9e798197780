# MOVED
from .overviews import alerts_of as alerts_of
from .overviews import misquotes as misquotes
from .overviews import newest_alerts as newest_alerts
