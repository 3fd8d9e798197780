"""Hold today's hopdiff to what the manual of a release shows, and to the data that it stored.

Each folder has what one release answered or wrote. Wording for people is not held.
"""

import json
from pathlib import Path

import pytest

from support.releases import shortfalls

RELEASE = Path(__file__).with_name("0.1.0")


@pytest.fixture
def release():
    return RELEASE


@pytest.fixture
def as_released():
    """Checks a dictionary against the release's file of that name."""

    def check(name, values):
        released = json.loads((RELEASE / f"{name}.json").read_text())
        assert list(shortfalls(released, json.loads(json.dumps(values)))) == []

    return check
