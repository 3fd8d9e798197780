"""Write and read JSON pointers, as RFC 6901 defines them."""

from .unicode import well_formed

Path = tuple[str | int, ...]


def pointer(path: Path) -> str:
    steps = [str(step).replace("~", "~0").replace("/", "~1") for step in path]
    return well_formed("/".join(["", *steps]))


def steps_of(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
