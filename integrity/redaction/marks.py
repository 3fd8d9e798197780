"""Move the marks of a body's edits to where they stand once its keys have been taken out."""

from collections.abc import Iterator, Sequence

from ..edits import Edit, Mark
from ..jsontext.node import Node
from ..jsontext.parser import parse_located
from ..jsontext.pointers import pointer
from ..jsontext.values import decode_text
from .bodies import edits_to_conceal


def concealed_marks(marks: Sequence[Mark], body: bytes, keys: Sequence[str]) -> Iterator[Mark]:
    """`body` is the JSON that the marks were made for, with its keys still in it."""
    marked = {mark.pointer for mark in marks}
    concealed = {
        place: edits_to_conceal(string.text, string.path, keys)
        for string in Node(parse_located(decode_text(body))).strings()
        if (place := pointer(string.path)) in marked
    }
    for mark in marks:
        edits = concealed.get(mark.pointer, [])
        places = [(_moved(start, edits), _moved(end, edits)) for start, end in mark.places]
        yield Mark(mark.rule, mark.pointer, places)


def _moved(index: int, edits: Sequence[Edit]) -> int:
    """An index inside a key moves to the end of what stands for that key."""
    return index + sum(
        len(replacement) - (min(end, index) - start)
        for _, start, end, replacement in edits
        if start < index
    )
