"""Take the last look at an edit, in case the span finder missed some code.

It shares nothing with the span finder and reads only the characters around the edit.
"""

import re

_REACH = 160
"""The guard looks this far each way, which keeps the cost of an edit constant."""

_SENTENCE_GOES_ON = re.compile(r" [^\s;}#]|[,!'’\"]|[.?:)]{1,3}(?:\s|\Z)").match
_TOKEN_END = re.compile(r"[A-Za-z0-9_$./\\:@%~#?&=+>)\]-]*")
_EMAIL = re.compile(r"(\w+:)?[\w.%+-]+@[\w-]+(\.[\w-]+)+[.:?)\]>]*")
_WORD = re.compile(r"[A-Za-z0-9_$]*")
_IDENTIFIER = re.compile(r"[A-Za-z0-9]_+[A-Za-z0-9]|[a-z][A-Z]|^\$[A-Za-z_]|^_.*[^_]$|^[^_].*_$")
_MEMBER_OF = re.compile(r"([A-Za-z0-9_)\]](\??\.|->|::)|(^|\s)--?)\Z")
_HAS_MEMBER = re.compile(r"(\??\.|->|::)[A-Za-z_]|\((?!s\))|\[[\w\"']*\]|=[^\s=]")
_IN_PATH = re.compile(r"[/\\]")

# Mail programs put a semicolon after each recipient, and no statement looks like one of those.
_ADDRESS_OR_NUMBER = re.compile(r"\w@\w|^[+(]*\d[\d ().-]{6}")
_STATEMENT_START = re.compile(r"([){;]|\b(else|do|then|default:)|\bcase\b.*:)\s*$")
_ENDS_STATEMENT = re.compile(r"\s*;")
_ENDS_BARE_STATEMENT = re.compile(r"\s*;\s*($|}|/[/*]|#)")
_OPENS_SUITE = re.compile(
    r"(^|\n)[ \t]*((if|elif|for|while|except|with|case|def)\b.*|else|try|finally):"
    r"([ \t]*|\s*\n[ \t]+)\Z"
)
_JUMPS = frozenset({"continue", "break", "pass", "return"})
_OPENS_INLINE_SUITE = re.compile(r"\b((if|elif|for|while) [^\n]+|except\b[^\n]*|else): ?\Z")


def objection(text: str, start: int, end: int) -> str | None:
    """Say why replacing `text[start:end]` would damage code, or return None."""
    # Most edits are whole words of a sentence, where none of the tests below can object.
    if (
        text[start - 1 : start] in " \n"
        and _SENTENCE_GOES_ON(text, end)
        and text[start:end] not in _JUMPS
    ):
        return None
    return objection_in_full(text, start, end)


def objection_in_full(text: str, start: int, end: int) -> str | None:
    before, matched = text[max(start - _REACH, 0) : start], text[start:end]
    after = text[end : end + _REACH].partition("\n")[0]
    is_statement = not _ADDRESS_OR_NUMBER.search(matched) and _is_whole_statement(before, after)
    if is_statement or _is_inline_jump(before, matched):
        return "empty statement"
    left, right = _run(_TOKEN_END, before[::-1])[::-1], _run(_TOKEN_END, after)
    if not left and not right and not after.startswith(("(", "[")):
        return None
    if _EMAIL.fullmatch(left + matched + right):
        return None
    if _IN_PATH.search(left) or _IN_PATH.search(right):
        return "path or URL"
    word = _run(_WORD, before[::-1])[::-1] + matched + _run(_WORD, after)
    if word != matched and word.strip("_") != matched and _IDENTIFIER.search(word):
        return "identifier"
    if _MEMBER_OF.search(before[-4:]) or _HAS_MEMBER.match(after):
        return "identifier"
    return None


def _run(characters: re.Pattern[str], text: str) -> str:
    return characters.match(text)[0]  # type: ignore[index]  # it matches the empty string


def _is_inline_jump(before: str, matched: str) -> bool:
    """Spot python in the middle of a sentence: "I wrote if x is None: continue and it hangs"."""
    return matched in _JUMPS and bool(_OPENS_INLINE_SUITE.search(before))


def _is_whole_statement(before: str, after: str) -> bool:
    line = before.rpartition("\n")[2]
    if _ENDS_STATEMENT.match(after):
        # Capitals are for SQL, as in `CLOSE cursor;`.
        if line.rstrip().endswith(";") or not line.strip() or line.isupper():
            return bool(_ENDS_BARE_STATEMENT.match(after))
        return bool(_STATEMENT_START.search(line))
    if line.rstrip().endswith("{"):
        return after.lstrip().startswith("}")
    return not after.partition("#")[0].strip() and bool(_OPENS_SUITE.search(before))
