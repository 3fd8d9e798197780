"""Make a span of each exchange that has ended, and leave it to the SDK's thread to send.

The span is made afterwards, with the exchange's own times, so it can hold what the checks
found. The provider is this proxy's own, and the process's global one is left alone.
"""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ....integrity.rules.rule import Rule
from ...exchange import Exchange
from ..log import Log
from .attributes import attributes_of, span_name
from .delivery import DeliveryLog, LoggedExporter
from .events import events_of
from .sdk_log import sdk_log_diverted

_LAST_CHANCE_SECONDS = 4


class Tracer:
    """`add` does not wait for the collector."""

    def __init__(self, rules: Sequence[Rule], log: Log) -> None:
        self._rules, self._delivery = rules, DeliveryLog(log)
        with ExitStack() as opened:
            opened.enter_context(sdk_log_diverted(self._delivery.sdk_complained))
            # The SDK's own hook at exit would wait half a minute for a collector that hangs.
            provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
            opened.callback(provider.shutdown)
            exporter = LoggedExporter(OTLPSpanExporter(), self._delivery)
            provider.add_span_processor(BatchSpanProcessor(exporter))
            self._tracer = provider.get_tracer("hopdiff", version("hopdiff"))
            self._opened = opened.pop_all()

    def add(self, exchange: Exchange) -> None:
        caller = {"traceparent": [exchange.traceparent], "tracestate": list(exchange.tracestate)}
        attributes = attributes_of(exchange, self._rules)
        start_ns = round(exchange.started * 1e9)
        end_ns = start_ns + round(exchange.total_ms * 1e6)
        span = self._tracer.start_span(
            span_name(attributes),
            TraceContextTextMapPropagator().extract(caller),
            SpanKind.CLIENT,
            attributes,
            start_time=start_ns,
        )
        if span.is_recording():
            for name, described, time_ns in events_of(exchange):
                # The checks look once the exchange has ended, and an event belongs within its span.
                span.add_event(name, described, min(time_ns, end_ns))
            if "error.type" in attributes:
                span.set_status(StatusCode.ERROR, str(attributes["error.type"]))
        span.end(end_ns)

    def close(self) -> None:
        """Return once every span is sent, or the collector has had its last chance."""
        # The SDK's shutdown takes no time limit, so it runs where it can be left behind.
        closing = threading.Thread(target=self._opened.close, name="tracing", daemon=True)
        closing.start()
        closing.join(_LAST_CHANCE_SECONDS)
        if closing.is_alive():
            self._delivery.abandon()


def _resource() -> Resource:
    """What is given to the SDK overrules the variables, so hopdiff's name only fills a gap."""
    found = Resource.create()
    if not str(found.attributes[SERVICE_NAME]).startswith("unknown_service"):
        return found
    release = found.attributes.get(SERVICE_VERSION) or version("hopdiff")
    return found.merge(Resource({SERVICE_NAME: "hopdiff", SERVICE_VERSION: release}))
