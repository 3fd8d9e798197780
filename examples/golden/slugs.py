import re


def slug(title: str) -> str:
    """Return the title's ASCII letters and digits in lower case, with hyphens between the runs."""
    return "-".join(re.findall(r"[a-z0-9]+", title.lower()))
