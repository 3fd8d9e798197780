"""Tell people and monitors what happened, through the log, its alerts and the metrics.

This package observes frozen values and changes none. It writes to a stream, and to nothing else.
"""
