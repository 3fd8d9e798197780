# MOVED
from ..suspicion import Cases as Cases
from ..suspicion import Evidence as Evidence
from ..suspicion import Example as Example
from ..suspicion import Loss as Loss
from ..suspicion import Suspect as Suspect
from ..suspicion import Suspicions as Suspicions
