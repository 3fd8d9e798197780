import os
import secrets
import shutil

import psycopg
import pytest

from support.postgres import Postgres, find_programs


@pytest.fixture(scope="module")
def postgres():
    if not (programs := find_programs()):
        pytest.skip("PostgreSQL's server is not installed")
    server = Postgres(programs)
    server.start()
    yield server
    server.stop()
    server.remove()


@pytest.fixture
def store(postgres):
    name = f"test_{secrets.token_hex(4)}"
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return postgres.url(name)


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
