"""Review code: a model drafts findings, the gate culls them, and a person signs off.

This package calls through `calls`, reads the source tree, and writes only into its own folder.
"""
