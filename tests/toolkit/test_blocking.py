"""Channel ends that plain threads wait on."""

import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import wsloop
from wsloop.sync import Closed, Lagged, broadcast, mpsc, oneshot


def test_threads_and_tasks_share_a_small_channel(run_in_each_mode):
    def send_all(sender, numbers):
        with sender:
            for number in numbers:
                sender.blocking_send(number)

    async def send_all_in_a_task(sender, numbers):
        with sender:
            for number in numbers:
                await sender.send(number)

    def take_all(receiver):
        taken = []
        while True:
            try:
                taken += [receiver.blocking_recv(timeout=0.0001)]
                taken += receiver.blocking_recv_many(3)
            except TimeoutError:
                pass
            except Closed:
                return taken

    async def take_all_in_a_task(receiver):
        return [number async for number in receiver]

    async def main():
        sender, receiver = mpsc(2)
        with sender:
            work = [
                wsloop.spawn_blocking(send_all, sender.clone(), range(n, 3000, 3)) for n in (0, 1)
            ]
            work.append(wsloop.spawn(send_all_in_a_task(sender.clone(), range(2, 3000, 3))))
        takers = [wsloop.spawn_blocking(take_all, receiver) for _ in range(2)]
        takers.append(wsloop.spawn(take_all_in_a_task(receiver)))
        await asyncio.gather(*work)
        return await asyncio.gather(*takers)

    taken = run_in_each_mode(main())
    assert sorted(number for share in taken for number in share) == list(range(3000))
    for share in taken:
        assert sorted(share, key=lambda n: n % 3) == sorted(share, key=lambda n: (n % 3, n))


@pytest.mark.parametrize("channel", [oneshot, mpsc, lambda: broadcast(1)])
def test_a_receiver_needs_no_loop(channel):
    sender, receiver = channel()
    with pytest.raises(TimeoutError, match=r"blocking_recv\(\) gave up after 0 s"):
        receiver.blocking_recv(timeout=0)
    with ThreadPoolExecutor(1) as pool, sender:
        received = pool.submit(receiver.blocking_recv, float("inf"))
        getattr(sender, "try_send", sender.send)("value")
        assert received.result() == "value"
        received = pool.submit(receiver.blocking_recv)
    assert isinstance(received.exception(), Closed)


def test_a_broadcast_receiver_lags():
    sender, receiver = broadcast(1)
    sender.send(1)
    sender.send(2)
    with pytest.raises(Lagged):
        receiver.blocking_recv()
    assert receiver.blocking_recv() == 2


def test_a_send_that_gives_up_has_not_sent():
    sender, receiver = mpsc(1)
    sender.blocking_send(1, timeout=0)
    with pytest.raises(TimeoutError):
        sender.blocking_send(2, timeout=0.001)
    assert (receiver.blocking_recv_many(5), sender.capacity()) == ([1], 1)


def test_closing_the_receiver_hands_the_value_back():
    sender, receiver = mpsc(1)
    sender.blocking_send(1)
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(sender.blocking_send, 2)
        receiver.close()
    assert isinstance(sent.exception(), Closed) and sent.exception().value == 2


def test_a_signal_interrupts_the_wait_and_leaves_the_queue():
    def interrupt(number, frame):
        raise KeyboardInterrupt

    sender, receiver = mpsc(1)
    sender.blocking_send(1)
    main, before = threading.get_ident(), signal.signal(signal.SIGUSR1, interrupt)
    timer = threading.Timer(0.05, signal.pthread_kill, [main, signal.SIGUSR1])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            sender.blocking_send(2)
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, before)
    assert (receiver.try_recv(), sender.capacity()) == (1, 1)


async def test_a_task_may_block_only_in_place():
    async def take():
        with pytest.raises(RuntimeError, match=r"In a task, await recv\(\) instead"):
            receiver.blocking_recv()
        return wsloop.block_in_place(receiver.blocking_recv)

    sender, receiver = mpsc()
    with pytest.raises(RuntimeError, match=r"In a task, await send\(\) instead"):
        sender.blocking_send(1)
    taking = wsloop.spawn(take())
    await sender.send(2)
    assert await taking == 2


@pytest.mark.parametrize(
    ("timeout", "error"), [(-1, ValueError), (float("nan"), ValueError), ("1", TypeError)]
)
def test_a_bad_timeout_is_explained(timeout, error):
    with pytest.raises(error, match="timeout must be 0 or more seconds"):
        mpsc()[1].blocking_recv(timeout)
