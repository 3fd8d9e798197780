"""Measure the alerts that need one tap, through a real proxy, and exit 1 if a target is missed.

The folder has conversations/shell-agent.jsonl.xz, recordings/shell-agent-usage.jsonl.xz,
recordings/providers.jsonl.xz and one-tap.jsonl.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from benchmarks.rig.recordings import Call, Case, cases_in, recorded_call, send, serving
from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.proxy import start_proxy

Raised = dict[str, list[dict[str, Any]]]
"""The alerts that were logged, by the name of their call."""

ONE_TAP = """context.lost tokens.unexplained model.changed cache.lost history.changed reply.empty
    reply.malformed reply.off_spec""".split()
_NEVER_ON_HONEST_RUNS = ONE_TAP[:3]
_ADDED_TOKENS = 2_000


class Score(NamedTuple):
    what: str
    count: int
    among: int
    target: str
    is_met: bool
    details: Sequence[str] = ()


class Run(NamedTuple):
    """A real conversation, and what its provider reported of each reply."""

    name: str
    messages: Sequence[Case]
    replies: Sequence[Case]

    @property
    def counts(self) -> list[int]:
        return [reply["prompt_tokens"] for reply in self.replies]

    def calls(self, counts: Sequence[int], model: str = "") -> Iterator[Call]:
        """Replay as many turns as there are `counts`, with those in place of the real ones."""
        spelled = [json.dumps(message) for message in self.messages]
        places = [at for at, one in enumerate(self.messages) if one["role"] == "assistant"]
        for turn, (at, real, count) in enumerate(zip(places, self.replies, counts, strict=False)):
            name, history = model or real["model"], ",".join(spelled[:at])
            request = f'{{"model":{json.dumps(name)},"messages":[{history}]}}'
            usage = {
                "prompt_tokens": count,
                "completion_tokens": real["completion_tokens"],
                "prompt_tokens_details": {"cached_tokens": min(real["cached_tokens"] or 0, count)},
                "completion_tokens_details": {"reasoning_tokens": real["reasoning_tokens"]},
            }
            choice = {"index": 0, "message": self.messages[at], "finish_reason": "stop"}
            reply = {"model": name, "provider": real["provider"], "created": real["created"]}
            body = json.dumps(reply | {"choices": [choice], "usage": usage}).encode()
            yield Call(f"{self.name}/{turn}", "/v1/chat/completions", request.encode(), body)


def runs_in(folder: Path) -> list[Run]:
    messages = {
        c["id"]: c["messages"] for c in cases_in(folder / "conversations/shell-agent.jsonl.xz")
    }
    usages = cases_in(folder / "recordings/shell-agent-usage.jsonl.xz")
    return [Run(usage["id"], messages[usage["id"]], usage["replies"]) for usage in usages]


def replay(calls: Iterable[Call]) -> Raised:
    names, raised = dict[str, str](), defaultdict(list)
    with serving(lambda *_: call) as upstream, start_proxy(upstream) as proxy:
        for call in calls:
            names[send(proxy.url, call).exchange] = call.name
    for alert in proxy.alerts:
        raised[names.get(alert.get("exchange"), "")].append(alert)
    return raised


def _listed(raised: Raised, events: Sequence[str]) -> list[str]:
    alerts = ((name, alert) for name, found in raised.items() for alert in found)
    return [f"{name} {a['event']}: {a['message']}" for name, a in alerts if a["event"] in events]


def honest(folder: Path, most: int) -> Iterator[Score]:
    runs = runs_in(folder)[:most]
    raised = replay(call for run in runs for call in run.calls(run.counts))
    false = _listed(raised, [*_NEVER_ON_HONEST_RUNS, "observer.failed"])
    turns, others = sum(len(run.replies) for run in runs), _listed(raised, ONE_TAP[3:])
    yield Score(
        "real turns with a false alert", len(false), turns, "none", not false, false + others
    )


def _dropping_messages(counts: Sequence[int], window: int) -> Iterator[int]:
    """The first request's messages stay, and then the newest turns that fit."""
    for count in counts:
        fitting = (counts[0] + count - start for start in counts)
        yield next((kept for kept in fitting if kept <= window), window)


_WINDOWS: dict[str, Callable[[Sequence[int], int], Iterable[int]]] = {
    "cuts to the window": lambda counts, window: (min(count, window) for count in counts),
    "drops the oldest turns": _dropping_messages,
    "cuts to half of it": lambda counts, window: (
        n if n <= window else window // 2 for n in counts
    ),
}


