"""Find files between tags, such as <file path="a.py"> or Jira's {code}.

Prompts wrap prose in tags too, so a tag counts only if it says that it holds a file or code.
"""

import re
from collections.abc import Iterator

_OPENING = re.compile(
    r"<(?P<tag>[A-Za-z][\w:-]{0,40})(?P<attributes>\s[^<>\n]{0,300})?(?<!/)>"
    r"|\{(?P<jira>code|noformat)(?::[^{}\n]{0,80})?\}|\[(?P<forum>code)(?:=\w+)?\]"
)
_HOLDS_CODE = re.compile(
    r"code(block|_snippet)?|sourcecode|pre|tt|kbd|samp|script|style|(\w+_)?file(_?contents?)?"
    r"|(\w+-)?std(out|err)|diff|patch",
    re.IGNORECASE,
)
_NAMES_A_FILE = re.compile(
    r"\b(file_?)?path\s*=|\bfile(name)?\s*=|\b(name|source)=[\"'][^\s\"']+\.\w{1,4}[\"']"
)
# opencode gives the name in a <path> tag before, and aider on the line before.
_AFTER_A_FILE_NAME = re.compile(r"(</path>\s*(<type>\w+</type>\s*)?|(^|\n)\S+[./]\w+\r?\n)$")
_LINE_ENDS = re.compile(r"[ \t\r]*\n")


def find_file_tags(text: str) -> Iterator[tuple[int, int]]:
    if (
        "</" not in text
        and "{code" not in text
        and "{noformat" not in text
        and "[/code]" not in text
    ):
        return
    cursor, absent = 0, set[str]()
    # Each search that fails has read to the end, so only a few may.
    while len(absent) < 40 and (opening := _OPENING.search(text, cursor)):
        cursor = opening.end()
        closing = _closing_for(opening, text)
        if closing is None:
            continue
        # The file may mention the tag itself, so a closing tag that starts a line is preferred.
        for wanted in ["\n" + closing, closing] if _LINE_ENDS.match(text, cursor) else [closing]:
            if wanted not in absent and (at := text.find(wanted, cursor)) >= 0:
                cursor = at + len(wanted)
                yield opening.start(), cursor
                break
            absent.add(wanted)


def _closing_for(opening: re.Match[str], text: str) -> str | None:
    if opening["jira"]:
        return f"{{{opening['jira']}}}"
    if opening["forum"]:
        return "[/code]"
    tag, start = opening["tag"], opening.start()
    if text.endswith("`", 0, start):
        return None
    holds_a_file = (
        _HOLDS_CODE.fullmatch(tag)
        or _NAMES_A_FILE.search(opening["attributes"] or "")
        or (
            tag in ("content", "source")
            and _AFTER_A_FILE_NAME.search(text[max(start - 120, 0) : start])
        )
    )
    return f"</{tag}>" if holds_a_file else None
