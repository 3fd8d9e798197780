"""Keep keys out of everything that is logged or stored.

This never changes traffic, which is the job of `scrubbing`. It may use `rules` and `jsontext`.
"""
