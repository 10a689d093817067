"""A cancellation that arrives during a step counts as after it, as it would on asyncio."""

import asyncio
import contextlib
import threading
import time

import pytest

import wsloop
from wsloop._guard import waiter
from wsloop._modes import runtime

WAIT = 20


class Gap:
    """Lets the main task act in the middle of another task's step."""

    def __init__(self):
        self.reached, self.closed = threading.Event(), threading.Event()

    def pause(self):
        self.reached.set()
        assert self.closed.wait(WAIT)

    @contextlib.asynccontextmanager
    async def meanwhile(self):
        assert await asyncio.to_thread(self.reached.wait, WAIT)
        yield
        self.closed.set()


class LibraryTimeout:
    """Like aiohttp's, it takes back only a cancellation that has landed."""

    def __enter__(self):
        self.task = asyncio.current_task()
        return self

    def expire(self):
        self.task.cancel()

    def __exit__(self, error_type, *_):
        self.task.done()
        if error_type is asyncio.CancelledError:
            self.task.uncancel()
            raise TimeoutError


async def turns(count=3):
    for _ in range(count):
        await asyncio.sleep(0)


def test_task_that_returns_keeps_its_result(any_mode):
    gap = Gap()

    async def receive():
        gap.pause()
        return "item"

    async def main():
        task = any_mode.start(receive())
        async with gap.meanwhile():
            task.cancel()
        return await task

    assert any_mode.run(main()) == "item"


def test_task_that_suspends_is_cancelled_there_with_the_message(any_mode):
    gap = Gap()

    async def work():
        gap.pause()
        try:
            await asyncio.sleep(WAIT)
        except asyncio.CancelledError as error:
            return error.args, asyncio.current_task().cancelling()

    async def main():
        task = any_mode.start(work())
        async with gap.meanwhile():
            task.cancel("why")
        return await task

    assert any_mode.run(main()) == (("why",), 1)


def test_cancellation_of_an_awaiter_outlives_the_task_that_kept_its_result(any_mode):
    gap, seen = Gap(), []

    async def receive():
        gap.pause()
        return "item"

    async def parent():
        seen.append(await any_mode.start(receive()))
        await asyncio.sleep(WAIT)

    async def main():
        task = asyncio.create_task(parent())
        async with gap.meanwhile():
            while task._fut_waiter is None or task._fut_waiter.done():
                await asyncio.sleep(0)
            task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert any_mode.run(main())
    assert seen == ["item"]


def test_timeout_around_a_task_lets_its_last_step_finish(any_mode):
    gap = Gap()

    async def receive():
        gap.pause()
        return "item"

    async def expire(scope):
        async with gap.meanwhile():
            scope.reschedule(0)
            while not scope.expired():
                await asyncio.sleep(0)

    async def main():
        async with asyncio.timeout(None) as scope:
            helper = asyncio.create_task(expire(scope))
            item = await any_mode.start(receive())
        await helper
        return item

    assert any_mode.run(main()) == "item"


@pytest.mark.parametrize("pushes_back", [True, False])
def test_own_timeout_waits_for_the_step(any_mode, pushes_back):
    gap, scopes = Gap(), []

    async def work():
        async with asyncio.timeout(None) as scope:
            scopes.append(scope)
            gap.pause()
            assert not scope.expired()
            if pushes_back:
                scope.reschedule(None)
            await asyncio.sleep(0.001 if pushes_back else WAIT)

    async def main():
        task = any_mode.start(work())
        async with gap.meanwhile():
            scopes[0].reschedule(0)
            await turns()
        return type((await asyncio.gather(task, return_exceptions=True))[0])

    assert any_mode.run(main()) is (type(None) if pushes_back else TimeoutError)


def test_librarys_timeout_that_is_left_in_the_step_is_withdrawn(any_mode):
    gap, scope = Gap(), LibraryTimeout()

    async def work():
        with scope:
            await asyncio.sleep(0)
            gap.pause()
        await asyncio.sleep(0.001)
        return asyncio.current_task().cancelling()

    async def main():
        task = any_mode.start(work())
        async with gap.meanwhile():
            asyncio.get_running_loop().call_soon(scope.expire)
            await turns()
        return await task

    assert any_mode.run(main()) == 0


def test_withdrawn_cancellation_does_not_make_a_later_timeout_swallow_another(any_mode):
    gap, scope = Gap(), LibraryTimeout()

    async def work():
        with scope:
            await asyncio.sleep(0)
            gap.pause()
        async with asyncio.timeout(0.001):
            try:
                await asyncio.sleep(WAIT)
            finally:
                asyncio.current_task().cancel()

    async def main():
        task = any_mode.start(work())
        async with gap.meanwhile():
            asyncio.get_running_loop().call_soon(scope.expire)
            await turns()
        await asyncio.wait([task])
        return task.cancelled() or task.exception()

    assert any_mode.run(main()) is True


