"""Say whether a judge's quote is really in the text, and whether it counts."""

import ipaddress
import re
import unicodedata

from .quotes import COPIED, Liberty, LineIndex, Quote

# RFC 5737, RFC 3849 and RFC 9637 reserve these networks for documentation.
_DOCUMENTATION = "192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 2001:db8::/32 3fff::/20"
_NETWORKS = [ipaddress.ip_network(network) for network in _DOCUMENTATION.split()]
# RFC 2606 reserves these domains.
_RESERVED_DOMAIN = re.compile(r"(^|\.)(example\.(com|net|org)|example|test|invalid)$")
_ADDRESS = re.compile(
    r"\b\d{1,3}(?:\.\d{1,3}){3}\b|\b[0-9a-f]{1,4}(?::[0-9a-f]{0,4}){2,7}|(?:[a-z0-9-]++\.)+[a-z]{2,}\b(?![\w.+-]*@)"
)
_AROUND_AN_ADDRESS = re.compile(
    r"\bhttps?://|(?<![\w.+-])[\w.+-]++@|(?<=\d)/\d{1,2}\b|(?<=[a-z]):\d{2,5}\b"
)
_LABELS = frozenset(
    """a an and or the to at on from is me us my our email e mail mailto address contact write send
    host server ip url site domain see visit""".split()
)


def is_grounded(quote: str, text: str) -> bool:
    """Case is ignored too. A single word is not found inside another word."""
    quote, text = (unicodedata.normalize("NFC", one).casefold() for one in (quote, text))
    allowed = COPIED if quote.strip().isalpha() else COPIED | Liberty.FRAGMENT
    return Quote(quote).has_word and LineIndex(text).find(Quote(quote), allowed) is not None


def has_only_reserved_addresses(quote: str) -> bool:
    """Any other word in the quote, such as a name, may be what breaks the policy."""
    addresses = _ADDRESS.findall(quote.lower())
    rest = _ADDRESS.sub(" ", _AROUND_AN_ADDRESS.sub("", quote.lower()))
    has_no_more = _LABELS.issuperset(re.findall(r"[^\W_]+", rest))
    return bool(addresses) and has_no_more and all(map(_is_reserved, addresses))


def _is_reserved(address: str) -> bool:
    try:
        return any(ipaddress.ip_address(address) in network for network in _NETWORKS)
    except ValueError:
        return bool(_RESERVED_DOMAIN.search(address))
