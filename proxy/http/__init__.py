"""HTTP as values: which headers cross a hop, which ones vouch for a body, and hopdiff's refusals.

There is no server or client here. This package may use only `integrity`.
"""
