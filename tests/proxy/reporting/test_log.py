import io
import logging
import time
from datetime import UTC, datetime

from hopdiff.proxy.config.settings import LogSettings
from hopdiff.proxy.reporting.log import LibraryErrors, Log
from support.proxies import log_to


def test_an_event_is_one_line_of_ascii_with_the_time_in_utc(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_700_000_000.000_042)
    stream = io.StringIO()
    log_to(stream, LogSettings()).write("info", "x", text="é\n\x1b\x7f\ud83d")
    assert stream.getvalue() == (
        '{"event": "x", "level": "info", "text": "\\u00e9\\n\\u001b\\u007f\\ud83d",'
        ' "time": "2023-11-14T22:13:20.000042Z"}\n'
    )


def test_the_time_is_now():
    events, before = [], datetime.now(UTC)
    Log(events.append).write("info", "x")
    assert before <= datetime.fromisoformat(events[0]["time"]) <= datetime.now(UTC)


def test_a_librarys_complaint_gives_only_its_kind():
    events, error = [], ValueError("Authorization: k3y")
    record = logging.LogRecord(
        "aiohttp", logging.ERROR, "", 0, "k3y", (), (ValueError, error, None)
    )
    LibraryErrors(Log(events.append)).emit(record)
    assert [event["message"] for event in events] == ["a request could not be handled: ValueError"]
