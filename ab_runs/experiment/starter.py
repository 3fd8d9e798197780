"""Write a spec to start from. For an exchange with a one-tap alert, it is the one that tests it."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...integrity.dialects.registry import DEFAULT_API, DIALECTS
from ...integrity.jsontext.values import Json
from ...proxy.reporting.terminal import printable
from ...proxy.vocabulary import LogEvent

if TYPE_CHECKING:
    from ...proxy.ledger.records import Record

_HEAD = """\
# {command}
trials = 10     # for each case and arm; 3 against 3 cannot reach significance
# same_model = true     # if the arms call one model by different names
"""
_FREE_FORM = '# answers = "text"      # to grade free-form answers in place of JSON\n'
_CORRECT_IF = "# correct_if = '(?i)a word'     # optional: what only a right answer would say\n"
_GATEWAY = """\
# If that is a gateway which sends through `hopdiff serve`, keep that running. To have this run tap
# both its sides, stop `hopdiff serve`, and put these three lines in place of base_url:
# base_url = "https://the-provider.example{version}"
# gateway = {gateway}
# gateway_returns_to = "127.0.0.1:8788"
"""
_PROVIDER = "the provider's own base URL"
_NEVER = "at_most = 0"
_NO_WORSE = 'no_worse_than = "direct"     # a model may do this on any path'


class AlertTest(NamedTuple):
    question: str
    bar: str
    other_path: str = _PROVIDER


_TESTS = {
    "context.lost": AlertTest(
        "Does the suspect count fewer tokens for the same request?",
        _NEVER,
        f"a server with the same model and a larger window, or to {_PROVIDER}",
    ),
    "tokens.unexplained": AlertTest(
        "Does the suspect count more tokens for the same request?", _NEVER
    ),
    "model.changed": AlertTest("Does another model answer through the suspect?", _NEVER),
    "history.changed": AlertTest("Is this history refused only through the suspect?", _NEVER),
    "reply.empty": AlertTest("Are more replies empty through the suspect?", _NO_WORSE),
    "reply.malformed": AlertTest("Are more replies broken through the suspect?", _NO_WORSE),
    "reply.off_spec": AlertTest("Does the suspect break the request's terms more?", _NO_WORSE),
}


class SuspectPath(NamedTuple):
    """The path in doubt, and the alerts that a replay through it can test."""

    api: str = DEFAULT_API
    base_url: str = "http://127.0.0.1:4000/v1"
    model: str = "your-model"
    events: Sequence[str] = ()
    stream: bool = False


def suspect_of(record: "Record", request: Json) -> SuspectPath:
    (api, url), blank = record.way_to_call, SuspectPath()
    tested = (a["event"] for a in record.alerts if a["event"] in _TESTS and not _was_sent_so(a))
    events, endpoint = list(dict.fromkeys(tested)), record.endpoint_at("client")
    # Some faults show only in a stream.
    is_a_stream = endpoint and endpoint.dialect.asks_for_stream(record.path, request)
    model = record.model_asked or blank.model
    return SuspectPath(str(api), url or blank.base_url, model, events, bool(events and is_a_stream))


def _was_sent_so(alert: LogEvent) -> bool:
    return alert.get("cause") in ("client", "hopdiff")


def untestable_alerts(record: "Record", suspect: SuspectPath) -> Iterator[str]:
    for alert in record.alerts:
        cannot = f"an A/B of single requests cannot test {alert['event']}"
        if _was_sent_so(alert):
            yield (
                f"{cannot}: the prompt changed before it left hopdiff, so both arms would get the"
                f" same. To see the change: hopdiff show {record.id[:8]}"
            )
        elif alert["event"] == "cache.lost":
            target = "--base-url", suspect.base_url, "--api", suspect.api, "--model", suspect.model
            yield (
                f"{cannot}, which lies between one turn and the next. This can:"
                f" hopdiff probe --check cache {shlex.join(target)}"
            )


def starter_spec(
    command: str, case: dict[str, str | list[str]], suspect: SuspectPath, ledger: str | None
) -> str:
    tests = {event: _TESTS[event] for event in suspect.events}
    provider = DIALECTS[suspect.api].provider

    def arm(name: str, url: str, note: str) -> str:
        return (
            f'\n[[arm]]\nname = "{name}"\napi = "{suspect.api}"\n'
            f"base_url = {_toml(url)}     # {note}\nmodel = {_toml(suspect.model)}\n"
            f'api_key_env = "{provider.key_variable}"\n' + "stream = true\n" * suspect.stream
        )

    # This is no provider's address, so a spec that was not finished spends nothing by surprise.
    blank = f"http://127.0.0.1:{9001 if ':9000' in suspect.base_url else 9000}"
    other_path = next((test.other_path for test in tests.values()), _PROVIDER)
    parts = [
        *(f"# This tests {event}. {test.question}\n" for event, test in tests.items()),
        '# Fill in the base_url of the arm "direct", and then run:\n' * bool(tests),
        _HEAD.format(command=printable(command)),
        _FREE_FORM * ("files" in case),
        f"ledger = {_toml(ledger)}\n" if ledger else "",
        '\n[[case]]\nname = "first"\n',
        *(f"{key} = {_toml(value)}\n" for key, value in case.items()),
        _CORRECT_IF * ("context.lost" in tests),
        arm("suspect", suspect.base_url, "the path in doubt"),
        _GATEWAY.format(version=provider.version_path, gateway=_toml(suspect.base_url)),
        arm("direct", blank + provider.version_path, f"change this to {other_path}"),
        *(
            f'\n[[decision]]     # the run exits 1 if this fails\narm = "suspect"\n'
            f'measure = "{event}"\n{test.bar}\n'
            for event, test in tests.items()
        ),
    ]
    return "".join(parts)


def _toml(value: str | list[str] | None) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
