"""Specs, and a model that quotes what reaches it."""

import json
import re

from hopdiff.ab_runs.scripted_replies import ScriptedReply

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
