import asyncio
import weakref

import pytest

from wsloop import sync
from wsloop.sync import Closed, Empty, Full, Lagged, broadcast, mpsc, oneshot, watch


@pytest.mark.parametrize("value", [None, (1, 2), StopIteration(3), ValueError()])
async def test_any_value_arrives_as_it_is(begin, value):
    sender, receiver = mpsc()
    waiting = await begin(receiver.recv())
    await sender.send(value)
    assert await waiting is value
    await sender.send(value)
    assert await receiver.recv() is value


async def test_full_channel_makes_senders_wait_in_order(begin):
    sender, receiver = mpsc(1)
    sends = [await begin(sender.send(number)) for number in range(4)]
    assert [send.done() for send in sends] == [True, False, False, False]
    with pytest.raises(Full) as raised:
        sender.try_send("extra")
    assert raised.value.value == "extra"
    assert (sender.capacity(), sender.max_capacity(), receiver.len()) == (0, 1, 1)
    sender.close()  # The sends that are waiting still count.
    assert [value async for value in receiver] == [0, 1, 2, 3]


async def test_channel_ends_with_its_last_strong_sender(begin):
    sender, receiver = mpsc()
    clone, weak = sender.clone(), sender.downgrade()
    sender.close()
    with pytest.raises(Closed, match="this sender"):
        sender.try_send(0)
    with pytest.raises(Empty):
        receiver.try_recv()
    with weak.upgrade() as upgraded:
        upgraded.try_send(1)
    assert await receiver.recv() == 1
    waiting = await begin(receiver.recv())
    clone.close()
    with pytest.raises(Closed, match="every sender"):
        await waiting
    assert weak.upgrade() is None


async def test_closed_receiver_drains_and_honours_reservations(begin):
    sender, receiver = mpsc(2)
    await sender.send("sent")
    permit = await sender.reserve()
    blocked, closed = await begin(sender.send("blocked")), await begin(sender.closed())
    receiver.close()
    with pytest.raises(Closed) as raised:
        await blocked
    assert raised.value.value == "blocked"
    await closed
    assert await receiver.recv() == "sent"
    last = await begin(receiver.recv())
    permit.send("reserved")
    assert await last == "reserved"
    with pytest.raises(Closed):
        await receiver.recv()
    with pytest.raises(RuntimeError, match="used up"):
        permit.send("again")


async def test_unused_reservation_goes_back():
    sender, _receiver = mpsc(1)
    async with sender.reserve():
        with pytest.raises(Full):
            sender.try_reserve()
    assert sender.capacity() == 1


async def test_leaving_a_receivers_block_closes_the_replies_in_its_buffer():
    sender, receiver = mpsc()
    reply_to, reply = oneshot()
    with receiver:
        await sender.send(reply_to)
        del reply_to
    with pytest.raises(Closed):
        await reply


@pytest.mark.parametrize("cancel_first", [True, False])
async def test_cancelled_receive_leaves_the_value_for_the_next(begin, cancel_first):
    sender, receiver = mpsc()
    first, second = await begin(receiver.recv()), await begin(receiver.recv())
    if cancel_first:
        first.cancel()
    sender.try_send("value")
    first.cancel()
    assert await second == "value"
    assert first.cancelled()


async def test_cancelled_send_sends_nothing_and_passes_its_room_on(begin):
    sender, receiver = mpsc(1)
    sender.try_send(0)
    first, second = await begin(sender.send(1)), await begin(sender.send(2))
    receiver.try_recv()
    first.cancel()
    await second
    assert await receiver.recv_many(10) == [2]


async def test_recv_many_frees_as_much_room_as_it_takes():
    sender, receiver = mpsc(5)
    for number in range(5):
        sender.try_send(number)
    assert await receiver.recv_many(3) == [0, 1, 2]
    assert sender.capacity() == 3


async def test_oneshot(begin):
    sender, receiver = oneshot()
    waiting = await begin(receiver.recv())
    sender.send(1)
    waiting.cancel()
    receiver.close()
    assert await receiver == 1
    with pytest.raises(Closed):
        sender.send(2)

    sender, receiver = oneshot()
    waiting = await begin(receiver.recv())
    sender.close()
    with pytest.raises(Closed):
        await waiting

    sender, receiver = oneshot()
    closed = await begin(sender.closed())
    receiver.close()
    await closed
    with pytest.raises(Closed) as raised:
        sender.send(3)
    assert raised.value.value == 3


