"""Signals that arrive in the middle of a batch act as they do under asyncio."""

import asyncio
import contextlib
import functools
import gc
import signal
import sys
import threading
import time
import traceback
import types

import pytest

from wsloop import WSLoop
from wsloop._cpython.compat import current_frames
from wsloop._isolation.interpreter import settings

STOP = False


@pytest.fixture(params=["asyncio", "wsloop"])
def loop(request, keen_loop):
    """Stock asyncio passes each test too, which shows that the expectations are its own."""
    loop = keen_loop() if request.param == "wsloop" else asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)  # Interrupted tasks are reported when freed.
    yield loop
    loop.close()
    assert gc.isenabled()
    assert request.param == "asyncio" or any(each.poll_count for each in loop.metrics().workers)
    wait_until(lambda: not is_running(spin))


def wait_until(condition):
    while not condition():
        time.sleep(0.002)


def is_running(function):
    return any(frame.f_code is function.__code__ for frame in current_frames().values())


def home_is_in(function):
    """Running it, or waiting for it. While home still plans, a signal comes before the step."""
    frame = current_frames()[threading.main_thread().ident]
    return frame.f_code in (function.__code__, WSLoop._run_once.__code__)


@contextlib.contextmanager
def signalling(function, *events):
    """Once `function` is running, send each signal or wait for each condition."""

    def send():
        wait_until(lambda: is_running(function) and home_is_in(function))
        for event in events:
            if callable(event):
                wait_until(event)
            else:
                signal.pthread_kill(threading.main_thread().ident, event)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        thread.join()


@contextlib.contextmanager
def handling(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def spin():
    while not STOP:
        time.sleep(0.001)


async def endless(n):
    spin()
    return n


async def endless_after_a_pause(n):
    try:
        await asyncio.sleep(0)
        spin()
    except asyncio.CancelledError:
        await asyncio.sleep(0)
        return "cleaned up"


def doze():
    time.sleep(5)


async def asleep(n):
    doze()


class Program:
    def __init__(self, function, **options):
        self.function, self.options, self.tasks = function, options, []

    async def main(self):
        self.tasks += [asyncio.create_task(self.function(n)) for n in range(8)]
        return await asyncio.gather(*self.tasks, **self.options)

    def run(self, loop):
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(self.main())

    def is_cancelling(self):
        return self.tasks[-1].cancelling()

    def is_out_of_its_batch(self):
        return type(self.tasks[-1].get_coro()) is types.CoroutineType

    def states(self):
        return [
            "cancelled" if task.cancelled() else type(task.exception() or task.result())
            for task in self.tasks
        ]


def test_the_first_ctrl_c_cancels_and_starts_no_more_steps(loop, monkeypatch):
    program = Program(endless)

    def let_the_step_end():
        monkeypatch.setitem(globals(), "STOP", True)
        return True

    events = signal.SIGINT, program.is_cancelling, program.is_out_of_its_batch, let_the_step_end
    with signalling(spin, *events), pytest.raises(KeyboardInterrupt):
        program.run(loop)
    assert program.states() == ["cancelled"] * 8
    assert not hasattr(loop, "metrics") or sum(w.poll_count for w in loop.metrics().workers) < 8


@pytest.mark.parametrize(
    ("function", "stuck_in", "others"),
    [(endless, spin, "cancelled"), (endless_after_a_pause, spin, str), (asleep, doze, "cancelled")],
)
def test_a_second_ctrl_c_interrupts_an_endless_step(loop, function, stuck_in, others):
    program = Program(function)
    events = signal.SIGINT, program.is_cancelling, signal.SIGINT
    with signalling(stuck_in, *events), pytest.raises(KeyboardInterrupt):
        program.run(loop)
    assert program.states() == [KeyboardInterrupt] + [others] * 7
    if stuck_in is doze and hasattr(loop, "metrics"):
        assert is_running(doze)  # The loop closed without waiting for its workers.


def test_a_plain_keyboard_interrupt_is_raised_inside_the_step(loop, monkeypatch):
    program = Program(endless, return_exceptions=True)
    main = loop.create_task(program.main())
    with signalling(spin, signal.SIGINT), pytest.raises(KeyboardInterrupt) as raised:
        loop.run_until_complete(main)
    assert [frame.name for frame in traceback.extract_tb(raised.tb)][-2:] == ["endless", "spin"]
    assert gc.isenabled()

    monkeypatch.setitem(globals(), "STOP", True)
    assert loop.run_until_complete(main) == [raised.value, *range(1, 8)]


def test_closing_the_loop_stops_the_steps_under_way(loop):
    program = Program(endless)
    with signalling(spin, signal.SIGINT), pytest.raises(KeyboardInterrupt):
        loop.run_until_complete(program.main())
    loop.close()
    wait_until(lambda: not is_running(spin))
    assert [task.done() for task in program.tasks] == [True] + [False] * 7
    for task in program.tasks:
        task.get_coro().close()


def test_a_step_can_catch_what_a_handler_raises(loop):
    async def guarded(n):
        try:
            return n or spin()
        except TimeoutError as error:
            return error.args

    def handler(number, frame):
        raise TimeoutError("alarm")

    with handling(signal.SIGUSR1, handler), signalling(spin, signal.SIGUSR1):
        assert Program(guarded).run(loop) == [("alarm",), *range(1, 8)]


def test_a_handler_runs_during_the_step_and_later_steps_see_its_work(loop, monkeypatch):
    def handler(number, frame):
        monkeypatch.setitem(globals(), "STOP", True)

    with handling(signal.SIGUSR1, handler), signalling(spin, signal.SIGUSR1):
        assert Program(endless).run(loop) == list(range(8))


def leave(*_):
    sys.exit("told to")


@pytest.mark.parametrize(
    ("handler", "finalize", "outcome", "reported"),
    [
        (signal.default_int_handler, signal.raise_signal, KeyboardInterrupt, []),
        (leave, signal.raise_signal, SystemExit, []),
        (functools.partial(leave), signal.raise_signal, SystemExit, []),
        (leave, sys.exit, int, [SystemExit]),
    ],
    ids=["ctrl-c", "function", "partial", "the finalizer's own error"],
)
def test_a_signal_during_homes_collection_reaches_the_step(
    keen_loop, monkeypatch, handler, finalize, outcome, reported
):
    """asyncio would not be collecting then, so no finalizer could swallow the exception."""
    loop, program = keen_loop(), Program(endless)
    loop.set_exception_handler(lambda *_: None)
    reports, finalized, ballast, over = [], [], [], threading.Event()
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reports.append(report.exc_type))
    monkeypatch.setattr(settings, "_next_count", settings._next_count)

    class Litter:
        def __del__(self):
            finalized.append(True)
            finalize(signal.SIGUSR1)

    def drop_litter():
        litter = Litter()
        litter.cycle = litter
        return True

    def is_collected():
        ballast.extend([] for _ in range(1000))
        settings._next_count = 0
        return finalized

    def let_the_step_end_if_it_goes_on():
        if reports:
            monkeypatch.setitem(globals(), "STOP", True)
        return reports or over.is_set()

    events = drop_litter, is_collected, let_the_step_end_if_it_goes_on
    with handling(signal.SIGUSR1, handler), signalling(spin, *events):
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            program.run(loop)
        over.set()
    assert (program.states()[0], reports) == (outcome, reported)
    wait_until(lambda: not is_running(spin))
