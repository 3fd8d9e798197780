# MOVED
from .settings import RuleSettings as RuleSettings
