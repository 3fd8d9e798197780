import pytest

from support.bodies import ask, json_lines

CASES = json_lines("scrubs.jsonl")


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
async def test_what_reaches_the_upstream(proxy, upstream, case):
    running = await proxy(case["rules"])
    body = case["text"].encode() if "api" in case else ask(case["text"])
    reply = await running.post(body, case.get("api", "openai-chat"))
    if "gone_or_refused" in case and reply.headers.get("X-Hopdiff-Refused") == "rule":
        assert upstream.received == []
        return
    received = str(upstream.last.json)
    if "kept" in case:
        assert case["kept"] in received
    else:
        assert (case.get("gone") or case["gone_or_refused"]) not in received
