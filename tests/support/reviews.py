"""A small project under review, and a model whose findings and opinions a test chooses."""

import asyncio
import json
import re

from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply

from .commands import hopdiff_here


def finding(quote, claim, **others):
    return {"quote": quote, "claim": claim, **others}


class Project:
    def __init__(self, root, upstream):
        self.root, self.out, self.upstream = root, root / ".hopdiff-review", upstream
        self.model = ("--base-url", f"{upstream.url}/v1", "--model", "m")
        self.drafts = {}
        """A file's name gives its findings, or None for a draft that fails."""

        self.refuted = self.unverifiable = ()
        self.drafted, self.verified = [], []
        """These are the files drafted and the questions verified in the latest run."""

        upstream.reply = self._reply

    def write(self, name, text):
        (self.root / name).write_text(text)

    def sarif(self):
        return json.loads((self.out / "review.sarif").read_text())["runs"][0]

    def state(self):
        return json.loads((self.out / "review.json").read_text())

    async def review(self, *arguments, answers=None, lenses=("bugs",), as_json=True):
        """`answers` has a letter for each finding that is offered for sign-off."""
        self.drafted, self.verified = [], []
        words = ["review", *arguments, *self.model, *(f"--lens={lens}" for lens in lenses)]
        words += ["--json"] * as_json + ["--sign-off"] * bool(answers)
        typed = "\n".join(answers or "") + "\n"
        return await asyncio.to_thread(hopdiff_here, *words, stdin=typed)

    def _reply(self, received):
        question = received.json["messages"][-1]["content"]
        if b"Argue that" in received.body:
            self.verified.append(question)
            if any(claim in question for claim in self.unverifiable):
                return web.json_response({}, status=400)
            verdict = "drop" if any(claim in question for claim in self.refuted) else "keep"
            return ScriptedReply(json.dumps({"verdict": verdict, "refutation": "It is checked."}))
        file = re.search(r"\w+\.\w+", question)[0]
        self.drafted.append(file)
        if (findings := self.drafts.get(file, [])) is None:
            return web.json_response({}, status=400)
        return ScriptedReply(json.dumps({"findings": findings}))


def sign_offs(result, key="findings"):
    return [(s["finding"]["claim"], s["sign_off"]) for s in result.json[key]]


KEY = "ghp_" + "Zephyr5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA"
PRIVATE_FILES = {
    "a.csv": "name,mail,note\nZephyrine,Zephyr@corp.io,marked\n",
    "a.json": '{\n  "marked": ["Zephyrine", "Zephyr@corp.io"]\n}\n',
    "a.yaml": "clients:\n  marked: Zephyrine\n",
    ".env": "DEBUG=1\nmarked_PASSWORD=Zephyr2026!\n",
    "README": "Notes\n\nAsk Zephyrine for the marked copy.\n",
    "a.py": f'import os\nTOKEN = "{KEY}"\n',
}
"""Each has a line with a value that `THREE_RULES` must keep from the model."""


def quoting_the_private_line(received):
    """A model that quotes that line as it arrived, and repeats it in its claim."""
    if b"Argue that" in received.body:
        return ScriptedReply('{"verdict": "keep", "refutation": "None."}')
    lines = received.json["messages"][-1]["content"].split("\n")
    line = next(line for line in lines if "marked" in line or "LEFTOUT" in line)
    return ScriptedReply(json.dumps([finding(line, f"`{line}` is wrong")]))
