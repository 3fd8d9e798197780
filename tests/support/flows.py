"""A pipeline with no sockets, which a test drives by hand."""

import tomllib

import msgspec
import pytest
from multidict import CIMultiDict

from hopdiff.proxy.alerts import Alerts
from hopdiff.proxy.checks.seen import Remembered
from hopdiff.proxy.checks.worker import checked
from hopdiff.proxy.config.settings import Config
from hopdiff.proxy.exchange import Ending
from hopdiff.proxy.http.refusals import Refusal
from hopdiff.proxy.pipeline.pipeline import Pipeline
from hopdiff.proxy.routes import Route

from .bodies import PATHS, as_bytes

CHAT = PATHS["openai-chat"]
JSON = {"Content-Type": "application/json"}
EVENT_STREAM = {"Content-Type": "text/event-stream"}
DIGEST_KEY = b"k" * 32


def settings_from(text):
    return msgspec.convert(tomllib.loads(text), Config)


class Rig:
    def __init__(self, settings="", route=""):
        self.config = settings_from(
            f'{settings}\n[[route]]\nupstream = "http://127.0.0.1:9"\n{route}'
        )
        self.route = Route(self.config.routes[0])
        self.events, self.exchanges, self.rules = [], [], self.config.compile_rules()
        self.alerts = Alerts(self.config, self.rules, self.events.append)
        self.pipeline = Pipeline(
            self.config, self.rules, DIGEST_KEY, self.alerts, self.exchanges.append
        )
        self._remembered = Remembered(self.rules, self.config.limits)

    def checked(self, exchange):
        exchange = checked(exchange, self._remembered, self.alerts)
        assert not self.logged("observer.failed")
        return exchange

    def logged(self, prefix=""):
        return [event for event in self.events if event["event"].startswith(prefix)]

    def begin(self, path=CHAT, headers=(), method="POST", query=""):
        return self.pipeline.begin(self.route, method, path, query, CIMultiDict(headers))

    def sent(self, body, path=CHAT, headers=()):
        """A flow that has sent its request on."""
        flow = self.begin(path, headers)
        flow.admit()
        flow.outgoing = flow.request_body(as_bytes(body))
        return flow

    def refused(self, body, headers=()):
        flow = self.begin(headers=headers)
        with pytest.raises(Refusal) as refusal:
            flow.request_body(as_bytes(body))
        flow.refuse(refusal.value)
        return flow.finish()

    def from_gateway(self, body, path=CHAT, headers=()):
        flow = self.pipeline.begin_behind_gateway(
            self.route, "POST", path, "", CIMultiDict(headers)
        )
        flow.admit()
        flow.request_body(as_bytes(body))
        return flow

    def exchange(self, body, reply=b"{}", path=CHAT, headers=(), **answer):
        flow = self.sent(body, path, headers)
        give_reply(flow, reply, **answer)
        return flow.finish()

    def verdicts(self):
        return [event["event"].partition(".")[2] for event in self.logged("integrity.")]


def give_reply(flow, reply, status=200, reply_headers=None, how=None):
    """A list is the chunks of a stream. It returns whether the connection must be broken."""
    is_stream = isinstance(reply, list)
    flow.reply_headers(status, CIMultiDict(reply_headers or (EVENT_STREAM if is_stream else JSON)))
    for chunk in reply if is_stream else [as_bytes(reply)]:
        flow.reply_data(chunk)
    return flow.reply_end(how or Ending.COMPLETE)
