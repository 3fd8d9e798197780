"""A stand-in takes one value's place on the way to the model, and is turned back in replies.

It is a label and then a code, as in `EMAIL7KQ2X9MTB4`. Models copy plain letters and digits of a
fixed width far more surely than anything in brackets, which they take for a variable to fill in.
Nor do those need escaping anywhere. The code is a keyed digest of the value, so it is the same
wherever the key is, and tells nothing to anybody who lacks the key.
"""

import hmac
import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

# With no vowel a code spells no word, and with no 0 or 1 nothing in it looks like another sign.
_DIGITS, _LETTERS = "23456789", "BCDFGHJKLMNPQRSTVWXZ"
_ALPHABETS = [_DIGITS, _LETTERS, *[_DIGITS + _LETTERS] * 8]

# Two characters at a time halve the divisions. The first of each pair is the less significant.
_PAIRS = [
    [first + second for second in seconds for first in firsts]
    for firsts, seconds in zip(_ALPHABETS[::2], _ALPHABETS[1::2], strict=True)
]

CODE_ATOMS = [f"[{alphabet}]" for alphabet in _ALPHABETS]
CODE = "".join(CODE_ATOMS)
"""A code opens with a digit, which shows where the label ends."""

CODE_CHARS = len(_ALPHABETS)
LONGEST_LABEL = 8
PLAIN_LABEL = "VALUE"
OMITTED_LABEL = "LEFTOUT"

NOTE_OPENING = "[hopdiff left out"
NOTE_WORDS = r"[^\]\n]{0,80}+"
"""The rest of a note. A model may reword one and still copy its stand-in."""

NOTES = {
    what: f"{NOTE_OPENING} this {what} by a rule; copy it as it is to keep it] "
    for what in ("line", "text")
}
"""One stands before the stand-ins for what was left out, and goes when they are restored."""

ANY_STAND_IN = re.compile(
    rf"(?:{re.escape(NOTE_OPENING)}{NOTE_WORDS}] ?)?[A-Z]{{1,{LONGEST_LABEL}}}{CODE}"
)

SPECIAL = r"\"'`\\$\x00-\x1f\x7f\x85\u2028\u2029"
"""These need escaping in a shell, in source or in JSON, so the model has to see them."""

_RUN = re.compile(rf"[^{SPECIAL} ](?:[^{SPECIAL}]*[^{SPECIAL} ])?")
_BETWEEN_RUNS = rf"(?:\\+[nrt]|[{SPECIAL} ])*+"
_ONLY_STAND_INS = re.compile(
    rf"{_BETWEEN_RUNS}(?:[A-Z]{{2,{LONGEST_LABEL}}}{CODE}{_BETWEEN_RUNS})++"
)


class StandIn(NamedTuple):
    rule: str
    token: str
    value: str

    is_part: bool = False
    """It holds one run of a value that has quotes or the like, as `Neil` is of `O'Neil`."""

    def __repr__(self) -> str:
        """No traceback should show the value."""
        return f"<StandIn {self.token}>"


@dataclass(frozen=True)
class StandIns:
    """Gives a rule's values their stand-ins. `kind` tells the model what they are."""

    kind: str
    key: bytes = field(repr=False)

    @cached_property
    def label(self) -> str:
        letters = unicodedata.normalize("NFKD", self.kind.upper())
        kind = "".join(char for char in letters if not unicodedata.combining(char))
        # Models refuse to repeat what is called a secret.
        words = re.findall("[A-Z]{2,}", kind.replace("SECRET", "KEY"))
        return words[-1][:LONGEST_LABEL] if words else PLAIN_LABEL

    def spell(self, rule: str, value: str) -> tuple[str, list[StandIn]]:
        """Return what the model reads in place of a value, and the stand-ins in that."""
        if _RUN.fullmatch(value):
            whole = StandIn(rule, self.token_for(value), value)
            return whole.token, [whole]
        stand_ins = list[StandIn]()

        def token(run: re.Match[str]) -> str:
            stand_ins.append(StandIn(rule, self.token_for(run[0]), run[0], is_part=True))
            return stand_ins[-1].token

        return _RUN.sub(token, value), stand_ins

    def token_for(self, value: str) -> str:
        number = int.from_bytes(hmac.digest(self.key, b"stand-in:" + value.encode(), "sha256"))
        token = self.label
        for pairs in _PAIRS:
            number, index = divmod(number, len(pairs))
            token += pairs[index]
        return token


def is_stood_in_for(value: str) -> bool:
    """Say whether `spell` could have written this, which may since have been quoted."""
    return _ONLY_STAND_INS.fullmatch(value) is not None
