# MOVED
from .stored import stored_body as stored_body
from .stored import stored_tap_texts as stored_tap_texts
from .stored import stored_transcript as stored_transcript
from .stored import tap_texts_of as tap_texts_of
