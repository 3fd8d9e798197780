"""Read from the ledger what each page shows. A page's template has its name."""

from .blame import blame_page
from .conversation import conversation_page
from .exchange import body_page, exchange_page
from .exchanges import exchanges_page
from .find import find_page
from .front import front_page

PAGES = {
    "front": front_page,
    "exchanges": exchanges_page,
    "find": find_page,
    "conversation": conversation_page,
    "exchange": exchange_page,
    "body": body_page,
    "blame": blame_page,
}
