"""An OTLP/HTTP collector on loopback, which decodes the protobuf that it is sent."""

import asyncio
from typing import NamedTuple

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from .upstream import Received, Server

TRACE_ID, CALLER_ID = "7c" * 16, "3e" * 8
CALLER = {"traceparent": f"00-{TRACE_ID}-{CALLER_ID}-01"}


class Span(NamedTuple):
    raw: trace_pb2.Span
    attributes: dict
    resource: dict

    @property
    def events(self):
        return [(event.name, _as_dict(event.attributes)) for event in self.raw.events]

    @property
    def alerts(self):
        return [(name, fields["hopdiff.repeat"]) for name, fields in self.events]

    @property
    def has_failed(self):
        return self.raw.status.code == trace_pb2.Status.STATUS_CODE_ERROR


class FakeCollector(Server):
    """It answers with `status`, and while `answering` is clear it does not answer at all."""

    def __init__(self):
        super().__init__()
        self.received, self.spans = [], []
        self.status = 200
        self.answering = asyncio.Event()
        self.answering.set()

    @property
    def everything(self):
        return b"".join(received.body for received in self.received)

    async def handle(self, request):
        body = await request.read()
        self.received.append(Received(request.method, request.raw_path, request.headers, body))
        await self.answering.wait()
        if self.status == 200:
            self.spans += [
                Span(span, _as_dict(span.attributes), _as_dict(source.resource.attributes))
                for source in ExportTraceServiceRequest.FromString(body).resource_spans
                for scope in source.scope_spans
                for span in scope.spans
            ]
        return web.Response(status=self.status, content_type="application/x-protobuf")


def _as_dict(pairs):
    return {pair.key: _plain(pair.value) for pair in pairs}


def _plain(value):
    if (kind := value.WhichOneof("value")) == "array_value":
        return [_plain(item) for item in value.array_value.values]
    return getattr(value, kind)
