"""Put a user's text into Markdown so that it stays text."""

import re


def code_block(text: str) -> str:
    """The fence is longer than any in the text, so that the text cannot close it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text}\n{fence}"
