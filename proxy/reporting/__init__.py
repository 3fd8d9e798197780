"""Tell people and monitors what happened, through the log, metrics and traces.

This package observes frozen values and changes none. It writes to a stream, and `tracing` alone
opens a connection.
"""
