import io
import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from hopdiff.proxy.config.settings import LogSettings
from hopdiff.proxy.reporting.log import LibraryErrors, Log, LogQueue, queue_to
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


def test_lines_from_several_threads_stay_whole(tmp_path):
    with (tmp_path / "log").open("w") as stream, queue_to(stream, LogSettings()) as queue:
        log = Log(queue)
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda n: log.write("info", "x", n=n, text="y" * 9_000), range(200)))
    lines = (tmp_path / "log").read_text().splitlines()
    assert sorted(json.loads(line)["n"] for line in lines) == list(range(200))


def test_events_keep_their_order_and_a_closed_stream_stops_nothing():
    stream = io.StringIO()
    with queue_to(stream, LogSettings()) as queue:
        for number in range(300):
            Log(queue).write("error" if number % 7 == 0 else "info", "x", n=number)
    assert [json.loads(line)["n"] for line in stream.getvalue().splitlines()] == list(range(300))
    with queue_to(stream, LogSettings()) as queue:
        stream.close()
        Log(queue).write("info", "x")


@pytest.mark.parametrize(("alerts", "alerts_dropped"), [(50, 0), (2_500, 500)])
def test_routine_lines_are_dropped_before_alerts_and_all_are_counted(alerts, alerts_dropped):
    written, drops, is_stuck, may_go_on = [], [], threading.Event(), threading.Event()

    def write(events):
        is_stuck.set()
        may_go_on.wait()
        written.extend(events)

    log = Log(queue := LogQueue(write, lambda: drops.append(1)))
    log.write("info", "first")
    is_stuck.wait()
    for number in range(5_000):
        log.write("error" if number < 2 * alerts and number % 2 else "info", "x")
    may_go_on.set()
    queue.close()
    _, notice, *rest = written
    assert (notice["event"], notice["alerts"]) == ("log.dropped", alerts_dropped)
    assert notice["dropped"] == len(drops) == 5_000 - len(rest) == 3_000
    assert {event["level"] for event in rest[: alerts - alerts_dropped]} == {"error"}
