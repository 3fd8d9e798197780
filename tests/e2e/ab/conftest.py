import asyncio

import pytest

from hopdiff.ab_runs import run_experiment
from support.bodies import LOOP
from support.experiments import faithful


@pytest.fixture
def spec(tmp_path, upstream):
    (tmp_path / "a.js").write_text(LOOP)
    upstream.reply = faithful

    def write(*parts):
        (tmp_path / "spec.toml").write_text("\n".join(parts))
        return "ab", "run", tmp_path / "spec.toml", "--out", tmp_path / "out"

    return write


@pytest.fixture
def summary(spec):
    async def run(*parts):
        arguments = spec(*parts)
        return await asyncio.to_thread(run_experiment, arguments[2], arguments[4])

    return run
