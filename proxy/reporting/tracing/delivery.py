"""Say in the log how the delivery of spans goes: once when it fails, and once when it recovers."""

from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from ..log import Log


class DeliveryLog:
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


class LoggedExporter(SpanExporter):
    def __init__(self, exporter: SpanExporter, delivery: DeliveryLog) -> None:
        self._exporter, self._delivery = exporter, delivery

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = SpanExportResult.FAILURE
        try:
            if not self._delivery.is_abandoned:
                result = self._exporter.export(spans)
        finally:
            self._delivery.exported(len(spans), result is SpanExportResult.SUCCESS)
        return result

    def shutdown(self) -> None:
        self._exporter.shutdown()
