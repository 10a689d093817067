import asyncio
import gc

import pytest

from wsloop.sync import Closed, Guard, Mutex, Notify, Permit, RwLock, Semaphore


async def test_mutex_is_first_come_first_served(begin):
    mutex, order = Mutex(), []

    async def enter(number):
        async with mutex:
            order.append(number)

    guard = await mutex.lock()
    tasks = [await begin(enter(number)) for number in range(5)]
    guard.release()
    assert mutex.try_lock() is None  # It is the first waiter's already.
    await asyncio.gather(enter("late"), *tasks)
    assert order == [0, 1, 2, 3, 4, "late"]
    assert not mutex.locked()


async def test_error_unlocks_and_a_second_release_does_nothing():
    mutex = Mutex()
    with pytest.raises(ZeroDivisionError):
        async with mutex.lock() as guard:
            raise ZeroDivisionError
    with mutex.try_lock():
        guard.release()
        assert mutex.locked()
    with pytest.raises(RuntimeError, match="not held"):
        await mutex.__aexit__(None, None, None)


@pytest.mark.parametrize("order", ["cancel, release", "release, cancel"])
async def test_cancelled_waiter_passes_the_lock_on(begin, order):
    mutex = Mutex()
    guard = mutex.try_lock()
    first, second = await begin(mutex.lock()), await begin(mutex.lock())
    for step in order.split(", "):
        first.cancel("why") if step == "cancel" else guard.release()
    with pytest.raises(asyncio.CancelledError, match="why"):
        await first
    (await second).release()
    assert not mutex.locked()


async def test_large_request_holds_up_small_ones_until_it_is_cancelled(begin):
    semaphore = Semaphore(2)
    large, small = await begin(semaphore.acquire(3)), await begin(semaphore.acquire())
    assert not small.done()
    assert semaphore.try_acquire() is None
    large.cancel()
    assert (await small).num_permits() == 1
    assert semaphore.available_permits() == 1


async def test_closing_fails_waiters_and_keeps_held_permits(begin):
    semaphore = Semaphore(2)
    permit = await semaphore.acquire()
    waiter = await begin(semaphore.acquire(2))
    semaphore.close()
    with pytest.raises(Closed):
        await waiter
    with pytest.raises(Closed):
        semaphore.try_acquire()
    permit.release()
    assert semaphore.is_closed()
    assert semaphore.available_permits() == 2


def test_permits_split_merge_and_are_forgotten():
    semaphore = Semaphore(10)
    permit = semaphore.try_acquire(6)
    part = permit.split(2)
    assert (permit.num_permits(), part.num_permits()) == (4, 2)
    part.merge(permit.split(1))
    part.merge(part)
    part.forget()
    permit.release()
    assert semaphore.available_permits() == 7
    assert semaphore.forget_permits(100) == 7
    semaphore.add_permits(1)
    assert semaphore.available_permits() == 1
    with pytest.raises(ValueError, match="at most 0"):
        permit.split(1)
    with pytest.raises(ValueError, match="different semaphores"):
        permit.merge(Semaphore(1).try_acquire())


@pytest.mark.parametrize(
    ("permits", "error"), [(-1, ValueError), (2**70, ValueError), (1.5, TypeError)]
)
def test_bad_permit_counts(permits, error):
    with pytest.raises(error, match="permits must be"):
        Semaphore(permits)


@pytest.mark.parametrize("kind", [Guard, Permit])
def test_guards_cannot_be_made_by_hand(kind):
    with pytest.raises(TypeError, match="comes from"):
        kind()


async def test_waiting_writer_holds_up_later_readers_and_can_downgrade(begin):
    lock = RwLock()
    async with lock.read(), lock.read():
        writer, reader = await begin(lock.write()), await begin(lock.read())
        assert lock.try_read() is None
    guard = await writer
    assert not reader.done()
    guard.downgrade()
    (await reader).release()
    assert lock.try_write() is None
    guard.release()
    assert lock.try_write() is not None


async def test_notify_one_stores_a_single_permit(begin):
    notify = Notify()
    notify.notify_one()
    notify.notify_one()
    await notify.notified()
    oldest, middle, newest = [await begin(notify.notified()) for _ in range(3)]
    notify.notify_one()
    notify.notify_last()
    await asyncio.gather(oldest, newest)
    assert not middle.done()


async def test_notify_waiters_reaches_waits_that_were_only_created(begin):
    notify = Notify()
    queued, created = await begin(notify.notified()), notify.notified()
    notify.notify_waiters()
    await queued
    await created
    assert not (await begin(notify.notified())).done()


async def test_unused_notification_passes_on(begin):
    notify = Notify()
    enabled = notify.notified()
    assert not enabled.enable()
    first, second = await begin(notify.notified()), await begin(notify.notified())
    notify.notify_one()
    del enabled  # It had the notification.
    first.cancel()
    await second
    assert first.cancelled()


async def test_closed_coroutine_gives_up_its_place():
    mutex = Mutex()

    async def enter():
        async with mutex:
            pass

    guard = mutex.try_lock()
    coroutine = enter()
    coroutine.send(None)
    guard.release()
    assert mutex.locked()
    coroutine.close()
    assert not mutex.locked()


async def test_misused_waits_explain_themselves(begin):
    mutex = Mutex()
    wait = mutex.lock()
    await wait
    with pytest.raises(RuntimeError, match="only once"):
        await wait
    wait = mutex.lock()
    await begin(wait)
    with pytest.raises(RuntimeError, match="another task"):
        await wait
    with pytest.raises(TypeError, match="await it instead"):
        async with Notify().notified():
            pass
    with pytest.warns(RuntimeWarning, match=r"Mutex.lock\(\) was never awaited"):
        mutex.lock()
        gc.collect()


def test_waiting_needs_a_loop():
    semaphore = Semaphore(1)
    with pytest.raises(RuntimeError, match="no event loop"):
        semaphore.acquire(2).send(None)
    assert semaphore.available_permits() == 1
