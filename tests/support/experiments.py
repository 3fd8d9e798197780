"""Specs, a model that quotes what reaches it, and mishaps that may befall a saved folder."""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest.mock import patch

from hopdiff.ab_runs.scripted_replies import ScriptedReply

from .commands import HOPDIFF, Result

CASE = '[[case]]\nname = "loop"\nfiles = ["a.js"]\n'


def faithful(received):
    """Quotes the line with `x.skip`, as it arrived."""
    quote = re.search(r"if \(x\.skip\)[^\\]*", received.body.decode())[0]
    return ScriptedReply(json.dumps({"file": "a.js", "line": 2, "quote": quote, "claim": "c"}))


def arm(name, upstream, more="", api="openai-chat", model="m"):
    url = upstream.url + ("/v1" if api.startswith("openai") else "")
    return (
        f'[[arm]]\nname = "{name}"\napi = "{api}"\nbase_url = "{url}"\nmodel = "{model}"\n{more}\n'
    )


def on_a_read_only(folder, *arguments):
    """Run the command, and check that the folder is as it was. Root must give up its override."""
    before = {file: file.read_bytes() for file in folder.iterdir()}
    modes_apply = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    folder.chmod(0o555)
    ran = subprocess.run([*modes_apply, HOPDIFF, *arguments], capture_output=True, text=True)
    assert folder.stat().st_mode & 0o777 == 0o555
    folder.chmod(0o755)
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
    return Result(ran.returncode, ran.stdout, ran.stderr)


@contextmanager
def ctrl_c_at_save(number):
    """It comes when that file has been written, and has not yet taken the old one's place."""
    saves, replace = count(1), Path.replace

    def interrupted(draft, target):
        if next(saves) == number:
            raise KeyboardInterrupt
        return replace(draft, target)

    with patch.object(Path, "replace", interrupted):
        yield
