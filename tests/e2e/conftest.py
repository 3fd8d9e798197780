import os
import shutil

import pytest


@pytest.fixture
def pooled_store(postgres, store):
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    with postgres.behind_pgbouncer(program, store.rpartition("/")[2]) as pooled:
        yield pooled


@pytest.fixture(params=["sqlite", "store", "pooled_store"], ids=["sqlite", "postgres", "pgbouncer"])
def any_store(request, tmp_path):
    is_a_file = request.param == "sqlite"
    return str(tmp_path / "shared.db") if is_a_file else request.getfixturevalue(request.param)
