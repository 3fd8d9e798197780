"""Find keys in well-known formats, and private keys. Nothing is guessed from randomness."""

import re
from collections.abc import Callable, Iterator

import re2

from .pattern import Pattern

_PEM = r"-----(?:BEGIN|END) [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
# A key that was cut short has no closing line. `\\n` is a line end inside JSON or source text.
_PEM_LINE = r"(?:\s|\\+[rn])+(?:[A-Za-z0-9+/=]{16,}|[A-Za-z-]+: [^\n\\]+)"
_FORMATS = {
    "private key": rf"{_PEM}(?:{_PEM_LINE})+(?:(?:\s|\\+[rn]|[A-Za-z0-9+/=]){{0,40}}{_PEM})?",
    "OpenAI, Anthropic, OpenRouter": r"sk-[A-Za-z0-9_-]{20,}",
    "Stripe": r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",
    "AWS": r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    "Google": r"AIza[A-Za-z0-9_-]{30,}|ya29\.[A-Za-z0-9_-]{30,}|GOCSPX-[A-Za-z0-9_-]{24,}",
    "GitHub": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{40,}",
    "GitLab": r"glpat-[A-Za-z0-9_-]{20,}",
    "Slack": r"x(?:ox[abeprs]|app)-[A-Za-z0-9-]{16,}",
    "Hugging Face, npm, Groq, Replicate": r"(?:hf|npm|gsk|r8)_[A-Za-z0-9]{30,}",
    "xAI, Perplexity": r"(?:xai|pplx)-[A-Za-z0-9]{40,}",
    "PyPI": r"pypi-AgE[A-Za-z0-9_-]{40,}",
    "SendGrid": r"SG\.[A-Za-z0-9_-]{20,}\.[A-Za-z0-9_-]{40,}",
    "JSON Web Token": r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
}
_CANDIDATE = Pattern("|".join(_FORMATS.values()))
# The "sk-" in "risk-assessment-…" is inside a word. One after an escape such as %20 is not.
_INSIDE_A_WORD = re.compile(r"(?<!\\)(?<!%\w)(?<!\\u\w{3})[A-Za-z0-9]")
_HYPHENATED_WORDS = re.compile(r"sk(-[a-z]{1,14})+")


def find_secrets(text: str) -> Iterator[tuple[int, int]]:
    for start, end in _CANDIDATE(text):
        joined = start > 0 and text[start] != "-" and _INSIDE_A_WORD.match(text, start - 1)
        if not joined and not _HYPHENATED_WORDS.fullmatch(text, start, end):
            yield start, end


def may_hold_a_secret(also: str) -> Callable[[bytes], bool]:
    """Make a quick first test of raw bytes, which also says yes to the pattern `also`."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    patterns = re2.Set.SearchSet(options)
    patterns.Add("|".join([_PEM, *list(_FORMATS.values())[1:], also]).encode())
    patterns.Compile()
    return lambda raw: bool(patterns.Match(raw))
