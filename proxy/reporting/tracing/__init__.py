"""Send each exchange to an OpenTelemetry collector as one span, with no text of its payloads.

The standard variables decide whether to trace, and only then is the SDK loaded. Many machines set
them for other programs, so no value of theirs stops hopdiff.
"""

import os
from typing import TYPE_CHECKING

from yarl import URL

from ...http.refusals import place_of
from ..log import Log

if TYPE_CHECKING:
    from .tracer import Tracer


class _CannotTrace(Exception):
    """Its message is safe to log."""


def start_tracing(log: Log) -> "Tracer | None":
    """If tracing was asked for and cannot start, one warning says why."""
    endpoint = _exporter_variable("ENDPOINT")
    exporters = {name.strip() for name in (_value("OTEL_TRACES_EXPORTER") or "otlp").split(",")}
    if not endpoint or _value("OTEL_SDK_DISABLED") == "true" or "none" in exporters:
        return None
    try:
        _check_the_transport(exporters)
        collector = _origin_in(endpoint)
        tracer = _tracer(log)
    except _CannotTrace as reason:
        log.write("warning", "tracing.off", message=f"{endpoint} is set, but {reason}")
        return None
    log.write("info", "tracing", collector=collector, message=f"Spans go to {collector}.")
    return tracer


def _check_the_transport(exporters: set[str]) -> None:
    if "otlp" not in exporters:
        raise _CannotTrace("OTEL_TRACES_EXPORTER does not list otlp, hopdiff's only exporter")
    # A collector that takes JSON over HTTP takes protobuf at the same address.
    protocol = _exporter_variable("PROTOCOL")
    if protocol and _value(protocol) not in ("http/protobuf", "http/json"):
        raise _CannotTrace(
            f"hopdiff does not speak the protocol in {protocol}; set that to http/protobuf, and"
            " give the collector's HTTP port, which is usually 4318"
        )


def _origin_in(variable: str) -> str:
    """The rest of the URL may hold a key."""
    try:
        url = URL(os.environ[variable])
        if url.scheme in ("http", "https") and url.host:
            return str(url.origin())
    except ValueError:
        pass
    raise _CannotTrace("it is not an http:// or https:// URL")


def _tracer(log: Log) -> "Tracer":
    try:
        from .tracer import Tracer

        return Tracer(log)
    except ImportError:
        raise _CannotTrace(
            "tracing needs the extra `otel`; in the checkout: pip install '.[otel]'"
        ) from None
    except Exception as error:
        raise _CannotTrace(
            f"the SDK did not start, so check the other OTEL_ variables: {place_of(error)}"
        ) from None


def _exporter_variable(ending: str) -> str | None:
    """Return the name of the one that is in force. The one for traces overrules the general one."""
    names = f"OTEL_EXPORTER_OTLP_TRACES_{ending}", f"OTEL_EXPORTER_OTLP_{ending}"
    return next(filter(_value, names), None)


def _value(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()
