"""Start an arm, which is a real proxy on loopback and a client that is pointed at it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import NamedTuple

from ...integrity.cache import Cache
from ...integrity.dialects.registry import DIALECTS
from ...integrity.errors import errors_from
from ...integrity.restoring.offline import with_stand_ins
from ...integrity.rules.pattern import Pattern
from ...integrity.rules.rule import Rule
from ...proxy.config.faults import AnyFault, DropWords, Replace
from ...proxy.config.locations import OFF
from ...proxy.config.settings import RouteSettings
from ...proxy.exchange import Exchange
from ...proxy.http.headers import EXCHANGE
from ...proxy.reporting.log import Log
from ...proxy.server.proxy import Server
from ..calls.client import Budget, Client, Target, open_client
from ..calls.replies import ModelAnswer
from ..calls.shield import Shield
from .planning import Experiment
from .spec import ArmSpec


class Recording(NamedTuple):
    """This says where the arms' proxies log and store. By default they do neither."""

    log: Log = Log(lambda event: None)
    store: str = OFF

    marks_calls: bool = True
    """Whether calls are marked as an experiment's, so that no hopdiff alerts on or blames them."""


class Arm:
    client: Client

    rules: Sequence[Rule]
    """These are its own, and then the config's."""

    def __init__(self, spec: ArmSpec, prompt: str | None, shield: Shield) -> None:
        self.spec, self.prompt, self._shield = spec, prompt, shield
        self.discounts = [Pattern(pattern) for pattern in spec.discount]
        self._ended = Cache[Exchange](1_000)
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def turn(self, case: str) -> AbstractAsyncContextManager[object]:
        """Return a lock that runs the trials of one case one at a time, if the arm has a gateway.

        They send equal requests, which the far tap could not tell apart.
        """
        return self._locks[case] if self.spec.gateway else nullcontext()

    def record(self, exchange: Exchange) -> None:
        self._ended.add(exchange.id, exchange)
        self._shield.note(exchange)

    async def exchange_of(self, answer: ModelAnswer) -> Exchange:
        """Wait for the exchange, which the proxy finishes just after the reply's last byte."""
        async with asyncio.timeout(60):
            while (exchange := self._ended.get(answer.headers[EXCHANGE])) is None:
                await asyncio.sleep(0.002)
        return exchange


@asynccontextmanager
async def open_arm(
    experiment: Experiment, settings: ArmSpec, budget: Budget, recording: Recording
) -> AsyncIterator[Arm]:
    spec, shield = experiment.spec, experiment.shield
    texts = [text for case in experiment.cases for text in case.texts]
    # A gateway sends /v1 on by itself, so the route's upstream must not have it too.
    upstream, version = DIALECTS[settings.api].provider.split_version(settings.base_url)
    with errors_from(f'arm "{settings.name}"'):
        arm = Arm(settings, experiment.prompts[settings.name], shield)
        route = RouteSettings(
            upstream=upstream,
            gateway=settings.gateway and settings.gateway.rstrip("/").removesuffix(version),
            gateway_returns_to=settings.gateway_returns_to,
            faults=tuple(_also_on_stand_ins(settings.faults, texts, shield.rules)),
        )
        config = shield.settings_for(route, spec.outbound, settings.rules, recording.store)
        arm.rules = config.compile_rules()
    async with Server(config, recording.log, arm.record, may_trace=False) as server:
        target = Target(
            server.url + version,
            settings.model,
            settings.api,
            settings.key_variable,
            settings.headers,
            settings.sampling,
            settings.stream,
            settings.schema,
            spec.secrets,
        )
        target = target.for_an_experiment() if recording.marks_calls else target
        async with open_client(target, budget) as arm.client:
            yield arm


def _also_on_stand_ins(
    faults: Iterable[AnyFault], texts: Sequence[str], rules: Sequence[Rule]
) -> Iterator[AnyFault]:
    """A fault comes after the rules, so a value that it names may be a stand-in by then."""
    for fault in faults:
        yield fault
        if isinstance(fault, Replace) and (old := with_stand_ins(fault.old, rules)) != fault.old:
            yield Replace(old, with_stand_ins(fault.new, rules))
        elif isinstance(fault, DropWords):
            words = {text[a:b] for text in texts for a, b, _ in fault.replacements(text)}
            if stand_ins := {with_stand_ins(word, rules) for word in words} - words:
                yield DropWords(tuple(sorted(stand_ins)))
