"""Handles reuse contexts and themselves; none of that may show."""

import asyncio
import contextvars
import gc
import sys
import threading
import weakref

import pytest

import wsloop

variable = contextvars.ContextVar("variable", default="unset")


@pytest.fixture(params=[asyncio, wsloop], ids=["stock", "wsloop"])
def loop(request):
    loop = request.param.new_event_loop()
    yield loop
    loop.close()


@pytest.fixture(params=["call_soon", "call_soon_threadsafe", "call_later"])
def schedule(request, loop):
    method = getattr(loop, request.param)
    return (lambda *args, **kw: method(0, *args, **kw)) if "later" in request.param else method


def drive(loop, body):
    async def main():
        result = body()
        done = loop.create_future()
        loop.call_later(0, done.set_result, None)
        await done
        return result

    return loop.run_until_complete(main())


class Thing:
    pass


@pytest.mark.parametrize("keeps_handle", [False, True])
@pytest.mark.parametrize("count", range(5))
def test_arguments_arrive_and_show_in_the_handle(loop, schedule, count, keeps_handle):
    given, received = (None, (1, 2), [], "four")[:count], []

    def body():
        handle = schedule(lambda *args: received.append(args), *given)
        assert handle._args == given
        return handle if keeps_handle else None

    drive(loop, body)
    assert received == [given]


def test_each_callback_has_a_copy_of_the_context_that_scheduled_it(loop, schedule):
    seen = []

    def read_then_write():
        seen.append(variable.get())
        variable.set("written by a callback")

    def body():
        schedule(read_then_write)
        for value in "ab":
            variable.set(value)
            schedule(read_then_write)
            schedule(read_then_write)
        variable.set("too late")

    drive(loop, body)
    assert seen == ["unset", "a", "a", "b", "b"]


def test_a_token_belongs_to_the_callback_that_made_it(loop, schedule):
    tokens, errors = [], []

    def reset():
        try:
            variable.reset(tokens.pop())
        except ValueError as error:
            errors.append(error)

    def body():
        schedule(lambda: tokens.append(variable.set("first")))
        schedule(reset)

    drive(loop, body)
    assert "different Context" in str(errors[0])


@pytest.mark.skipif(sys.version_info < (3, 12), reason="get_context is new in 3.12")
@pytest.mark.parametrize("asks_early", [False, True])
def test_get_context_is_the_one_that_the_callback_runs_in(loop, schedule, asks_early):
    def body():
        handle = schedule(variable.set, "inside")
        return handle, handle.get_context() if asks_early else None

    handle, early = drive(loop, body)
    assert handle.get_context()[variable] == "inside"
    assert early is (handle.get_context() if asks_early else None)


def test_a_dropped_handle_runs_in_the_context_that_it_gave_out(loop, schedule):
    context = drive(loop, lambda: schedule(variable.set, "inside")._context)
    assert context[variable] == "inside"


def test_a_failed_callback_is_reported_whole(loop, schedule):
    reports, seen = [], []

    def fail(first, second):
        variable.set("failing")
        raise KeyError(first)

    def body():
        schedule(fail, 1, 2)
        schedule(lambda: seen.append(variable.get()))

    loop.set_exception_handler(lambda loop, report: reports.append(report))
    drive(loop, body)
    (report,) = reports
    assert "fail(" in report["message"]
    assert (report["handle"]._callback, report["handle"]._args) == (fail, (1, 2))
    assert report["handle"]._context[variable] == "failing"
    assert seen == ["unset"]


def test_nothing_outlives_its_callback(loop, schedule):
    references, alive = [], []

    def thing():
        references.append(weakref.ref(made := Thing()))
        return made

    def callback(first, second):
        variable.set(thing())

    def body():
        token = variable.set(thing())
        schedule(callback, thing(), thing())
        variable.reset(token)
        schedule(lambda: alive.extend(reference() is not None for reference in references))

    drive(loop, body)
    assert alive == [False] * 4


def test_a_thread_with_no_context_yet_can_schedule(loop):
    seen = []

    def schedule_twice():
        for _ in range(2):
            loop.call_soon_threadsafe(lambda: seen.append(variable.get()))

    thread = threading.Thread(target=schedule_twice)
    drive(loop, lambda: (thread.start(), thread.join()))
    assert seen == ["unset"] * 2


def test_callbacks_keep_nones_count(loop, schedule):
    def body():
        for _ in range(2000):
            schedule(int)
            schedule(print, None, None, context=contextvars.Context()).cancel()
            schedule(isinstance, None, int)
            schedule(abs, None)

    loop.set_exception_handler(lambda loop, report: None)
    counts = []
    for _ in range(3):
        drive(loop, body)
        gc.collect()
        counts.append(sys.getrefcount(None))
    assert abs(counts[2] - counts[1]) < 500


@pytest.mark.parametrize("debug", [False, True])
def test_a_new_future_is_asyncios(loop, debug):
    loop.set_debug(debug)
    future = loop.create_future()
    assert (type(future), future.get_loop(), future.done()) == (asyncio.Future, loop, False)
    assert bool(future._source_traceback) == debug
    loop.call_soon(future.set_result, 1)
    assert loop.run_until_complete(future) == 1


@pytest.mark.filterwarnings("ignore::ResourceWarning")
# As with asyncio's loop, the collector may close the signal socket before the loop's __del__ runs.
@pytest.mark.filterwarnings("ignore:(?s).*Invalid file descriptor")
@pytest.mark.parametrize("options", [{}, {"parallel": True}], ids=str)
def test_a_loop_abandoned_with_calls_from_another_thread_is_collected(options):
    loop = wsloop.new_event_loop(**options)

    def post_and_stop(loop):
        thread = threading.Thread(target=loop.call_soon_threadsafe, args=(print, loop))
        thread.start()
        thread.join()
        loop.stop()

    loop.call_soon(post_and_stop, loop)
    loop.run_forever()
    alive = weakref.ref(loop)
    del loop
    gc.collect()
    assert alive() is None


def test_a_cycle_through_a_handle_from_another_thread_is_collected(loop):
    class Owner:
        def __call__(self):
            pass

        def schedule(self):
            self.handle = loop.call_soon_threadsafe(self)

    def body():
        owner = Owner()
        owners.append(weakref.ref(owner))
        thread = threading.Thread(target=owner.schedule)
        thread.start()
        thread.join()

    owners = []
    drive(loop, body)
    gc.collect()
    assert owners[0]() is None
