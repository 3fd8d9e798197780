# MOVED
from ..quoted import Quoted as Quoted
from ..quoted import Stance as Stance
from ..quoted import quotes_in as quotes_in
from ..quoted import quotes_in_answer as quotes_in_answer
