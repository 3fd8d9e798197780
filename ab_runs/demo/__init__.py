"""Replay the founding incident as an experiment over loopback sockets.

This package runs `experiment` against a stand-in auditor, unless it is given a real model.
"""

from importlib.resources import files

SOURCE_NAME = "agent.js"


def source_text() -> str:
    return files(__name__).joinpath(SOURCE_NAME).read_text("utf-8")
