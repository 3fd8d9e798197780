"""Write JSON pointers, as RFC 6901 defines them."""

from .unicode import well_formed

Path = tuple[str | int, ...]


def pointer(path: Path) -> str:
    steps = [str(step).replace("~", "~0").replace("/", "~1") for step in path]
    return well_formed("/".join(["", *steps]))
