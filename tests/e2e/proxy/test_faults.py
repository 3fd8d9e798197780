import aiohttp
import pytest

from support.bodies import ask, with_tool_result

BODY = {
    **with_tool_result("a && b\nif (x) continue;\n"),
    "tools": [{"function": {"name": "read", "parameters": {"const": 98765432109876543211}}}],
}


@pytest.mark.parametrize(
    ("fault", "kind", "pointer"),
    [
        (
            'kind = "drop-words", words = ["Continue"]',
            "word removed in code",
            "/messages/2/content",
        ),
        ('kind = "replace", old = "&&", new = "&amp;&amp;"', "HTML-escaped", "/messages/2/content"),
        ('kind = "truncate", max_chars = 20', "truncated", "/messages/2/content"),
        ('kind = "drop-message"', "message dropped", "/messages/0"),
        ('kind = "drop-message", index = -1', "message dropped", "/messages/2"),
        ('kind = "round-numbers"', "number rounded", "/tools/0/function/parameters/const"),
    ],
)
async def test_each_fault_is_found_and_named(proxy, fault, kind, pointer):
    hop = await proxy(route=f"faults = [{{ {fault} }}]")
    await hop.post(BODY)
    (alert,) = hop.events("integrity.corrupted")
    assert [(change["kind"], change["pointer"]) for change in alert["changes"]] == [(kind, pointer)]


async def test_a_fault_with_nothing_to_bite_changes_nothing(proxy):
    hop = await proxy(
        route='faults = [{ kind = "drop-message", index = 5 }, { kind = "round-numbers" }]'
    )
    assert (await hop.post(ask("Hi"))).headers["X-Hopdiff-Verdict"] == "identical"


async def test_cut_stream_delivers_its_events_and_then_breaks(proxy, upstream, http):
    hop = await proxy(route='faults = [{ kind = "cut-stream", after_events = 2 }]')
    with pytest.raises(aiohttp.ClientPayloadError):
        await hop.post(ask("Hi", stream=True))
    exchange = await hop.ended()
    assert exchange.replies["client"].capture.body == b"".join(
        upstream.reply.events("openai-chat")[:2]
    )
    assert exchange.verdict == "corrupted"
    assert hop.events("stream.cut")
