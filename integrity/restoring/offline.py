# MOVED
from ..scrubbing.dry_run import spellings_of as spellings_of
from ..scrubbing.dry_run import with_stand_ins as with_stand_ins
