"""Cut two bodies down to what differs between them, so that they can be shown to a stranger.

`texts` leaves out the lines that both have, and `items` then leaves out whole messages and tools.
Both treat the two sides alike, and `pair` checks that the result still has the same verdict.
"""
