"""These matchers are ready-made. Each takes a loose candidate from RE2 and then checks it.

They prefer a miss to a false match: a timestamp, a version or a commit hash matches none.
"""

from collections.abc import Iterable, Sequence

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

    def __init__(self, find: Matcher, may_match: Screen | None = None) -> None:
        self._find, self.may_match = find, may_match

    def __call__(self, text: str) -> Iterable[Range]:
        return self._find(text) if text.isascii() else View(text).plain().find(self._find)


PRESETS: dict[str, Matcher] = {
    "email": Preset(find_emails, may_hold_an_email),
    "phone": Preset(find_phones),
    "credit-card": Preset(find_cards),
    "iban": Preset(find_ibans),
    "ip-address": Preset(find_ip_addresses),
    "secret": Preset(find_secrets),
}


def phones_of(regions: Sequence[str]) -> Matcher:
    """Make the `phone` preset that also finds the national forms of these countries."""
    # Only those who name a region pay for loading `phonenumbers`.
    from .national_phones import NationalPhones

    find_national = NationalPhones(regions)
    return Preset(lambda text: merged([*find_phones(text), *find_national(text)]))
