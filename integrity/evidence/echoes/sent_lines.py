# MOVED
from ..passages import RequestReader as RequestReader
from ..passages import SentLines as SentLines
