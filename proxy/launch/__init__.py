"""The ways to start a proxy: `serve`, `run`, `intercept`, and `embedded` in somebody's test.

This package owns the process: its signals, event loop and environment. It may use all the others.
"""
