"""Find files and programs' output between tags, such as <file path="a.py">, <output> or {code}.

Prompts wrap prose in tags too. Each agent makes up its own, so a tag is judged by the words in its
name. One whose name says nothing is left to be judged by what it holds.
"""

import re
from collections.abc import Callable, Iterator

from ...rules.ranges import Range
from ..vocabulary import OUTPUT_TAG_WORDS, PROSE_TAG_WORDS

_OPENING = re.compile(
    r"<(?P<tag>[A-Za-z][\w:-]{0,40})(?P<attributes>\s[^<>\n]{0,300})?(?<!/)>"
    r"|\{(?P<jira>code|noformat)(?::[^{}\n]{0,80})?\}|\[(?P<forum>code)(?:=\w+)?\]"
)
_CLOSING = re.compile(r"</[A-Za-z][\w:-]{0,40}>|\{(?:code|noformat)\}|\[/code\]")
_HOLDS_CODE = re.compile(
    r"code(block|_snippet)?|sourcecode|pre|tt|kbd|samp|script|style|(\w+_)?file(_?contents?)?"
    r"|diff|patch",
    re.IGNORECASE,
)
_NAMES_A_FILE = re.compile(
    r"\b(file_?)?path\s*=|\bfile(name)?\s*=|\b(name|source)=[\"'][^\s\"']+\.\w{1,4}[\"']"
)
# opencode gives the name in a <path> tag before, and aider on the line before.
_AFTER_A_FILE_NAME = re.compile(r"(</path>\s*(<type>\w+</type>\s*)?|(^|\n)\S+[./]\w+\r?\n)$")
_LINE_ENDS = re.compile(r"[ \t\r]*\n")
_WORD_IN_A_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def find_file_tags(text: str) -> Iterator[Range]:
    if any(sign in text for sign in ("</", "{code", "{noformat", "[/code]")):
        yield from _between_tags(text, _holds_a_file)


def find_output_tags(text: str) -> Iterator[Range]:
    """An agent may cut a long output short, so a tag on a line of its own need not be closed."""
    if "<" in text:
        yield from _between_tags(text, _holds_output, may_stay_open=True)


def find_unknown_tags(text: str) -> Iterator[Range]:
    if "</" in text:
        yield from _between_tags(text, _may_hold_anything)


def _between_tags(
    text: str, is_wanted: Callable[[re.Match[str]], bool], may_stay_open: bool = False
) -> Iterator[Range]:
    cursor, last_place = 0, _last_closings(text)
    while opening := _OPENING.search(text, cursor):
        cursor = opening.end()
        if text.endswith("`", 0, opening.start()) or not is_wanted(opening):
            continue
        closing, ends_its_line = _closing_for(opening), _LINE_ENDS.match(text, cursor)
        # What it holds may mention the tag itself, so prefer a closing tag that starts a line.
        for wanted in ["\n" + closing, closing] if ends_its_line else [closing]:
            if last_place.get(wanted, -1) >= cursor:
                cursor = text.index(wanted, cursor) + len(wanted)
                break
        else:
            if not (may_stay_open and ends_its_line and _starts_a_line(opening)):
                continue
            cursor = len(text)
        yield opening.start(), cursor


def _last_closings(text: str) -> dict[str, int]:
    """Return where each closing tag last occurs.

    A search for a closing tag that is not there would read to the end of the text. Skipping such
    searches keeps the time linear.
    """
    places = {}
    for closing in _CLOSING.finditer(text):
        places[closing[0]] = closing.start()
        if text.endswith("\n", 0, closing.start()):
            places["\n" + closing[0]] = closing.start() - 1
    return places


def _closing_for(opening: re.Match[str]) -> str:
    if opening["jira"]:
        return f"{{{opening['jira']}}}"
    return "[/code]" if opening["forum"] else f"</{opening['tag']}>"


def _starts_a_line(opening: re.Match[str]) -> bool:
    return opening.string[max(opening.start() - 1, 0) : opening.start()] in ("", "\n", ">")


def _holds_a_file(opening: re.Match[str]) -> bool:
    tag, before = opening["tag"], opening.string[max(opening.start() - 120, 0) : opening.start()]
    return bool(
        tag is None
        or _HOLDS_CODE.fullmatch(tag)
        or _NAMES_A_FILE.search(opening["attributes"] or "")
        or (tag in ("content", "source") and _AFTER_A_FILE_NAME.search(before))
    )


def _holds_output(opening: re.Match[str]) -> bool:
    """The last telling word decides, as in <output_format> and <user_shell_command>."""
    words = [word for word in _words_in(opening) if word in OUTPUT_TAG_WORDS | PROSE_TAG_WORDS]
    return bool(words) and words[-1] in OUTPUT_TAG_WORDS and "example" not in words


def _may_hold_anything(opening: re.Match[str]) -> bool:
    return _starts_a_line(opening) and PROSE_TAG_WORDS.isdisjoint(_words_in(opening))


def _words_in(opening: re.Match[str]) -> list[str]:
    words = _WORD_IN_A_NAME.findall(opening["tag"] or "")
    return [word.lower().removesuffix("s") for word in words]
