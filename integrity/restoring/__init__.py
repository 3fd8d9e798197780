"""Turn the stand-ins in a reply back into their values, and prove that nothing else changed.

`scope` says what each stand-in stands for. `restorer` takes a reply's bytes. It hands each event to
`splicing`, which waits while a stand-in may be unfinished. `check` is a second opinion, and
shares no code with either. This package may use `scrubbing` and all that it may.
"""
