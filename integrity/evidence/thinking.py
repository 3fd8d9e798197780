"""Know the thinking that a server leaves in an answer's text, as chat templates do.

A template may put the opening tag into the prompt, so that only the closing one is seen.
"""

OPENING, CLOSING = "<think>", "</think>"


def has_thinking_tag(text: str) -> bool:
    return OPENING in text or CLOSING in text


def after_thinking(text: str) -> str:
    """Return what a template keeps of the text. Thinking that is never closed leaves nothing."""
    return text.rpartition(CLOSING)[2] if CLOSING in text or OPENING not in text else ""


def is_only_thinking(text: str) -> bool:
    """An answer may speak of the tag, but thinking opens with it."""
    return text.lstrip().startswith(OPENING) and not after_thinking(text).strip()


def has_lone_closing_tag(text: str) -> bool:
    """One with a space on each side is a word of a sentence."""
    return CLOSING in text.replace(f" {CLOSING} ", "") and OPENING not in text
