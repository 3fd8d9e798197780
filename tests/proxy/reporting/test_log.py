import io
import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from hopdiff.proxy.config.settings import LogSettings
from hopdiff.proxy.reporting.log import LibraryErrors, Log, open_log


def test_an_event_is_one_line_of_ascii_with_the_time_in_utc(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 1_700_000_000_000_042_999)
    stream = io.StringIO()
    open_log(LogSettings(), stream).write("info", "x", text="é\n\x1b\x7f\ud83d")
    assert stream.getvalue() == (
        '{"event": "x", "level": "info", "text": "\\u00e9\\n\\u001b\\u007f\\ud83d",'
        ' "time": "2023-11-14T22:13:20.000042Z"}\n'
    )


def test_the_time_is_now():
    events, before = [], datetime.now(UTC)
    Log(events.append).write("info", "x")
    assert before <= datetime.fromisoformat(events[0]["time"]) <= datetime.now(UTC)


def test_lines_from_several_threads_stay_whole(tmp_path):
    with (tmp_path / "log").open("w") as stream, ThreadPoolExecutor(4) as threads:
        log = open_log(LogSettings(), stream)
        list(threads.map(lambda n: log.write("info", "x", n=n, text="y" * 9_000), range(200)))
        lines = (tmp_path / "log").read_text().splitlines()
    assert sorted(json.loads(line)["n"] for line in lines) == list(range(200))


def test_a_closed_stream_stops_nothing_and_a_bug_is_not_hidden():
    stream = io.StringIO()
    log = open_log(LogSettings(), stream)
    stream.close()
    log.write("info", "x")
    with pytest.raises(KeyError):
        Log(lambda event: event["absent"]).write("info", "x")


def test_a_librarys_complaint_gives_only_its_kind():
    events, error = [], ValueError("Authorization: k3y")
    record = logging.LogRecord(
        "aiohttp", logging.ERROR, "", 0, "k3y", (), (ValueError, error, None)
    )
    LibraryErrors(Log(events.append)).emit(record)
    assert [event["message"] for event in events] == ["a request could not be handled: ValueError"]
