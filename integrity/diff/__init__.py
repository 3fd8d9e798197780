"""Compare two payloads, within one API or across two, and say how much the difference matters.

It works in two steps. Finding the differences is cheap and complete, and settles the verdict.
Describing one (its kind, its line and an excerpt) costs more, so only the few that will be shown
are described. This package may use `dialects`, `spans`, `redaction`, `rules` and `jsontext`.
"""
