"""Log what a proxy says when it starts."""

from collections.abc import Mapping

from ..config.locations import shown
from ..config.settings import MEGABYTE
from ..services import Services


def announce(
    services: Services, url: str, far_urls: Mapping[str, str], by_base_url: bool = True
) -> None:
    config, log = services.config, services.log
    rules = [rule.label for rule in config.rules]
    log.write(
        "info",
        "listening",
        url=url,
        mode=config.server.mode,
        rules=rules,
        message=f"hopdiff is listening on {url} in {config.server.mode} mode. "
        f"Rules: {', '.join(rules) or 'none'}.",
    )
    _announce_ledger(services)
    for route in services.routes.all:
        gateway = {"gateway": str(route.next_hop), "returns_to": far_urls.get(route.name)}
        log.write(
            "info",
            "route",
            prefix=route.name,
            upstream=str(route.upstream),
            settings=route.client_settings(url) if by_base_url else [],
            **(gateway if route.far_address else {}),
        )
        if route.faults:
            kinds = ", ".join(fault.kind for fault in route.faults)
            message = f"FAULTS ARE ON: route {route.name} corrupts traffic on purpose ({kinds})"
            log.write("warning", "route.faults", message=message)


def _announce_ledger(services: Services) -> None:
    settings, store = services.config.ledger, services.store and shown(services.store)
    what = (
        "bodies, without keys or replaced text," if settings.bodies else "digests, but no bodies,"
    )
    kept = f"for {settings.keep_days:g} days, up to {settings.max_bytes / MEGABYTE:,.0f} MB"
    message = f"The ledger is {store}. It keeps {what} {kept}." if store else "The ledger is off."
    services.log.write("info", "ledger", store=store, bodies=settings.bodies, message=message)
