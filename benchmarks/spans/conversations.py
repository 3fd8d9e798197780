"""Build labelled messages from recorded agent runs, in the folder that HOPDIFF_CONVERSATIONS names.

Each line of a `.jsonl.xz` file there is `{"id", "messages"}`, in Chat's form. The labels come from
the text's own markup: tags around a command's output, and fences. Every word is a probe. Half of
the runs are for fitting and tuning, and the other half only for measuring.
"""

import os
import random
import re
import zlib
from collections.abc import Iterator
from functools import cache
from itertools import cycle
from pathlib import Path

from ..rig.recordings import cases_in
from .corpus import Case, Probe, Text, joined, labelled, some_prose

_OUTPUT = re.compile(r"(?s)<(output(?:_head|_tail)?)>\n(.*?)</\1>")
_REPORT = re.compile(r"(?s)<pr_description>\n[^\n]*\n(.*)</pr_description>")
_FENCE = re.compile(r"(?ms)^ *```[^\n`]*\n(.*?)^ *```[ \t\r]*$")
_BACKTICKED = re.compile(r"(?<!`)`([\w.()]+)`(?!`)")
# Authors put code and output in these as well as prose, so what they hold gets no label.
_OF_EITHER_KIND = re.compile(
    r"(`+)[^`]+\1|(?s:<!--.*?(?:-->|\Z)|<details>.*?</details>)|<img [^>]*>"
    r"|(?m:^(?: {4}|\t)(?!\s*(?:[-*]|\d+\.) ).*)"
)
_FREE_WORD = re.compile(r"(?<!\S)[(\"'*]*([A-Za-z]{3,})[.,:;!?)\"'*]*(?!\S)")
_WORD = re.compile(r"\b[A-Za-z]{3,}\b")
_MOST_LINES_PASTED = 25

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


def _files() -> list[Path]:
    folder = os.environ.get("HOPDIFF_CONVERSATIONS")
    return sorted(Path(folder).glob("*.jsonl.xz")) if folder else []


def are_at_hand() -> bool:
    return bool(_files())


@cache
def _messages(fitting: bool) -> list[tuple[str, str]]:
    """Return each message as its role and its text. A lone long run is cut in two."""
    found = []
    for path in _files():
        runs = list(cases_in(path))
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
    lines = ["c" if "c" in line else "p" if "p" in line else "?" for line in _masks_of_lines(text)]
    return Case(chars, form, "mixed", tuple(sorted(code + prose)), "".join(lines))


def _masks_of_lines(text: Text) -> Iterator[str]:
    at = 0
    for line in text[0].split("\n"):
        yield text[1][at : at + len(line)]
        at += len(line) + 1


def _prose(text: str) -> Text:
    mask = _OF_EITHER_KIND.sub(lambda found: "\0" * len(found[0]), text)
    return text, "".join(" " if char == "\0" else "p" for char in mask)


def outputs_as_sent(fitting: bool) -> Iterator[Case]:
    for role, text in _messages(fitting):
        if role == "user" and text.startswith("<returncode>"):
            mask = [" "] * len(text)
            for output in _OUTPUT.finditer(text):
                mask[output.start(2) : output.end(2)] = "c" * len(output[2])
            yield _case((text, "".join(mask)), "real output")


def _outputs(fitting: bool) -> Iterator[str]:
    sent = (text for _, text in _messages(fitting) if text.startswith("<returncode>"))
    return filter(
        None, (found[2].rstrip("\n") for text in sent for found in _OUTPUT.finditer(text))
    )


def outputs_pasted(rng: random.Random, fitting: bool) -> Iterator[Case]:
    """Put the end of each output between prose with no markup, as a report has it."""
    for output in _outputs(fitting):
        pasted = labelled("\n".join(output.split("\n")[-_MOST_LINES_PASTED:]), "c")
        before, after = rng.choices(["\n", "\n\n"], k=2)
        yield _case(joined(some_prose(rng), before, pasted, after, some_prose(rng)), "real output")


def outputs_wrapped(fitting: bool, wrappings: list[str]) -> Iterator[Case]:
    for output, wrapping in zip(_outputs(fitting), cycle(wrappings)):
        before, after = wrapping.split("{}")
        yield _case(joined(before, labelled(output, "c"), after), "real output")


def models_prose(fitting: bool) -> Iterator[Case]:
    for role, text in _messages(fitting):
        if role == "assistant" and text.count("```") == 2 * len(_FENCE.findall(text)):
            _, mask = _prose(_FENCE.sub(lambda block: "\0" * len(block[0]), text))
            yield _case((text, mask), "real answer")


def reports_without_fences(fitting: bool) -> Iterator[Case]:
    for role, text in _messages(fitting):
        if role == "user" and (report := _REPORT.search(text)):
            yield from _without_fences(report[1], "real report")


def answers_without_markup(fitting: bool) -> Iterator[Case]:
    """People seldom put backticks round the code that a sentence names, so these lose theirs."""
    for role, text in _messages(fitting):
        if role == "assistant":
            yield from _without_fences(_BACKTICKED.sub(r"\1", text), "real answer")


def _without_fences(text: str, form: str) -> Iterator[Case]:
    """A text with no fence to begin with has nothing to label its code, and is left out."""
    parts = _FENCE.split(text)
    if len(parts) > 1 and "```" not in "".join(parts):
        pieces = (
            labelled(part.rstrip("\n"), "c") if at % 2 else _prose(part)
            for at, part in enumerate(parts)
        )
        yield _case(joined(*pieces), form)