def test_timeout_that_is_entered_later_does_not_swallow_the_cancellation(any_mode):
    gap = Gap()

    async def work():
        gap.pause()
        async with asyncio.timeout(0):
            await asyncio.sleep(WAIT)

    async def main():
        task = any_mode.start(work())
        async with gap.meanwhile():
            task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert any_mode.run(main())


@pytest.mark.parametrize("adder", ["parent", "child"])
def test_group_that_aborts_during_a_step_takes_and_cancels_its_task(any_mode, adder):
    if any_mode.name == "service" and adder == "child":
        any_mode.start = asyncio.create_task  # One connection's tasks never overlap.
    gap, added = Gap(), []

    @wsloop.parallel
    async def add(group):
        gap.pause()
        added.append(group.create_task(asyncio.sleep(WAIT)))

    async def fail(trigger):
        await trigger
        raise LookupError

    async def parent(trigger, groups):
        async with asyncio.TaskGroup() as group:
            groups.append(group)
            if adder == "child":
                group.create_task(add(group))
            else:
                await add(group)

    async def main():
        trigger, groups = asyncio.get_running_loop().create_future(), []
        task = any_mode.start(parent(trigger, groups))
        async with gap.meanwhile():
            trigger.set_result(None)
            await asyncio.wait([groups[0].create_task(fail(trigger))])
        (error,) = await asyncio.gather(task, return_exceptions=True)
        return [type(each) for each in error.exceptions], added[0].cancelled()

    assert any_mode.run(main()) == ([LookupError], True)


def test_moving_between_threads_is_no_suspension():
    seen = []

    @wsloop.serial
    async def at_home():
        seen.append("serial")

    async def work(gap):
        gap.pause()
        await at_home()
        seen.append("back")
        await asyncio.sleep(WAIT)

    async def main():
        task = wsloop.spawn(work(gap := Gap()))
        async with gap.meanwhile():
            task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert wsloop.run(main())
    assert seen == ["serial", "back"]


def test_task_that_only_ever_moves_is_cancelled_in_the_end(monkeypatch):
    monkeypatch.setattr(waiter, "MOST_SECONDS_ACROSS_MOVES", 0.01)

    @wsloop.parallel
    async def compute():
        pass

    async def main():
        async with asyncio.timeout(0.001):
            while True:
                await compute()

    with pytest.raises(TimeoutError):
        wsloop.run(main())


@pytest.mark.parametrize("ending", [None, LookupError, KeyboardInterrupt])
@pytest.mark.parametrize("is_stuck", [False, True])
def test_step_under_way_at_the_end_leaves_no_task(any_mode, monkeypatch, ending, is_stuck):
    gap, made, cleaned = Gap(), [], []
    monkeypatch.setattr(runtime, "STUCK_AFTER_SECONDS", 0 if is_stuck else WAIT)
    monkeypatch.setattr(runtime, "INTERRUPT_AFTER_SECONDS", WAIT)

    async def job():
        try:
            await asyncio.sleep(WAIT)
        finally:
            await asyncio.sleep(0)
            cleaned.append("job")

    async def dispatcher():
        try:
            gap.reached.set()
            if is_stuck and ending is not KeyboardInterrupt:
                gap.pause()
            else:
                time.sleep(0.02)  # Room for the loop to stop, if it will.
            made.extend([asyncio.create_task(job()), wsloop.spawn(job())])
            await asyncio.sleep(WAIT)
        finally:
            cleaned.append("dispatcher")

    @wsloop.serial
    async def unblock():
        try:
            await asyncio.sleep(WAIT)
        finally:
            gap.closed.set()

    async def main():
        made.append(asyncio.create_task(unblock()))
        await turns(10)
        while not asyncio.get_running_loop()._runtime.serial_tasks:
            await asyncio.sleep(0)
        made.append(any_mode.start(dispatcher()))
        assert await asyncio.to_thread(gap.reached.wait, WAIT)
        if ending:
            raise ending

    with pytest.raises(ending) if ending else contextlib.nullcontext():
        any_mode.run(main())
    assert [task.cancelled() for task in made] == [True] * 4
    assert "dispatcher" in cleaned


def test_serial_codes_tasks_are_serial_during_shutdown(any_mode):
    threads = []

    async def note():
        threads.append(threading.current_thread())

    @wsloop.serial
    async def writer(started):
        started.set()
        try:
            await asyncio.sleep(WAIT)
        finally:
            await asyncio.shield(note())

    async def main():
        any_mode.start(writer(started := asyncio.Event()))
        await started.wait()

    any_mode.run(main())
    assert threads == [threading.current_thread()]
