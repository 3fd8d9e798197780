"""Which headers cross a hop or vouch for a body, and how hopdiff refuses.

There is no server or client here. This package may use only `integrity`.
"""
