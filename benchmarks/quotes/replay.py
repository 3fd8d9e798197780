"""Replay recorded conversations through a pipeline and the quote watch, with no sockets."""

from collections.abc import Iterator

from multidict import CIMultiDict

from hopdiff.proxy.alerts import Alerts
from hopdiff.proxy.checks.seen import Remembered
from hopdiff.proxy.checks.worker import checked
from hopdiff.proxy.config.settings import Config, RouteSettings
from hopdiff.proxy.exchange import Ending, Exchange
from hopdiff.proxy.pipeline.pipeline import Pipeline
from hopdiff.proxy.routes import Route

from ..rig.recordings import CHAT, Conversation, turns


class Replay:
    def __init__(self) -> None:
        config = Config(routes=(RouteSettings(upstream="http://127.0.0.1:9"),))
        self._route, self._remembered = Route(config.routes[0]), Remembered([], config.limits)
        self._alerts = Alerts(config, [], lambda event: None)
        self._pipeline = Pipeline(config, [], bytes(32), self._alerts, lambda exchange: None)

    def exchanges(self, conversation: Conversation) -> Iterator[Exchange]:
        for request, reply in turns(conversation):
            flow = self._pipeline.begin(self._route, "POST", CHAT, "", CIMultiDict())
            flow.request_body(request)
            flow.reply_headers(200, CIMultiDict({"Content-Type": "application/json"}))
            flow.reply_data(reply)
            flow.reply_end(Ending.COMPLETE)
            yield checked(flow.finish(), self._remembered, self._alerts)
