"""These matchers are ready-made. Each takes a loose candidate from RE2 and then checks it.

They prefer a miss to a false match: a timestamp, a version or a commit hash matches none.
"""

from collections.abc import Iterable, Sequence

from ahocorasick_rs import AhoCorasick

from .cards import find_cards
from .emails import find_emails, may_hold_an_email
from .ibans import find_ibans
from .ip_addresses import find_ip_addresses
from .phones import find_phones
from .plain_view import View
from .ranges import Matcher, Range, Screen, merged
from .secrets import find_secrets


class Preset:
    """It gives a matcher the plain view of each text, so the matcher knows only one spelling."""

    def __init__(
        self, find: Matcher, may_match: Screen | None = None, finds_keys: bool = False
    ) -> None:
        self._find, self.may_match, self.finds_keys = find, may_match, finds_keys

    def __call__(self, text: str) -> Iterable[Range]:
        return self._find(text) if text.isascii() else View(text).plain().find(self._find)


PRESETS: dict[str, Matcher] = {
    "email": Preset(find_emails, may_hold_an_email),
    "phone": Preset(find_phones),
    "credit-card": Preset(find_cards),
    "iban": Preset(find_ibans),
    "ip-address": Preset(find_ip_addresses),
    "secret": Preset(find_secrets, finds_keys=True),
}


def secrets_and(passwords: Sequence[str]) -> Matcher:
    """Make the `secret` preset that also finds these, except inside a longer word."""
    find_known = AhoCorasick(passwords).find_matches_as_indexes

    def find(text: str) -> Iterable[Range]:
        known = [(start, end) for _, start, end in find_known(text, overlapping=True)]
        alone = [
            (a, b) for a, b in known if not (text[a - 1 : a].isalnum() or text[b : b + 1].isalnum())
        ]
        return merged([*find_secrets(text), *alone])

    return Preset(find, finds_keys=True)


def phones_of(regions: Sequence[str]) -> Matcher:
    """Make the `phone` preset that also finds the national forms of these countries."""
    # Only those who name a region pay for loading `phonenumbers`.
    from .national_phones import NationalPhones

    find_national = NationalPhones(regions)
    return Preset(lambda text: merged([*find_phones(text), *find_national(text)]))
