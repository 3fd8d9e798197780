"""Play three scenes over loopback sockets.

In the first, a server drops what does not fit its window, and only its token count shows that. The
second is the founding incident as an experiment, where a tap sees the damage. The third has the
same fault beyond the last tap. In those two, a real model can take the stand-in auditor's place.
"""

import json
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
from aiohttp import web

from ..integrity.dialects.registry import DEFAULT_API
from ..integrity.dialects.writing import Prompt
from ..proxy.config.faults import DropWords
from ..proxy.config.locations import OFF
from ..proxy.config.settings import Address, Config, RouteSettings, RuleSettings
from ..proxy.reporting.log import Log
from ..proxy.server.listener import listen
from ..proxy.server.proxy import Server
from ..proxy.vocabulary import LogEvent
from .client import OUTBOUND, SILENT, Target, open_client
from .experiment.planning import Case, Experiment
from .experiment.report import Report, build_report
from .experiment.run_folder import RunFolder
from .experiment.runner import pending, run_trials
from .experiment.spec import ArmSpec, CaseSpec, Spec
from .experiment.trials import Recording
from .prompts import SAMPLE_NAME, fenced, finding_schema, prompt, sample_source
from .scripted_replies import ScriptedReply

_LOOPS = {
    "orders.js": ("order", "order.cancelled", "ship(order);"),
    "users.js": ("user", "!user.email", "remind(user);"),
    "photos.js": ("photo", "photo.isPrivate", "publish(photo);"),
    "invoices.js": ("invoice", "invoice.paid", "chase(invoice);"),
    "tasks.js": ("task", "task.done", "schedule(task);"),
}
_CARELESS = (DropWords(("continue",)),)
_STAND_IN = "stand-in"
_FENCED_FILE = re.compile(r"^(\S+)\n(`{3,})\w*\n(.*?)\n\2", re.DOTALL | re.MULTILINE)
_SMELLS = {
    r"\bif \(.*\) ;$": "The body of this `if` is empty, so nothing is skipped.",
    r" == ": "Loose equality converts types; use ===.",
}

WINDOW = 2_048
FACT, QUESTION = "Please remember this: the door code is 4721.", "What is the door code?"


class Forgetting(NamedTuple):
    answer: str
    alerts: list[LogEvent]


async def run_small_window(store: str) -> Forgetting:
    questions = [FACT]
    for day in range(1, 9):
        visits = (f"On day {day}, van {van} came to the gate and left again." for van in range(47))
        questions.append("\n".join(visits))
    turns, events = list[str](), list[LogEvent]()
    async with (
        listen(Address("127.0.0.1", 0), _answer_from_what_fits, Config()) as url,
        _proxy(RouteSettings(prefix="/ollama", upstream=url), Log(events.append), store) as hopdiff,
        open_client(Target(f"{hopdiff.url}/ollama/v1", _STAND_IN)) as client,
    ):
        for question in [*questions, QUESTION]:
            turns += [question, (await client.ask(Prompt([*turns, question]))).text]
    return Forgetting(turns[-1], [event for event in events if event["event"] == "context.lost"])


async def _answer_from_what_fits(request: web.Request) -> web.Response:
    """Drop the oldest messages as Ollama does, and sign the reply as it does."""
    texts = [message["content"] for message in (await request.json())["messages"]]
    while (tokens := len(re.findall(r"\w+|\S", " ".join(texts))) + 4 * len(texts)) > WINDOW:
        del texts[0]
    said = next((text for text in texts if "code is" in text), "You have not given me a door code.")
    said = said if texts[-1] == QUESTION else "Noted."
    reply = ScriptedReply(said, model=_STAND_IN, input_tokens=tokens).body(DEFAULT_API)
    return web.json_response(json.loads(reply) | {"system_fingerprint": "fp_ollama"})


class Scene(NamedTuple):
    exchanges: int

    suspicion: LogEvent | None
    """A real model may never quote the damaged lines, and then nothing is suspected."""


async def run_incident(model: Target, trials: int | None, recording: Recording) -> Report:
    experiment = _experiment(model, trials)
    with TemporaryDirectory() as name:
        folder = RunFolder(Path(name))
        await run_trials(experiment, pending(experiment, folder), folder, recording=recording)
        return build_report(folder.plan(), folder.trials())


def _experiment(model: Target, trials: int | None) -> Experiment:
    fixed = ArmSpec(
        name="fixed",
        api=model.api,
        base_url=model.base_url,
        model=model.model,
        api_key_env=model.api_key_env or "",
        headers=dict(model.headers),
        sampling=dict(model.sampling),
        schema=model.schema,
        prompt=f"This code was written with Continue, an editor plug-in.\n{prompt('audit')}",
        trials=trials or 4,
        rules=(RuleSettings(name="product names", words=("Continue",), replace="[PRODUCT]"),),
    )
    broken = msgspec.structs.replace(
        fixed, name="broken", trials=trials or 3, rules=(), faults=_CARELESS
    )
    case = CaseSpec(name="loop", files=(SAMPLE_NAME,))
    spec = Spec(cases=(case,), arms=(broken, fixed), concurrency=1)
    return Experiment(spec, [Case(case, {SAMPLE_NAME: sample_source()})], is_kept=False)


async def run_hidden_router(model: Target) -> Scene:
    events: list[LogEvent] = []
    upstream, version = model.dialect.provider.split_version(model.base_url)
    async with (
        _proxy(RouteSettings(upstream=upstream, faults=_CARELESS), SILENT) as router,
        _proxy(RouteSettings(upstream=router.url), Log(events.append)) as hopdiff,
        open_client(replace(model, base_url=hopdiff.url + version)) as client,
    ):
        for name, (item, condition, action) in _LOOPS.items():
            loop = f"for (const {item} of {item}s) {{\n  if ({condition}) continue;\n  {action}\n}}"
            await client.ask(Prompt([fenced(name, loop)], prompt("audit"), schema=finding_schema()))
    suspicion = next((event for event in events if event["event"] == "path.suspect"), None)
    asked = [event["exchange"] for event in events if event["event"] == "exchange"]
    return Scene(asked.index(suspicion["exchange"]) + 1 if suspicion else len(asked), suspicion)


def _proxy(route: RouteSettings, log: Log, store: str = OFF) -> Server:
    config = Config(outbound=OUTBOUND, routes=(route,)).storing_in(store)
    return Server(config.on_free_port(), log, may_trace=False)


@asynccontextmanager
async def stand_in_auditor() -> AsyncIterator[Target]:
    """Stand in for a model, by applying two rules to the code that really arrives."""
    async with listen(Address("127.0.0.1", 0), _answer, Config()) as url:
        yield Target(f"{url}/v1", _STAND_IN)


async def _answer(request: web.Request) -> web.Response:
    """Report the most serious finding, if there is one."""
    files = _FENCED_FILE.findall((await request.json())["messages"][-1]["content"])
    findings = [
        {"file": name, "line": number, "quote": line.strip(), "claim": claim}
        for smell, claim in _SMELLS.items()
        for name, _, source in files
        for number, line in enumerate(source.split("\n"), start=1)
        if re.search(smell, line)
    ]
    said = json.dumps({"findings": findings[:1]})
    reply = ScriptedReply(said, model=_STAND_IN, id=secrets.token_hex(8))
    return web.Response(body=reply.body(DEFAULT_API), content_type="application/json")
