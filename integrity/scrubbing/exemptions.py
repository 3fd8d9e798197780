# MOVED
from .fields import encoded_text as encoded_text
from .fields import encoding_of_text as encoding_of_text
from .fields import is_binary as is_binary
