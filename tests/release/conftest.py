"""Hold today's hopdiff to what a release did, as seen from outside.

The folder named after a version holds what that release answered. It never changes afterwards.
To record one, check the release out and run these tests with HOPDIFF_PIN=1.
"""

import json
import os
from pathlib import Path

import pytest

RELEASE = Path(__file__).with_name("0.1.0")


def shortfalls(released, today, place=""):
    """Where `today` fails a program that was written against `released`. Keys may be added."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key in today:
                yield from shortfalls(value, today[key], f"{place}/{key}")
            else:
                yield f"{place}/{key} is gone"
    elif place.endswith("/settings") and isinstance(today, list):  # A new provider adds its own.
        yield from (f"{place} lacks {line}" for line in released if line not in today)
    elif place.endswith("/body") and '"hopdiff: ' in str(released):  # This is a refusal.
        yield from shortfalls(json.loads(released), json.loads(today), place)
    elif place.endswith(("/message", "/note", "/text")) and str(today).startswith(
        f"{released}".rstrip(".") + ". "
    ):
        return  # A message for people may gain further sentences.
    elif place.endswith("/checks") and len(today) > len(released):  # A probe may check more.
        yield from shortfalls(released, today[: len(released)], place)
    elif place.endswith("/required") and released is True:
        return  # What had to be given may become optional.
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today, strict=True)):
            yield from shortfalls(*pair, f"{place}/{index}")
    elif released != today or type(released) is not type(today):
        yield f"{place} was {released!r}, and is {today!r}"


@pytest.fixture
def release():
    return RELEASE


@pytest.fixture
def is_recording():
    return os.environ.get("HOPDIFF_PIN") == "1"


@pytest.fixture
def as_released(is_recording):
    """Checks a dictionary against the release's file of that name, which has one key a line."""

    def check(name, values):
        path, today = RELEASE / f"{name}.json", json.loads(json.dumps(values))
        if is_recording:
            lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in today.items())
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        assert list(shortfalls(json.loads(path.read_text()), today)) == []

    return check
