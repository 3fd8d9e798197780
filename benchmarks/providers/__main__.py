"""Show three things of a file of recordings, and exit 1 if any of them fails.

Behind a harmless gateway, no hop is blamed. A changed word in a stream is seen, wherever it is.
Text, tool calls and usage are read as the API's official SDK reads them.

A change in a value that a later event replaces is at least `altered`, whatever the assembler
knows. `--places` shows whether the model's own words are among those, which should be `corrupted`.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig.processes import free_port
from benchmarks.rig.recordings import Call, cases_in, recorded_call, send, serving
from hopdiff.integrity import InputError, Verdict
from hopdiff.integrity.dialects.endpoint import Endpoint, read_payload
from hopdiff.integrity.dialects.registry import find_endpoint
from hopdiff.integrity.dialects.transcript import ToolKind
from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.compare import examine
from hopdiff.integrity.jsontext.values import spell
from hopdiff.proxy import start_proxy

from . import sdks
from .rewriting import payloads_of, respelled, with_a_word_changed

Outcomes = Iterator[tuple[Call, str]]
"""Each trial's outcome. One that starts with `FAILED` says what was wrong."""

FAILED = "FAILED "
_HARMLESS = (Verdict.IDENTICAL, Verdict.EQUIVALENT)


def _endpoint(call: Call) -> Endpoint | None:
    return find_endpoint(call.path.partition("?")[0]) if call.method == "POST" else None


def _is_stream(call: Call, endpoint: Endpoint) -> bool:
    try:
        return bool(read_payload(call.reply, endpoint.dialect, call.reply_type).framing)
    except InputError:
        return False


def _verdict(call: Call, endpoint: Endpoint, received: bytes) -> Verdict:
    return examine(call.reply, received, (endpoint, endpoint), "response", Allowances(())).verdict


def harmless(calls: Sequence[Call]) -> Outcomes:
    """Bracket a gateway that writes every body anew, and then try one that undoes the stream."""
    far_tap, named = f"127.0.0.1:{free_port()}", dict[str, Call]()

    def gateway(body: bytes, headers: Mapping[str, str]) -> Call:
        passed_on = {k: v for k, v in headers.items() if k.lower().startswith("x-hopdiff")}
        request = respelled(body, call.request_type)
        answer = send(f"http://{far_tap}", call._replace(request=request), **passed_on)
        reply = respelled(answer.body or call.reply, call.reply_type)
        return call._replace(status=answer.status, reply=reply)

    with serving(lambda *_: call) as upstream, serving(gateway) as url, TemporaryDirectory() as at:
        route = f'upstream = "{upstream}"\ngateway = "{url}"\ngateway_returns_to = "{far_tap}"'
        (config := Path(at, "hopdiff.toml")).write_text(f"[[route]]\n{route}\n")
        with start_proxy(config=config) as proxy:
            for call in calls:
                named[send(proxy.url, call).exchange] = call
    raised = defaultdict(list)
    for alert in proxy.alerts:
        if alert["event"].startswith(("integrity.", "stream.", "route.", "gateway.", "observer.")):
            raised[alert.get("exchange")].append(alert["event"])
    for exchange, call in named.items():
        yield call, FAILED + ", ".join(raised[exchange]) if raised[exchange] else "raises nothing"
    for call in calls:
        if (endpoint := _endpoint(call)) and (whole := _closing_snapshot(call)):
            verdict = _verdict(call, endpoint, whole)
            is_fine = verdict in _HARMLESS
            yield call, f"{'' if is_fine else FAILED}handed on as one reply: {verdict.value}"


def _closing_snapshot(call: Call) -> bytes | None:
    for payload in payloads_of(call.reply, call.reply_type):
        event = payload.value if isinstance(payload.value, dict) else {}
        if event.get("type") == "response.completed" and event["response"].get("output"):
            return json.dumps(event["response"]).encode()
    return None


def damaged(calls: Sequence[Call]) -> Outcomes:
    for call in calls:
        if (endpoint := _endpoint(call)) and _is_stream(call, endpoint):
            for place, body in with_a_word_changed(call.reply, call.reply_type):
                verdict = _verdict(call, endpoint, body)
                yield call, f"{FAILED if verdict in _HARMLESS else ''}{verdict.value} at {place}"


def read_alike(calls: Sequence[Call]) -> Outcomes:
    for call in calls:
        endpoint = _endpoint(call)
        if not (endpoint and endpoint.is_main and call.status == 200):
            continue
        api, is_stream = endpoint.dialect.name, _is_stream(call, endpoint)
        body, content_type = call.reply, call.reply_type
        if api == "anthropic-messages" and "eventstream" in content_type:
            # The SDK's client for Bedrock unwraps the frames, and then reads on as usual.
            events = [payload.value for payload in payloads_of(body, content_type)]
            lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
            body, content_type = "".join(lines).encode(), "text/event-stream"
        elif is_stream and body.lstrip().startswith(b"["):
            # Gemini's SDK always asks for events, and other clients get the same chunks in a list.
            body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in json.loads(body)).encode()
        try:
            theirs = sdks.read(api, body, content_type, is_stream)
        except Exception as error:
            yield call, f"left out, as the SDK raises {type(error).__name__}"
            continue
        ours = _reading(call, endpoint)
        differing = [
            *(name for name in ("text", "calls") if getattr(ours, name) != getattr(theirs, name)),
            *(name for name, n in theirs.usage.items() if n and ours.usage[name] != n),
        ]
        yield call, FAILED + ", ".join(differing) if differing else "alike"


def _reading(call: Call, endpoint: Endpoint) -> sdks.Reading:
    reply = endpoint.read(call.reply, "response")
    usage = {name: getattr(reply.usage, name) for name in reply.usage.__struct_fields__}
    usage["total"] = (reply.usage.input_tokens or 0) + (reply.usage.output_tokens or 0)
    calls = [
        (one.name.text, sdks.arguments_in(one.arguments.text or spell(one.arguments.value or {})))
        for turn in reply.turns
        for one in turn.calls
        if one.kind is not ToolKind.BUILT_IN
    ]
    return sdks.Reading(reply.text, calls, usage)


PARTS = {"harmless": harmless, "damaged": damaged, "sdk": read_alike}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--api", help="only the recordings of this API")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--places", action="store_true", help="each verdict by the changed place")
    options = parser.parse_args()
    calls = [recorded_call(case) for case in cases_in(options.recordings)]
    if options.api:
        calls = [c for c in calls if (one := _endpoint(c)) and one.dialect.name == options.api]
    failures = 0
    for part in options.only:
        counts, examples = Counter[str](), defaultdict(dict)
        for call, outcome in PARTS[part](calls):
            if not (options.places or outcome.startswith(FAILED)):
                outcome = outcome.partition(" at ")[0]
            counts[outcome] += 1
            examples[outcome][call.name] = None
        print(f"{part}: {counts.total():,} trials")
        for outcome, count in counts.most_common():
            is_rare = outcome.startswith(FAILED) or count < 20
            names = f"  ({', '.join(list(examples[outcome])[:3])})" if is_rare else ""
            print(f"{count:8,}  {outcome}{names}")
            failures += count * outcome.startswith(FAILED)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
