import pytest

from support.collector import FakeCollector
from support.proxies import until


@pytest.fixture
async def collector(stack, monkeypatch):
    """A proxy that starts after this sends its spans here, each without delay."""
    running = await stack.enter_async_context(FakeCollector())
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", running.url)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "5")
    return running


@pytest.fixture
def spans(collector):
    async def first(count):
        await until(lambda: len(collector.spans) >= count)
        return collector.spans[:count]

    return first
