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
from typing import NamedTuple

# With no vowel a code spells no word, and with no 0 or 1 nothing in it looks like another sign.
_DIGITS, _LETTERS = "23456789", "BCDFGHJKLMNPQRSTVWXZ"
_ALPHABETS = [_DIGITS, _LETTERS, *[_DIGITS + _LETTERS] * 8]

CODE = "".join(f"[{alphabet}]" for alphabet in _ALPHABETS)
"""This pattern matches a code. It opens with a digit, which shows where the label ends."""

CODE_CHARS = len(_ALPHABETS)
LONGEST_LABEL = 8
PLAIN_LABEL = "VALUE"


class StandIn(NamedTuple):
    rule: str
    token: str
    value: str

    def __repr__(self) -> str:
        """No traceback should show the value."""
        return f"<StandIn {self.token}>"


@dataclass(frozen=True)
class StandIns:
    """It gives a rule's values their stand-ins. `kind` tells the model what they are."""

    kind: str
    key: bytes = field(repr=False)

    @property
    def label(self) -> str:
        letters = unicodedata.normalize("NFKD", self.kind.upper())
        kind = "".join(char for char in letters if not unicodedata.combining(char))
        # Models refuse to repeat what is called a secret.
        words = re.findall("[A-Z]{2,}", kind.replace("SECRET", "KEY"))
        return words[-1][:LONGEST_LABEL] if words else PLAIN_LABEL

    def token_for(self, value: str) -> str:
        number = int.from_bytes(hmac.digest(self.key, b"stand-in:" + value.encode(), "sha256"))
        code = ""
        for alphabet in _ALPHABETS:
            number, index = divmod(number, len(alphabet))
            code += alphabet[index]
        return self.label + code
