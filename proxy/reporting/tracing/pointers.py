"""Cut a JSON pointer short before a key that a user may have chosen.

The keys of a tool's arguments, of a schema's properties and of metadata are payload text too.
"""

from ....integrity.dialects.shape import Shape

_MOST_DIGITS = 4
"""A pointer does not tell an index from a key of digits, which might be a telephone number."""


def known_part(pointer: str, shape: Shape) -> str:
    """Keep the steps that the API's shape names, and the indexes of the lists that it names."""
    known = ""
    for step in pointer.split("/")[1:]:
        if shape.items and step.isascii() and step.isdigit() and len(step) <= _MOST_DIGITS:
            shape = shape.items
        # The body is not at hand, so an object that has several forms is taken in its plainest.
        elif (plainest := shape.of({})).names(step):
            shape = plainest.child(step)
        else:
            break
        known += f"/{step}"
    return known