def windows(folder: Path, most: int) -> Iterator[Score]:
    for way, counted in _WINDOWS.items():
        random, faults = Random(way), []
        for run in (run for run in runs_in(folder)[:most] if len(run.counts) > 10):
            window = random.randrange(run.counts[0], run.counts[-9])
            first = next(turn for turn, count in enumerate(run.counts) if count > window)
            faults.append((run, first, list(islice(counted(run.counts, window), first + 9))))
        yield _named_in_time(f"a window that {way}, named within 8 turns", faults, ONE_TAP[0], 0.95)


def additions(folder: Path, most: int) -> Iterator[Score]:
    random, faults = Random(0), []
    for run in (run for run in runs_in(folder)[:most] if len(run.counts) > 7):
        first = random.randrange(1, len(run.counts) - 5)
        counts = [count + _ADDED_TOKENS * (turn >= first) for turn, count in enumerate(run.counts)]
        faults.append((run, first, counts[: first + 6]))
    yield _named_in_time(
        f"{_ADDED_TOKENS:,} tokens added, named within 5 turns", faults, ONE_TAP[1], 0.8
    )


def _named_in_time(
    what: str, faults: Sequence[tuple[Run, int, Sequence[int]]], event: str, share: float
) -> Score:
    """A fault has its first turn and its counts. Each has its own model, so none is a repeat."""
    raised = replay(call for run, _, counts in faults for call in run.calls(counts, run.name))
    delays = Counter[int | None]()
    for run, first, counts in faults:
        said = ({a["event"] for a in raised[f"{run.name}/{turn}"]} for turn in range(len(counts)))
        turn = next((turn for turn, events in enumerate(said) if event in events), None)
        delays[None if turn is None or turn < first else turn - first] += 1
    named = len(faults) - delays.pop(None, 0)
    wrong = _listed(raised, [other for other in _NEVER_ON_HONEST_RUNS if other != event])
    details = [f"turns late: {dict(sorted(delays.items()))}", *wrong]
    is_met = named >= share * len(faults) and not wrong
    return Score(what, named, len(faults), f"{share:.0%}", is_met, details)


def recordings(folder: Path, _: int) -> Iterator[Score]:
    """Each host gets a proxy of its own, as it would get a route."""
    by_host = defaultdict(list)
    for call in map(recorded_call, cases_in(folder / "recordings/providers.jsonl.xz")):
        by_host[call.host].append(call)
    raised = {name: found for calls in by_host.values() for name, found in replay(calls).items()}
    total, listed = sum(map(len, by_host.values())), _listed(raised, ONE_TAP)
    is_met = len(raised) <= total / 100
    yield Score("providers' recordings with an alert", len(raised), total, "1%", is_met, listed)


def reports(folder: Path, _: int) -> Iterator[Score]:
    cases, wrong = list(cases_in(folder / "one-tap.jsonl")), []
    for case in cases:
        raised = replay(_reported_call(exchange) for exchange in case["exchanges"])
        events = {alert["event"] for found in raised.values() for alert in found}
        if not (case["event"] in events if case["event"] else not events):
            wrong.append(f"{case['name']}: {sorted(events)}, and not {case['event'] or 'none'}")
    right = len(cases) - len(wrong)
    yield Score("reported faults named", right, len(cases), "90%", right >= 0.9 * len(cases), wrong)


def _reported_call(exchange: Case) -> Call:
    request, reply = exchange["request"].encode(), exchange["reply"].encode()
    is_stream = not reply.lstrip().startswith(b"{")
    path = DIALECTS[exchange["api"]].writer.path("model-a", is_stream)
    reply_type = "text/event-stream" if is_stream else "application/json"
    return Call("", path, request, reply, reply_type=reply_type)


PARTS = {part.__name__: part for part in (honest, recordings, windows, additions, reports)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--runs", type=int, default=sys.maxsize, help="at most this many conversations"
    )
    options, missed = parser.parse_args(), 0
    for part in options.only:
        for what, count, among, target, is_met, details in PARTS[part](options.cases, options.runs):
            print(
                f"{what}: {count:,} of {among:,} (target: {target}{'' if is_met else ', MISSED'})"
            )
            print(*(f"    {detail}\n" for detail in details), sep="", end="", flush=True)
            missed += not is_met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
