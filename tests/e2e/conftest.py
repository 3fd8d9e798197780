import secrets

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
