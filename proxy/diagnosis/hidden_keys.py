"""Say what each `[SECRET]` in a stored text stands for.

The ledger hides every key, whether or not a rule did, so the word alone must not read as kept back.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum

from ...integrity.verdicts import Direction
from ..ledger.records import MOST_STRINGS_WITH_SECRETS, Record

_SECRET = re.compile(r"\[SECRET\]")  # `redaction` is slow to import.
_MOST_NAMED = 3


class KeyFate(Enum):
    SENT = "a key that was sent, and that only the ledger hides"
    SENT_TO_GATEWAY = "a key that was sent to the gateway and no further; only the ledger hides it"
    NOT_SENT = "a key that was not sent, since the request was refused"
    KEPT_BACK = "a key that a rule kept back"
    IN_REPLY = "a key that the reply had, and that only the ledger hides"
    UNKNOWN = "perhaps a key that was sent, and that only the ledger hides; the record does not say"
    WORD = "the text's own word, and hides nothing"


def secrets_in(
    text: str, record: Record, direction: Direction, pointer: str | None, is_in_order: bool = True
) -> Iterator[tuple[int, int, KeyFate]]:
    """`text` spells what the client's body has at `pointer`, which is None for another tap's."""
    places = [found.span() for found in _SECRET.finditer(text)]
    if not places:
        return
    if direction == "response":
        fates = [KeyFate.IN_REPLY if record.notes.key_in_reply else KeyFate.WORD] * len(places)
    else:
        letters = _letters(record, pointer)
        if not (is_in_order and pointer is not None and len(letters) == len(places)):
            letters = (letters[0] if len(set(letters)) == 1 else "?") * len(places)
        known = {"k": _fate_of_keys(record), "r": KeyFate.KEPT_BACK, "w": KeyFate.WORD}
        unknown = KeyFate.NOT_SENT if record.stopped_at == "hopdiff" else KeyFate.UNKNOWN
        fates = [known.get(letter, unknown) for letter in letters]
    yield from ((*place, fate) for place, fate in zip(places, fates, strict=True))


def secret_notes(
    text: str, record: Record, direction: Direction, pointer: str | None, is_in_order: bool = True
) -> list[str]:
    """Give a sentence for each meaning that the word has in the text."""
    numbers = defaultdict[KeyFate, list[str]](list)
    for number, found in enumerate(secrets_in(text, record, direction, pointer, is_in_order), 1):
        numbers[found[2]].append(str(number))
    if len(numbers) == 1:
        return [f"[SECRET] here is {fate.value}." for fate in numbers]
    return [f"[SECRET] number {_a_few(which)} is {fate.value}." for fate, which in numbers.items()]


def places_of_keys(record: Record) -> list[str]:
    """Return the pointers of the request's keys that no rule took out, with the newest last."""
    return [pointer for pointer, letters in record.notes.secrets.items() if "k" in letters]


def keys_note(record: Record) -> str | None:
    if not (places := places_of_keys(record)):
        return None
    return f"At {_a_few(places[::-1])}, [SECRET] is {_fate_of_keys(record).value}."


def _fate_of_keys(record: Record) -> KeyFate:
    fates = {"hopdiff": KeyFate.NOT_SENT, "gateway": KeyFate.SENT_TO_GATEWAY, None: KeyFate.SENT}
    return fates[record.stopped_at]


def _letters(record: Record, pointer: str | None) -> str:
    """A record that has its fill of strings may have left out some of those below a pointer."""
    secrets = record.notes.secrets
    below = [one for at, one in secrets.items() if f"{at}/".startswith(f"{pointer or ''}/")]
    return "".join(below) if pointer or len(secrets) < MOST_STRINGS_WITH_SECRETS else ""


def _a_few(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more
