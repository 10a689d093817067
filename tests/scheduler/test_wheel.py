"""The timer wheel against a sorted list."""

import gc
import math
import sys
import tracemalloc

from hypothesis import example, given, settings
from hypothesis import strategies as st

from wsloop._core.wheel import Entry, Wheel

SPAN = 2**36 / 1000
EVERYTHING = sys.maxsize

# Around the boundaries of every level, and of the whole wheel.
edges = st.builds(
    lambda level, slots, ticks: (64**level * slots + ticks) / 1000,
    st.integers(0, 7),
    st.sampled_from([1, 2, 63]),
    st.floats(-2, 2),
)
spans = st.floats(0, 0.003) | edges | st.floats(0, 4 * SPAN)
odd = st.sampled_from([math.inf, -math.inf, math.nan, 1e300, -1.0, 0.0])
actions = st.one_of(
    st.tuples(st.just("insert"), spans | odd | st.floats(-1, 0)),
    st.tuples(st.just("cancel"), st.integers(0, 50)),
    st.tuples(st.just("advance"), spans | st.floats(-1, 0)),  # A clock may step back.
    st.tuples(st.just("jump"), st.none()),
)


class Timer(Entry):
    pass


def drain(wheel, now):
    return list(iter(lambda: wheel.pop_due(now), None))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([0.0, 0.063, 1e6, SPAN - 1]), st.lists(actions, min_size=10, max_size=50))
@example(0.0, [("insert", SPAN + 0.005), ("insert", 2**30 / 1000 + 0.001), ("jump", None)])
def test_wheel_acts_as_a_sorted_list(now, script):
    wheel, made, model = Wheel(), [], []
    for action, value in [*script, ("advance", math.inf)]:
        if action == "insert":
            made.append(Timer())
            wheel.insert(made[-1], now + value)
            model.append((-math.inf if math.isnan(value) else now + value, len(made), made[-1]))
            model.sort()
        elif action == "cancel":
            if made:
                wheel.cancel(victim := made[value % len(made)])
                model = [item for item in model if item[2] is not victim]
        else:
            if action == "advance":
                now += value
            elif model and model[0][0] < 1e300:
                now = max(now, model[0][0])
            assert drain(wheel, now) == [timer for when, _, timer in model if when <= now]
            model = [item for item in model if item[0] > now]
        earliest = model[0][0] if model else math.inf
        assert wheel.size == len(model)
        assert wheel.next_deadline(EVERYTHING) == earliest
        assert wheel.next_deadline(0) <= math.nextafter(earliest, math.inf)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(0, 1), min_size=20, max_size=60), st.randoms())
def test_cancelling_due_entries_keeps_the_others_in_order(deadlines, random):
    wheel = Wheel()
    wheel.pop_due(2.0)
    timers = [(when, index, Timer()) for index, when in enumerate(deadlines)]
    for when, _, timer in timers:
        wheel.insert(timer, when)
    random.shuffle(timers)
    for _, _, timer in timers[::2]:
        wheel.cancel(timer)
    assert drain(wheel, 2.0) == [timer for _, _, timer in sorted(timers[1::2])]


def test_sleeping_to_each_bound_reaches_a_far_timer_in_few_hops():
    wheel, now, hops = Wheel(), 0.0, 0
    wheel.insert(timer := Timer(), SPAN + 12345.678)
    while not (due := drain(wheel, now)):
        now, hops = wheel.next_deadline(0) + 1e-6, hops + 1
        assert hops <= 8
    assert due == [timer]


def test_cancelled_entry_is_released_at_once_even_if_it_was_due():
    wheel, timer = Wheel(), Timer()
    alone = sys.getrefcount(timer)
    wheel.insert(timer, -1.0)
    wheel.cancel(timer)
    assert sys.getrefcount(timer) == alone


def test_bursts_in_many_slots_leave_no_memory_behind():
    wheel, timers = Wheel(), [Timer() for _ in range(2000)]
    gc.collect()  # Not while tracing: without the GIL, a collection keeps memory of its own.
    tracemalloc.start()
    try:
        for second in range(1, 40):
            for timer in timers:
                wheel.insert(timer, second * 5.0)
            if second % 2:
                assert len(drain(wheel, second * 5.0)) == len(timers)
            for timer in timers:
                wheel.cancel(timer)
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
    # Compiled code allocates in its caller's name. The rest is other threads'.
    ours = snapshot.filter_traces([tracemalloc.Filter(True, __file__)])
    kept = sum(trace.size for trace in ours.traces)
    assert 0 < kept < 4 * 8 * len(timers)  # The heap keeps its room; 39 slots would keep theirs.
