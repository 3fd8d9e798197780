"""A check looks at an exchange that has ended, and yields alerts. No request waits for it.

To add one, write a function from `Seen` to alerts in a file here, and list it below with its
events. The log, the metrics, traces, the ledger and all that reads it then show those alerts.
"""

from collections.abc import Callable, Iterable, Sequence

from ...integrity.errors import InputError
from ..alerts import Alert
from ..pipeline.early_alerts import EVENTS
from ..vocabulary import MISQUOTES
from .base_url import wrong_base_url
from .cache import lost_cache
from .context import lost_context
from .empty import empty_reply
from .history import changed_history
from .malformed import malformed_reply
from .models import changed_model
from .off_spec import off_spec_reply
from .placeholders import stray_placeholders
from .quotes import misquotes
from .seen import Seen
from .unexplained import unexplained_tokens

Check = Callable[[Seen], Iterable[Alert]]

CHECKS: dict[Check, Sequence[str]] = {
    wrong_base_url: ["route.hint"],
    stray_placeholders: ["rule.placeholder"],
    lost_context: ["context.lost"],
    unexplained_tokens: ["tokens.unexplained"],
    lost_cache: ["cache.lost"],
    changed_history: ["history.changed"],
    changed_model: ["model.changed"],
    empty_reply: ["reply.empty"],
    malformed_reply: ["reply.malformed"],
    off_spec_reply: ["reply.off_spec"],
    misquotes: MISQUOTES,
}


def known_events() -> list[str]:
    checked = (event for events in CHECKS.values() for event in events)
    return sorted([*EVENTS, *checked, "ledger.incomplete", "observer.failed"])


def refuse_unknown_events(setting: str, events: Iterable[str]) -> None:
    if unknown := sorted(set(events) - set(known := known_events())):
        raise InputError(f"{setting}: no alert is called {unknown[0]!r}; try {', '.join(known)}")
