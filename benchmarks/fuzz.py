"""Run `fuzz.py TARGET SECONDS` to fuzz with atheris. Findings go to build/fuzz."""

import json
import re
import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hopdiff"]):
    from hopdiff.ab_runs.scripted_replies import ScriptedReply
    from hopdiff.integrity import InputError, Rule, Words, compare, find_spans
    from hopdiff.integrity.dialects.registry import DIALECTS, MAIN_ENDPOINTS
    from hopdiff.integrity.dialects.writing import ScriptedCall
    from hopdiff.integrity.redaction import conceal
    from hopdiff.integrity.scrubbing.body import Scrubber
    from hopdiff.integrity.scrubbing.splice_check import differs_only_by

CASES = Path(__file__).parents[1] / "tests" / "cases"
REPLY = ScriptedReply("Hi é.", (ScriptedCall("f", {"a": 1}),))
STREAMS = [b"".join(REPLY.events(api)) for api in DIALECTS]
RULES = [Rule("name", Words(["Zephyrine"]), '"\n', "alert", tool_results=True)]


def parser(data: bytes) -> None:
    """The parser accepts what `json` accepts, and edits made through it pass the splice check."""
    conceal(data, [])
    try:
        is_object = isinstance(json.loads(data.decode("utf-8-sig"), parse_int=float), dict)
    except (ValueError, RecursionError):
        is_object = False
    for endpoint in MAIN_ENDPOINTS.values():
        try:
            scrubbed = Scrubber(RULES).scrub(data, endpoint)
        except InputError as error:
            assert not is_object or "deep" in str(error)
        else:
            assert is_object
            assert differs_only_by(data, scrubbed.body, scrubbed.edited)


def events(data: bytes) -> None:
    """Whatever a hop makes of a stream gets a verdict, and not an exception."""
    for api, stream in zip(DIALECTS, STREAMS, strict=True):
        compare(stream, data, api=api, received_api=api, direction="response")
    compare(data, STREAMS[0])


def spans(data: bytes) -> None:
    with suppress(UnicodeDecodeError):
        text = data.decode(errors="surrogatepass")
        edges = [
            0,
            *(edge for start, end, _ in find_spans(text) for edge in (start, end)),
            len(text),
        ]
        assert edges == sorted(edges)


def seeds(target: str) -> list[bytes]:
    if target == "parser":
        cases = (json.loads(path.read_bytes()) for path in (CASES / "requests").iterdir())
        small = b'{"messages":[{"role":"user","content":"Hi Zephyrine \\ud83d\\n"},1,[],{},null]}'
        return [small, *(json.dumps(case["body"]).encode() for case in cases)]
    if target == "events":
        return STREAMS
    reports = Path(__file__).with_name("spans") / "reports" / "fit-1.txt"
    return re.sub(rb"(?m)^[pc]\|", b"", reports.read_bytes()).split(b"=====\n")


if __name__ == "__main__":
    target, seconds = sys.argv[1:]
    corpus = Path("build", "fuzz", target)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(target)):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = [f"-max_total_time={seconds}", "-max_len=4096", "-timeout=5", "-verbosity=0"]
    arguments = [
        sys.argv[0],
        str(corpus),
        f"-artifact_prefix={corpus}-",
        "-print_final_stats=1",
        *limits,
    ]
    atheris.Setup(arguments, {"parser": parser, "events": events, "spans": spans}[target])
    atheris.Fuzz()
