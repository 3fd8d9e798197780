"""Find which words differ between two short texts, so that they can be marked."""

import re

from rapidfuzz.distance import Indel

TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)

Runs = list[tuple[str, bool]]
"""This is a text in pieces, each with whether the other side lacks it."""


def word_diff(before: str, after: str) -> tuple[Runs, Runs]:
    old, new = TOKEN.findall(before), TOKEN.findall(after)
    steps = Indel.opcodes(old, new)
    return (
        [
            ("".join(old[s.src_start : s.src_end]), s.tag != "equal")
            for s in steps
            if s.tag != "insert"
        ],
        [
            ("".join(new[s.dest_start : s.dest_end]), s.tag != "equal")
            for s in steps
            if s.tag != "delete"
        ],
    )