async def test_broadcast_lags_once_and_drains():
    sender, early = broadcast(3)  # Rounded up to 4.
    sender.send(0)
    late = sender.subscribe()
    assert [sender.send(number) for number in range(1, 6)] == [2] * 5
    sender.close()
    for receiver, skipped in (early, 2), (late, 1):
        with pytest.raises(Lagged) as raised:
            await receiver.recv()
        assert raised.value.skipped == skipped
        assert [value async for value in receiver] == [2, 3, 4, 5]


async def test_broadcast_needs_a_receiver_and_survives_cancellation(begin):
    sender, receiver = broadcast(1)
    waiting = await begin(receiver.recv())
    receiver.close()
    with pytest.raises(Closed, match="this receiver"):
        await waiting
    with pytest.raises(Closed, match="no receiver"):
        sender.send(0)
    receiver = sender.subscribe()
    waiting = await begin(receiver.recv())
    sender.send(1)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert receiver.try_recv() == 1


async def test_watch_tracks_what_each_receiver_has_seen(begin):
    sender, receiver = watch("a")
    assert not receiver.has_changed()
    waiting = await begin(receiver.changed())
    sender.send("a")
    waiting.cancel()
    await asyncio.wait([waiting])
    assert (receiver.borrow(), receiver.has_changed()) == ("a", True)
    clone, fresh = receiver.clone(), sender.subscribe()
    assert (clone.has_changed(), fresh.has_changed()) == (True, False)
    assert (clone.borrow_and_update(), clone.has_changed()) == ("a", False)
    assert not sender.send_if_modified(lambda value: value)
    assert not clone.has_changed()
    sender.send_modify(str.upper)
    sender.close()
    assert [value async for value in receiver] == ["A"]
    assert receiver.borrow() == "A"


async def test_watch_without_receivers():
    sender, receiver = watch({})
    receiver.close()
    with pytest.raises(Closed):
        sender.send("lost")
    with pytest.raises(TypeError, match="must return the new value"):
        sender.send_modify(dict.clear)
    assert sender.send_replace("kept") == {}
    assert sender.borrow() == "kept"


async def test_wait_for_tests_the_present_value_first(begin):
    sender, receiver = watch(0)
    assert await receiver.wait_for(lambda value: value == 0) == 0
    waiting = await begin(receiver.wait_for(lambda value: value > 1))
    for value in 1, 2:
        assert not waiting.done()
        sender.send(value)
        await asyncio.sleep(0)
    assert await waiting == 2
    with pytest.raises(ZeroDivisionError):
        await receiver.wait_for(lambda value: value / 0)


async def test_received_value_is_not_kept():
    class Value: ...

    sender, receiver = mpsc()
    await sender.send(Value())
    reference = weakref.ref(await receiver.recv())
    assert reference() is None


@pytest.mark.parametrize("make", [mpsc, broadcast])
@pytest.mark.parametrize(("capacity", "error"), [(0, ValueError), ("2", TypeError)])
def test_bad_capacity(make, capacity, error):
    with pytest.raises(error, match="capacity must be"):
        make(capacity)


@pytest.mark.parametrize("name", [name for name in sync.__all__ if name.endswith(("der", "ver"))])
def test_ends_are_generic_and_come_only_from_their_channels(name):
    kind = getattr(sync, name)
    assert kind[int].__origin__ is kind
    with pytest.raises(TypeError):
        kind()


async def test_finished_wait_keeps_neither_its_value_nor_its_sender():
    class Value:
        pass

    sender, receiver = mpsc()
    await sender.send(Value())
    value = weakref.ref(await receiver.recv())
    assert value() is None
    await sender.send(1)
    del sender
    assert receiver.try_recv() == 1
    with pytest.raises(Closed):
        receiver.try_recv()


async def test_finished_wait_that_is_still_held_is_not_used_again():
    sender, receiver = mpsc()
    await (first := sender.send(1))
    second = sender.send(2)
    with pytest.raises(RuntimeError, match="only once"):
        await first
    await second
    assert await receiver.recv_many(5) == [1, 2]


async def test_wait_inherits_nothing_from_the_one_before():
    sender, receiver = mpsc()
    (await sender.reserve()).send(1)
    with pytest.raises(TypeError, match="nothing to release"):
        async with sender.send(2):
            pass
    sender.close()
    assert await anext(receiver) == 1
    with pytest.raises(Closed):
        await receiver.recv()
