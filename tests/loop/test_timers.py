"""call_at and call_later, against stock asyncio, on a clock that the test moves."""

import asyncio
import math
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wsloop

delays = st.one_of(
    st.floats(-1, 0.003),
    st.floats(0, 1e9),
    st.sampled_from([math.inf, -math.inf, 1e300, 2**36 / 1000, 2**30 / 1000]),
)
actions = st.one_of(
    st.tuples(st.just("set"), delays),
    st.tuples(st.just("cancel"), st.integers(0, 30)),
    st.tuples(st.just("advance"), st.floats(0, 0.002) | st.floats(0, 1e9)),
)


def trace(new_loop, script):
    """The deadlines that fire after each advance. asyncio leaves the order of ties open."""
    now, handles, fired = [1000.0], [], []
    loop = new_loop()
    loop.time = lambda: now[0]
    for action, value in script:
        if action == "set":
            index = len(handles)
            handles.append(loop.call_later(value, lambda i=index: fired.append(handles[i].when())))
        elif action == "cancel" and handles:
            handles[value % len(handles)].cancel()
        elif action == "advance":
            now[0] += value
            # asyncio counts a deadline equal to the time as due only while floats are fine enough.
            now[0] = math.nextafter(now[0], math.inf) + 1e-6
            loop.stop()
            loop.run_forever()
            fired.append("turn")
    loop.close()
    return fired


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(actions, max_size=30))
def test_timers_fire_as_asyncios_do(script):
    assert trace(wsloop.new_event_loop, script) == trace(asyncio.new_event_loop, script)


def test_equal_deadlines_fire_in_the_order_set_and_nan_at_once():
    async def main():
        loop, fired = asyncio.get_running_loop(), []
        when = loop.time() + 0.002
        for number in range(100):
            loop.call_at(when, fired.append, number)
        loop.call_later(math.nan, fired.append, "nan")
        await asyncio.sleep(0.003)
        return fired

    assert wsloop.run(main()) == ["nan", *range(100)]


@pytest.mark.parametrize("parallel", ["auto", True])
def test_near_timer_set_on_a_worker_wakes_a_loop_asleep_for_a_far_one(parallel):
    async def sleeper():
        time.sleep(0.01)  # Long enough for the loop to fall asleep.
        began = time.monotonic()
        await asyncio.sleep(0.0015)
        return time.monotonic() - began

    async def main():
        asyncio.get_running_loop().call_later(1e6, int)
        return await wsloop.spawn(sleeper())

    assert wsloop.run(main(), parallel=parallel) >= 0.0015


def test_subclass_may_replace_the_clock():
    class Ahead(wsloop.WSLoop):
        offset = 0

        def time(self):
            return super().time() + self.offset

    async def main():
        loop = asyncio.get_running_loop()
        loop.call_soon(setattr, loop, "offset", 3600)
        return await asyncio.sleep(3600, "woken")

    assert wsloop.run(main(), loop_factory=Ahead) == "woken"
