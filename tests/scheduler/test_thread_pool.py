"""Starting, relieving and stopping the scheduler's threads."""

import contextvars
import queue
import threading
import time
import weakref

import pytest

from tests.scheduler.parts import WAIT, Scheduler, eventually, stretch
from wsloop._scheduler.launch import Launch
from wsloop._scheduler.thread import current_thread


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    eventually(lambda: set(threading.enumerate()) <= before)


def test_shutdown_refuses_jobs_then_waits_for_polls_then_drops_what_never_ran():
    began, may_end, events = threading.Event(), threading.Event(), []

    def long_poll():
        queued.append(weakref.ref(scheduler.spawn(events.append, "in the deque")))
        began.set()
        assert may_end.wait(WAIT)
        events.append("poll ended")

    def close():
        scheduler.pool.close()
        events.append("closed")

    with Scheduler(1, lifo_slot=False).staffed() as scheduler:
        queued = []
        scheduler.spawn(long_poll)
        assert began.wait(WAIT)
        queued.append(weakref.ref(scheduler.spawn(events.append, "in the injector")))
        (closer := threading.Thread(target=close)).start()
        eventually(lambda: weakref.ref(scheduler.spawn(events.append, "late"))() is None)
        may_end.set()
        closer.join()
    assert events == ["poll ended", "closed"]
    assert all(job() for job in queued)
    scheduler.shared.discard_jobs()
    eventually(lambda: not any(job() for job in queued))


def test_closing_wakes_parked_workers_and_starts_no_more():
    before = set(threading.enumerate())
    with Scheduler(4).staffed() as scheduler:
        eventually(lambda: scheduler.shared.idle.parked() == 4)
    scheduler.pool.start()
    assert set(threading.enumerate()) <= before


def test_relieved_thread_finishes_its_poll_and_retires_after_the_keep_alive():
    other_ran, ran_on = threading.Event(), []

    def other():
        ran_on.append(threading.current_thread())
        other_ran.set()

    def blocker():
        ran_on.append(threading.current_thread())
        scheduler.spawn(other)
        with stretch(thread := current_thread()):
            scheduler.pool.relieve(thread)
            assert other_ran.wait(WAIT)

    with Scheduler(1, keep_alive=0.01).staffed() as scheduler:
        scheduler.spawn(blocker)
        assert other_ran.wait(WAIT)
        ran_on[0].join(WAIT)
        assert [thread.is_alive() for thread in ran_on] == [False, True]
        assert len(scheduler.pool.threads()) == 1


def test_monitor_leaves_a_foreseen_stretch_alone_for_ten_milliseconds():
    ages, ended = queue.SimpleQueue(), threading.Event()

    def long_poll():
        current_thread().begin_stretch(time.monotonic_ns(), True)
        assert ended.wait(WAIT)
        current_thread().end_stretch()

    with Scheduler(1).staffed() as scheduler:
        scheduler.stretch_lasts = ages.put
        scheduler.spawn(long_poll)
        first_report = ages.get(timeout=WAIT)
        ended.set()
    assert first_report >= 0.01


def test_worker_reports_a_poll_that_raises_and_carries_on(monkeypatch):
    reports, done = [], threading.Event()
    monkeypatch.setattr(threading, "excepthook", lambda report: reports.append(report.exc_type))

    def fail():
        scheduler.spawn(done.set)
        current_thread().begin_stretch(1 << 62, False)
        raise MemoryError

    with Scheduler(1).staffed() as scheduler:
        scheduler.spawn(fail)
        assert done.wait(WAIT)
    assert reports == [MemoryError]


def test_launch_passes_on_its_creators_daemon_flag_and_none_of_its_context():
    variable, seen = contextvars.ContextVar("variable", default="unset"), []
    variable.set("set")
    launch = Launch("test", lambda: seen.append((threading.Thread().daemon, variable.get())))
    launch.begin()
    launch.join()
    assert (launch.daemon, launch.call_off(), seen) == (True, False, [(False, "unset")])


def test_launch_that_was_called_off_does_nothing():
    ran = []
    launch = Launch("test", lambda: ran.append(1))
    assert launch.call_off()
    launch.begin()
    launch.join()
    assert ran == []
