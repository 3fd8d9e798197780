import asyncio
import gzip
import threading

import pytest

from hopdiff.proxy.threads import off_loop_if_large
from support.bodies import ask, encode
from support.flows import Rig
from support.proxies import NAMES


@pytest.mark.parametrize("size", [10, 200_000])
async def test_a_smaller_request_never_waits_behind_huge_ones(size):
    may_end = threading.Event()
    huge = [asyncio.ensure_future(off_loop_if_large(10**8, may_end.wait)) for _ in range(40)]
    await asyncio.sleep(0)
    flow = Rig(NAMES).begin(headers={"Content-Encoding": "gzip"})
    try:
        body = gzip.compress(encode(ask("Zephyrine. " + "x" * size)))
        assert b"[NAME]" in gzip.decompress(
            await asyncio.wait_for(flow.request_body_on(off_loop_if_large, body), 300)
        )
        assert not any(work.done() for work in huge)
    finally:
        may_end.set()
        await asyncio.gather(*huge)
