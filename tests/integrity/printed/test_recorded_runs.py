"""With twenty common words as a rule, no source that a real agent read may change.

The shell agent's commands and outputs are recorded as messages, so they are made calls and results.
"""

import json
import lzma
import os
import re
from pathlib import Path

import pytest

from support.client_files import as_read, three_rules

WORDS = """for continue if in is not return the self class
    import from and to of with name value data None"""
PRINTS_SOURCE = re.compile(
    r"^(cat|nl|sed -n|head|tail|grep|rg)\b(?!.*<<)[^&]*\.(py|ts|js|c)\b|^[^ ]*\.(ts|js)$"
)


def calls_and_results(folder):
    for name in ("editing-agent", "shell-agent"):
        for line in lzma.decompress(Path(folder, f"{name}.jsonl.xz").read_bytes()).splitlines():
            calls, command = {}, None
            for message in json.loads(line)["messages"]:
                calls |= {c["id"]: c["function"] for c in message.get("tool_calls") or ()}
                if message["role"] == "tool":
                    call = calls[message["tool_call_id"]]
                    if call["name"] in ("read", "bash"):
                        yield json.loads(call["arguments"]), message["content"]
                elif command and (
                    printed := re.search(r"(?s)<output>\n(.+)</", str(message["content"]))
                ):
                    yield {"command": command[1]}, printed[1]
                command = re.search(r"(?s)```bash\n(.*?)\n```", str(message["content"]))


@pytest.mark.parametrize(("knows_the_call", "most_changed"), [(True, 0), (False, 2)])
def test_no_source_changes(knows_the_call, most_changed):
    if not (folder := os.environ.get("HOPDIFF_CONVERSATIONS")):
        pytest.skip("HOPDIFF_CONVERSATIONS names no folder of .jsonl.xz conversations")
    rules = three_rules(*WORDS.split())[:1]
    sources = [
        (call, printed)
        for call, printed in calls_and_results(folder)
        if PRINTS_SOURCE.search(call.get("command") or call.get("path") or "")
        if "Command exited with code" not in printed
    ]
    changed = [
        c for c, text in sources if as_read(text, c if knows_the_call else "x", rules) != text
    ]
    assert len(sources) > 1_000
    assert len(changed) <= most_changed
