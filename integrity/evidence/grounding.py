"""Say whether a judge's quote is really in the text, and whether it counts."""

import ipaddress
import re
import unicodedata

_STRAIGHT = str.maketrans("‘’‚‛“”„‟", "''''\"\"\"\"")
# RFC 5737, RFC 3849 and RFC 9637 reserve these networks for documentation.
_DOCUMENTATION = "192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 2001:db8::/32 3fff::/20"
_NETWORKS = [ipaddress.ip_network(network) for network in _DOCUMENTATION.split()]
# RFC 2606 reserves these domains.
_RESERVED_DOMAIN = re.compile(r"(^|\.)(example\.(com|net|org)|example|test|invalid)$")
_ADDRESS = re.compile(
    r"\b\d{1,3}(?:\.\d{1,3}){3}\b|\b[0-9a-f]{1,4}(?::[0-9a-f]{0,4}){2,7}|(?:[a-z0-9-]++\.)+[a-z]{2,}\b(?![\w.+-]*@)"
)


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().translate(_STRAIGHT).split())


def is_grounded(quote: str, text: str) -> bool:
    """Whitespace, case and curly quotes are ignored. A word is not found inside another word."""
    quote, text = _fold(quote), _fold(text)
    if re.fullmatch("[a-z]+", quote):
        return quote in re.findall("[a-z]+", text)
    return any(map(str.isalnum, quote)) and quote in text


def has_only_reserved_addresses(quote: str) -> bool:
    addresses = _ADDRESS.findall(quote.lower())
    return bool(addresses) and all(map(_is_reserved, addresses))


def _is_reserved(address: str) -> bool:
    try:
        return any(ipaddress.ip_address(address) in network for network in _NETWORKS)
    except ValueError:
        return bool(_RESERVED_DOMAIN.search(address))
