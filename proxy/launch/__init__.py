"""Start a proxy in one of four ways: `serve`, `run`, `intercept`, or `embedded` in a test.

This package owns the process: its signals, event loop and environment. It may use all the others.
"""
