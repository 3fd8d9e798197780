"""Make a span of each exchange that has ended, and leave it to the SDK's thread to send.

The span is made afterwards, with the exchange's own times, so it can hold what the checks
found. The provider is this proxy's own, and the process's global one is left alone.

The log says once that delivery fails, and once that it recovers. The SDK's own logging is kept out
of it, since that has every retry, and quotes headers and URLs which may hold a collector's key.
"""

import logging
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ....integrity.rules.rule import Rule
from ...exchange import Exchange
from ..log import Log
from .spans import attributes_of, events_of, span_name

_LAST_CHANCE_SECONDS = 4
_PLACEHOLDER = re.compile(r"%[\d.]*[a-z]")
_HIDDEN = "[...]"


class Tracer:
    """`add` does not wait for the collector."""

    def __init__(self, log: Log) -> None:
        self._delivery = _DeliveryLog(log)
        with ExitStack() as opened:
            opened.enter_context(_sdk_log_diverted(self._delivery.sdk_complained))
            # The SDK's own hook at exit would wait half a minute for a collector that hangs.
            provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
            opened.callback(provider.shutdown)
            provider.add_span_processor(BatchSpanProcessor(_LoggedExporter(self._delivery)))
            self._tracer = provider.get_tracer("hopdiff", version("hopdiff"))
            self._opened = opened.pop_all()

    def add(self, exchange: Exchange, rules: Sequence[Rule]) -> None:
        caller = {"traceparent": [exchange.traceparent], "tracestate": list(exchange.tracestate)}
        attributes = attributes_of(exchange, rules)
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
            for name, described, time_ns in events_of(exchange, rules):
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


class _DeliveryLog:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._lost = 0
        self._cause = ""
        self._complaining_modules: set[str] = set()
        self.is_abandoned = False

    def sdk_complained(self, module: str, message: str) -> None:
        """An export that fails has its own event, and any other module is heard only once."""
        if module.endswith(".trace_exporter"):
            self._cause = self._cause or message
        elif module not in self._complaining_modules:
            self._complaining_modules.add(module)
            said = message or "check the OTEL_ variables"
            self._write("warning", "tracing.warning", message=f"{module} warns: {said}")

    def exported(self, spans: int, has_succeeded: bool) -> None:
        if has_succeeded and self._lost:
            message = f"The collector takes spans again. Spans that it did not take: {self._lost}."
            self._write("info", "tracing.recovered", lost=self._lost, message=message)
        elif not (has_succeeded or self._lost):
            self._failed("the collector takes no spans, and traffic flows without them")
        self._lost, self._cause = 0 if has_succeeded else self._lost + spans, ""

    def abandon(self) -> None:
        """The proxy has stopped, so this is the last line, whatever the SDK's thread still does."""
        self._failed("stopping before the collector has taken the last spans")
        self.is_abandoned = True

    def _failed(self, message: str) -> None:
        cause = f" ({self._cause})" if self._cause else ""
        self._write("warning", "tracing.failed", message=message + cause)

    def _write(self, level: str, event: str, **fields: object) -> None:
        if not self.is_abandoned:
            self._log.write(level, event, **fields)


class _LoggedExporter(OTLPSpanExporter):
    def __init__(self, delivery: _DeliveryLog) -> None:
        super().__init__()
        self._delivery = delivery

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = SpanExportResult.FAILURE
        try:
            if not self._delivery.is_abandoned:
                result = super().export(spans)
        finally:
            self._delivery.exported(len(spans), result is SpanExportResult.SUCCESS)
        return result


@contextmanager
def _sdk_log_diverted(on_complaint: Callable[[str, str], None]) -> Iterator[None]:
    """`on_complaint` takes the name of the SDK's module, and a message that is safe to log."""
    logger, handler = logging.getLogger("opentelemetry"), _Complaints(on_complaint)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        # Another proxy in this process may still be tracing.
        logger.propagate = not any(isinstance(other, _Complaints) for other in logger.handlers)


class _Complaints(logging.Handler):
    def __init__(self, on_complaint: Callable[[str, str], None]) -> None:
        super().__init__(logging.WARNING)
        self._on_complaint = on_complaint

    def emit(self, record: logging.LogRecord) -> None:
        self._on_complaint(record.name, _without_values(record))


def _without_values(record: logging.LogRecord) -> str:
    """A message that has no arguments may have had its values written into it already."""
    if not (record.args and isinstance(record.args, tuple)):
        return ""
    shown = map(_safe_form, record.args)
    return _PLACEHOLDER.sub(lambda _: next(shown, _HIDDEN), str(record.msg))


def _safe_form(value: object) -> str:
    if isinstance(value, Exception):
        return type(value).__name__
    return str(value) if isinstance(value, int) else _HIDDEN
