"""Build labelled messages from recorded agent runs, in the folder that HOPDIFF_CONVERSATIONS names.

Each line of a `.jsonl.xz` file there is `{"id", "messages"}`, in Chat's form. The labels come from
the text's own markup: tags around a command's output, and fences. Every word is a probe. Half of
the runs are for fitting and tuning, and the other half only for measuring.
"""

import json
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from functools import cache
from itertools import cycle
from pathlib import Path

from .corpus import Case, Probe, Text, joined, labelled

_OUTPUT = re.compile(r"(?s)<(output(?:_head|_tail)?)>\n(.*?)</\1>")
_REPORT = re.compile(r"(?s)<pr_description>\n[^\n]*\n(.*)</pr_description>")
_FENCE = re.compile(r"(?ms)^ *```[^\n`]*\n(.*?)^ *```[ \t\r]*$")
_INLINE_CODE = re.compile(r"(`+)[^`]+\1|(?s:<!--.*?-->)")
_FREE_WORD = re.compile(r"(?<!\S)[(\"'*]*([A-Za-z]{3,})[.,:;!?)\"'*]*(?!\S)")
_WORD = re.compile(r"\b[A-Za-z]{3,}\b")

OTHER_WRAPPINGS = [
    "<tool_response>\n{}\n</tool_response>",
    "<observation>{}</observation>",
    "<function_results>\n<result>\n<name>bash</name>\n"
    "<output>{}</output>\n</result>\n</function_results>",
    '<tool_result name="shell">\n{}\n</tool_result>',
    "<bash-stdout>{}</bash-stdout><bash-stderr></bash-stderr>",
    "<terminalOutput>\n{}\n</terminalOutput>\nWhat next?",
    "OBSERVATION:\n{}",
    "EXECUTION RESULT of [execute_bash]:\n{}",
    "[execute_command for 'make'] Result:\nCommand executed.\nOutput:\n{}",
]
UNTELLING_WRAPPINGS = ["<env>\n{}\n</env>", "<data>{}</data>", "<step_7>\n{}\n</step_7>"]


@cache
def _messages(fitting: bool) -> list[tuple[str, str]]:
    """Return each message as its role and its text. A lone long run is cut in two."""
    found = []
    for path in sorted(Path(os.environ.get("HOPDIFF_CONVERSATIONS", "absent")).glob("*.jsonl.xz")):
        runs = [json.loads(line) for line in lzma.decompress(path.read_bytes()).splitlines()]
        for run in runs:
            for at, message in enumerate(run["messages"]):
                half = zlib.crc32(run["id"].encode()) if len(runs) > 1 else at // 100
                if half % 2 == fitting and isinstance(message.get("content"), str):
                    found.append((message["role"], message["content"]))
    return found


def _case(text: Text, form: str) -> Case:
    """In prose only a free-standing word is a probe, because a sentence may name code."""
    chars, mask = text
    code = [Probe(*w.span(), "code") for w in _WORD.finditer(chars) if mask[w.start()] == "c"]
    prose = [
        Probe(*w.span(1), "prose") for w in _FREE_WORD.finditer(chars) if mask[w.start(1)] == "p"
    ]
    lines = ["c" if "c" in line else "p" for line in _masks_of_lines(text)]
    return Case(chars, form, "mixed", tuple(sorted(code + prose)), "".join(lines))


def _masks_of_lines(text: Text) -> Iterator[str]:
    at = 0
    for line in text[0].split("\n"):
        yield text[1][at : at + len(line)]
        at += len(line) + 1


def _prose(text: str) -> Text:
    mask = _INLINE_CODE.sub(lambda code: "\0" * len(code[0]), text)
    return text, "".join(" " if char == "\0" else "p" for char in mask)


def outputs_as_sent(fitting: bool) -> Iterator[Case]:
    for role, text in _messages(fitting):
        if role == "user" and text.startswith("<returncode>"):
            mask = [" "] * len(text)
            for output in _OUTPUT.finditer(text):
                mask[output.start(2) : output.end(2)] = "c" * len(output[2])
            yield _case((text, "".join(mask)), "output")


def outputs_wrapped(fitting: bool, wrappings: list[str]) -> Iterator[Case]:
    sent = (text for role, text in _messages(fitting) if text.startswith("<returncode>"))
    outputs = (found[2].rstrip("\n") for text in sent for found in _OUTPUT.finditer(text))
    for output, wrapping in zip(filter(None, outputs), cycle(wrappings)):
        before, after = wrapping.split("{}")
        yield _case(joined(before, labelled(output, "c"), after), "output")


def models_prose(fitting: bool) -> Iterator[Case]:
    for role, text in _messages(fitting):
        if role == "assistant" and text.count("```") == 2 * len(_FENCE.findall(text)):
            _, mask = _prose(_FENCE.sub(lambda block: "\0" * len(block[0]), text))
            yield _case((text, mask), "answer")


def reports_without_fences(fitting: bool) -> Iterator[Case]:
    """A report with no fence to begin with has nothing to label its code, and is left out."""
    for role, text in _messages(fitting):
        if role == "user" and (report := _REPORT.search(text)):
            parts = _FENCE.split(report[1])
            if len(parts) > 1 and "```" not in "".join(parts):
                pieces = (
                    labelled(part.rstrip("\n"), "c") if at % 2 else _prose(part)
                    for at, part in enumerate(parts)
                )
                yield _case(joined(*pieces), "report")
