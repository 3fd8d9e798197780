"""Start a proxy as a process: `serve`, `run` or `intercept`.

This package owns the process: its signals, event loop and environment. It may use all the others.
"""
