"""Check a quote as people really write one: respaced, with parts left out, and with remarks in it.

Such a quote is honest if each of its lines, without those liberties, is in the source.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise, product

from .quotes import ANNOTATION, COPIED_PREFIX, plain_lines

_ELISION = re.compile(r"/\*[^*]*(?:\.\.\.|…)[^*]*\*/|\[(?:\.\.\.|…)\]|\.{3,}(?![\w(\[])|…|⋮")
_COMMENT = re.compile(r"(?:^|\s)(?://|#|--\s|/\*|<!--).*")
_POINTER = re.compile(r"[\s^~|-]*[\^~]{2,}.*|\s*\^(?: .*)?")
_CLOSERS = re.compile(r"[\s})\]]+[;,]?|\{|end")
_GAP_IN_WORDS = re.compile(r"(?i)[\[(<][\w ]*\b(?:snip\w*|omitted|truncated|unchanged|lines)[\])>]")
_LONE_KEYWORD = re.compile(r"[a-z]{3,};?")
_OPENING_KEYWORD = "(?:await|async|return|yield|defer|raise|throw|else|del|not|const|let|var)"
_PLACE_LABEL = re.compile(r"^(?:\[\d+\]|(?i:line) \d+ [-–—]) | \((?i:lines?) \d+(?:-\d+)?\)$")
_WRAPPED = re.compile(r"[`\"“](.+)[`\"”]|<code>(.+)</code>")
_BOLD = re.compile(r"\*\*(\w[^*]*(?<![\s,]))\*\*")
_HUNK_HEADER = re.compile(r"@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@.*")
_ALIKE_QUOTES = str.maketrans('"‘’“”', "'''''")


def _plain(text: str) -> str:
    return "".join(text.translate(_ALIKE_QUOTES).split())


class Source:
    def __init__(self, text: str) -> None:
        self.text = plain_lines(text)

    @cached_property
    def _lines(self) -> list[str]:
        return list(filter(None, map(_plain, self.text.split("\n"))))

    @cached_property
    def _whole(self) -> str:
        return "".join(self._lines)

    @cached_property
    def _by_line(self) -> str:
        return "\n".join(["", *self._lines, ""])

    def has(self, line: str) -> bool:
        return any(map(self._has_all_of, _readings(line)))

    def has_in_turn(self, lines: Sequence[str]) -> bool:
        """Say whether each line follows the one before it, where no gap is marked between them."""
        pairs = (
            pair for pair in pairwise(lines) if all(pair) and not _ELISION.search("".join(pair))
        )
        return all(
            any(_plain(a + b) in self._whole for a, b in product(*map(_readings, pair)))
            for pair in pairs
        )

    def lacks_a_line_between(self, first: str, second: str) -> bool:
        """Say whether the source has a keyword between two lines that the quote has side by side.

        The keyword may stand on a line of its own, or open the second line.
        """
        before, after = (re.escape(_plain(bare(line))) for line in (first, second))
        gap = re.search(
            rf"\n{before}\n(?:{_LONE_KEYWORD.pattern}\n|{_OPENING_KEYWORD}){after}\n", self._by_line
        )
        return gap is not None and not re.search(rf"\n{before}\n{after}\n", self._by_line)

    def lacks_the_end_of(self, line: str, following: str) -> bool:
        """Say whether the source's line is longer than the quoted one.

        A quote may stop in mid-line, but not if it then goes on with the following line.
        """
        start, after = (_plain(bare(one)) for one in (line, following))
        ended = rf"\n{re.escape(start)}[\w\[][^\n]*\n{re.escape(after)}\n"
        return f"\n{start}\n" not in self._by_line and bool(re.search(ended, self._by_line))

    def has_only_after_a_keyword(self, line: str) -> bool:
        plain = _plain(line)
        is_whole = f"\n{plain}\n" in self._by_line
        return not is_whole and bool(
            re.search(rf"\n{_OPENING_KEYWORD}{re.escape(plain)}\n", self._by_line)
        )

    def _has_all_of(self, line: str) -> bool:
        if not any(map(str.isalnum, line)) and not _ELISION.search(line):
            return f"\n{_plain(line)}\n" in self._by_line
        parts = [_plain(part) for part in _ELISION.split(line)]
        # Brackets around a gap are often closed at once, where the source goes on for lines.
        parts = [part.strip("{}();,:") for part in parts] if len(parts) > 1 else parts
        return all(part in self._whole or self._ends_a_line(part) for part in parts)

    def _ends_a_line(self, part: str) -> bool:
        """A full stop, a semicolon or a closing brace may be added where the source has none."""
        stem = part.rstrip(";,.}")
        return f"{stem}\n" in self._by_line or (part[-1] != ";" and stem in self._whole)


def lines_to_check(quote: str, may_have_remarks: bool = True) -> list[str]:
    """An empty string stands for each line that says nothing of the source.

    A remark is a comment on a line of its own, which a model put among the lines that it quotes.
    """
    lines = [line.strip() for line in plain_lines(quote).split("\n") if line.strip()]
    return [
        "" if _says_nothing(line, may_have_remarks and len(lines) > 1) else line for line in lines
    ]


def _says_nothing(line: str, may_be_a_remark: bool) -> bool:
    code = bare(line)
    is_a_comment = not _COMMENT.sub("", code).strip()
    is_a_remark = is_a_comment and (may_be_a_remark or bool(_ELISION.search(code)))
    is_a_gap = not _ELISION.sub("", code).strip() or code.startswith(("... ", "… ", "(..."))
    is_a_mark = (
        _POINTER.fullmatch(line) or _HUNK_HEADER.fullmatch(line) or ANNOTATION.match(f" {line}")
    )
    is_empty = _CLOSERS.fullmatch(code) or _GAP_IN_WORDS.fullmatch(code)
    return is_a_remark or is_a_gap or bool(is_a_mark or is_empty)


def bare(line: str) -> str:
    """Take off a marker and then a line number, as in `> 4 | x = 1`."""
    line = ANNOTATION.sub("", line)
    for _ in range(2):
        prefix = COPIED_PREFIX.match(line)
        line = line[prefix.end() :] if prefix else line
    return line.strip()


def _readings(line: str) -> Iterator[str]:
    yield line
    yield bare(line)
    if code := _COMMENT.sub("", bare(line)).strip():
        yield code
    unmarked = _BOLD.sub(r"\1", bare(_PLACE_LABEL.sub("", line)))
    if wrapped := _WRAPPED.fullmatch(unmarked):
        unmarked = wrapped[1] or wrapped[2]
    if unmarked != bare(line):
        yield unmarked
