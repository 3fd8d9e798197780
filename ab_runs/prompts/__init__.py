"""Read the prompts that hopdiff sends. They are text files here, and nothing else is read."""

import re
from importlib.resources import files


def prompt(name: str) -> str:
    return files(__name__).joinpath(f"{name}.txt").read_text("utf-8").strip()


def fenced(name: str, text: str) -> str:
    """Put the text in a fence that is longer than any inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    body = text.removesuffix("\n")
    return f"{name}\n{fence}\n{body}\n{fence}"
