"""Play two scenes over loopback sockets, with a stand-in auditor or with a real model.

`incident` is the founding incident as an experiment, where a tap sees the damage.
`hidden_router` has the same fault beyond the last tap, where only the replies show it.
"""

from importlib.resources import files

SOURCE_NAME = "agent.js"


def source_text() -> str:
    return files(__name__).joinpath(SOURCE_NAME).read_text("utf-8")
