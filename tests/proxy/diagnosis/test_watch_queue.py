import threading

from hopdiff.proxy.diagnosis.watch_queue import WatchQueue
from hopdiff.proxy.pipeline.observers import Observers
from support.bodies import ask
from support.flows import Rig


class Stuck:
    def __init__(self):
        self.may_go = threading.Event()

    def examine(self, exchange):
        self.may_go.wait(60)
        raise KeyError


def test_an_exchange_is_never_lost_whether_the_watch_is_behind_or_fails():
    rig, watch, passed, bugs, skipped = Rig(), Stuck(), [], [], []
    observers = Observers([], [passed.append], lambda subject, bug: bugs.append(subject))
    queue = WatchQueue(watch, 5_000, observers, lambda: skipped.append(1))
    first, second = (rig.exchange(ask(text)) for text in ("One.", "Two."))
    queue.add(first)
    queue.add(second)
    assert (passed, skipped) == ([second], [1])
    watch.may_go.set()
    queue.close()
    assert (passed, bugs) == ([second, first], [first.subject])
