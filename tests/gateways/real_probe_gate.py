"""`probe --baseline` as a gate for real LiteLLM's config. `make test-gateways` runs this."""

from benchmarks.rig import peers
from benchmarks.rig.processes import free_port, running
from support.commands import hopdiff

FILTER = {
    "guardrail": "litellm_content_filter",
    "mode": "pre_call",
    "default_on": True,
    "blocked_words": [{"keyword": "continue", "action": "MASK"}],
}


async def test_only_a_bad_config_fails_the_gate(tmp_path):
    far, baseline = f"127.0.0.1:{free_port()}", tmp_path / "baseline.json"

    async def probe(runs, **settings):
        launch = peers.litellm(tmp_path, port := free_port(), f"http://{far}", **settings)
        headers = [f"--header={name}: {value}" for name, value in launch.headers.items()]
        with running(launch, port, tmp_path / "log") as server:
            target = "--base-url", f"{server.url}/v1", "--model", "gpt-4o", "--listen", far
            for options in runs:
                yield await hopdiff("probe", *target, *headers, *options)

    codes = []
    async for result in probe([["--json"], ["--baseline", baseline]]):
        codes.append(result.code)
        if not baseline.exists():
            baseline.write_text(result.out)
    guardrails = [{"guardrail_name": "products", "litellm_params": FILTER}]
    async for result in probe([["--baseline", baseline]], guardrails=guardrails):
        codes.append(result.code)
        assert "keywords in fenced code" in result.out.splitlines()[0]
    assert codes == [1, 0, 1]
