"""Find code by its layout: lines that only a program writes, Markdown's code, and Lisp.

Each `find_` function is a layer, and runs in linear time.
"""

import re
from collections.abc import Iterator

import pyromark

from .line_starts import LinePattern

_CLOCK = r"\d\d?:\d\d:\d\d"
_DATE = r"(?:\d{2,4}[-/.]\w{2,3}[-/.]\d{2,4}|\d\d-\d\d|(?:\w{3},? )?\w{3} +\d\d?,?(?: \d{4})?)"
_LEVEL = r"(?:TRACE|DEBUG|INFO|NOTICE|WARN|ERROR|ERR|SEVERE|FATAL|CRITICAL)"

_SHAPES = {
    "frame": [
        r"at (?:async |new )?[\w$<>/@.\[\]`-]+(?: \[as \w+\])?"
        r" ?\([^()]*(?:[:.][\w/]|Source|Method|\)$)",
        r"at \S+:\d+(?::\d+)?\r?$",
        r'File ".+?", line \d+',
        r"Traceback \(most recent call last\)",
        r"\.\.\. \d+ (?:more|common frames)",
        r"#\d+ +(?:0x[0-9a-f]+|[\w:~]+ ?\(|/)",
        r"(?:from )?\S+:\d+:in [`']",
        r"goroutine \d+ \[|thread '[^']*' panicked|==\d+==",
        r"\S+:\d+ \+0x[0-9a-f]+",
    ],
    "error": [
        r"(?:Caused by: |Uncaught |E +)?[\w.$:]*[a-z\d](?:Error|Exception|Warning)(?::| \[|\r?$)",
        r"\w+ in \w+ \"[^\"]+\" \w+\.\w|\w+ by: \w+\.\w+\.\w|Unhandled exception",
        r"(?:FAILURE|FAILED|PANIC|AssertionError): |BUILD (?:FAIL|SUCCESS)|\w+ \(core dumped\)",
        r"(?:error|fatal|hint|panic|remote|warning)(?:\[\w+\]| [A-Z]+\d+)?: ",
        r"npm (?:ERR!|WARN|error|warn) |(?:ba|z)?sh: \S+: |make(?:\[\d+\])?: ",
    ],
    "log": [
        rf"\[?(?:{_DATE}[ T:]+)?{_CLOCK}(?:[.,]\d{{3}}|Z|[+-]\d\d:?\d\d)",
        rf"\[?(?:{_DATE}[ T:]+)?{_CLOCK}.{{0,40}}?(?:\b{_LEVEL}|\w\[\d+\]:| kernel:)",
        rf"\[ ?(?:{_LEVEL}|WARNING|error|warn|info|debug) *\]|{_LEVEL}(?::| +[\[\d])",
        rf"[IWEF]\d{{4}} {_CLOCK}|[VDIWE]/[\w.-]+ *(?:\( *\d+\))?: |\[ *\d+\.\d{{6}}\]",
        rf"\[[^\]\n]{{0,20}}{_CLOCK}[^\]\n]{{0,12}}\]|[\w.-]+\[\d+\]: ",
        r"commit [0-9a-f]{7,40}(?: \(|\r?$)(?:.*\n(?=(?:Merge|Author|Date): ))*",
        r"(?:time|ts|level)=\S+ \w+=",
    ],
    "prompt": [
        r"(?:\([\w.-]+\) )?(?:[$%❯➜] +[a-z./~]|\[?[\w.-]+@[\w.-]+(?::\S*| \S+)\]? ?[$#%] )",
        r">>> [a-z_(\[]|In \[\d+\]: |\(gdb\) |irb\(.*>|(?:mysql|sqlite|scala)> |\w+=[#>] ",
        r"(?:PS )?[A-Z]:\\[^>\n]{0,200}>",
    ],
}
OUTPUT_LINE = LinePattern(
    r"^[ \t]*+(?:> )?[ \t]*+(?:"
    + "|".join(f"(?P<{name}>{'|'.join(patterns)})" for name, patterns in _SHAPES.items())
    + r").*"
)
"""A match's `lastgroup` names its shape."""

_REST_OF_A_TRACEBACK = re.compile(r"(?:\n[ \t]+\S.*)+(?:\n[\w.]+(?::.*|\r?$))?", re.MULTILINE)


def find_output(text: str) -> Iterator[tuple[int, int]]:
    """The line model is told of these lines too, which is how those around them are drawn in."""
    cursor = 0
    while line := OUTPUT_LINE.search(text, cursor):
        is_python = line[0].lstrip().startswith(("Traceback", 'File "'))
        rest = _REST_OF_A_TRACEBACK.match(text, line.end()) if is_python else None
        cursor = (rest or line).end()
        yield line.start(), cursor


# CommonMark sees no code inside HTML, but tags around a prompt are not HTML. Links hold no code
# that matters, and are where parsers get slow.
_WITHOUT_HTML_OR_LINKS = bytes.maketrans(b"<[", b"((")
_OPENS_AS_A_SENTENCE = re.compile(r"\r?\n( {4,}+|\t++)[A-Z][a-z]*(?: [^\s=(){}]++){4}")


def prompt_margin(text: str) -> int:
    """Return the indent of a prompt that was written as an indented, triple-quoted string, or 0."""
    opening = _OPENS_AS_A_SENTENCE.match(text)
    return len(opening[1].expandtabs(4)) if opening else 0


def find_markdown_code(text: str) -> Iterator[tuple[int, int]]:
    """Find inline and indented code, as CommonMark defines them."""
    if "`" not in text and "    " not in text and "\t" not in text:
        return
    # pyromark counts bytes. With one byte for each character, its offsets are ours.
    source = text.encode("ascii", "replace").translate(_WITHOUT_HTML_OR_LINKS).decode()
    if prompt_margin(text):
        source = source.replace("\n ", "\n.").replace("\n\t", "\n.")
    for event, place in pyromark.events_with_range(source):
        match event:
            case {"Code": _} | {"Start": {"CodeBlock": _}}:
                yield place["start"], place["end"]


_LISP_FORM = LinePattern(
    r"^\((?:def(?:n-?|un|ine|macro|method|var|parameter|custom)?|let\*?|lambda|ns|setq|use-package)"
    r" [^\n]*+(?:\n[ \t]++\S[^\n]*+)*+"
)


def find_lisp(text: str) -> Iterator[tuple[int, int]]:
    """Its lines are words, and score as prose. An aside like "(let me know)" holds no brackets."""
    for form in _LISP_FORM.finditer(text):
        if form[0].count("(") + form[0].count("[") > 1 and form[0].rstrip().endswith(")"):
            yield form.span()
