"""What a route's token counts taught outlives the process."""

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import Prompt
from support.counted import ANSWER, prose
from support.proxies import until
from support.transcripts import request_for


@pytest.mark.parametrize(
    ("ledger", "lost"),
    [("", "/messages/5"), ("bodies = false", "/messages/5"), ('store = "off"', "/messages/3")],
)
async def test_a_dense_tokenizer_is_remembered_over_a_restart(proxy, upstream, ledger, lost):
    async def ask(running, turns, tokens):
        upstream.reply = ScriptedReply(ANSWER, model="m", input_tokens=tokens)
        await running.post(request_for(Prompt(turns), "ollama", "m"), path="/api/chat")

    first = await proxy(f"[ledger]\n{ledger}")
    for topic in ("gate", "pier", "dock"):
        await ask(first, [prose(1_000, topic)], 1_800)
    await first.stop()

    second = await proxy(f"[ledger]\n{ledger}")
    await ask(second, [prose(1_000, f"quay{letter}") for letter in "abcdefg"], 3_050)
    await until(lambda: second.events("context.lost"))
    assert second.events("context.lost")[0]["lost"]["last"] == lost + "/content"
