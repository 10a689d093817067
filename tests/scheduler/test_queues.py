"""The deque, the injector and the ring under it, against lists."""

import collections
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wsloop._scheduler.deque import Deque
from wsloop._scheduler.fifo import Fifo
from wsloop._scheduler.injector import Injector

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
actions = st.tuples(
    st.sampled_from(["push", "push", "pop", "steal", "refill", "inject"]),
    st.integers(0, 1),
    st.integers(1, 9),
)


def drain(queue):
    return list(iter(queue.pop, None))


def filled(count):
    deque, injector = Deque(), Injector()
    for job in range(count):
        deque.push(job, injector)
    return deque, injector


class Model:
    def __init__(self, capacity, injector):
        self.capacity, self.half, self.injector, self.jobs = capacity, capacity // 2, injector, []

    def push(self, job):
        if len(self.jobs) < self.capacity:
            self.jobs.append(job)
            return False
        self.injector += [*self.jobs[self.half :], job]
        del self.jobs[self.half :]
        return True

    def pop(self):
        return self.jobs.pop(0) if self.jobs else None

    def take(self, source, count):
        self.jobs += source[:count]
        del source[:count]

    def steal_from(self, victim):
        if len(self.jobs) > self.half or not victim.jobs:
            return None
        self.take(victim.jobs, (len(victim.jobs) + 1) // 2)
        return self.jobs.pop()

    def refill(self, workers):
        if not self.injector:
            return None
        share = min(len(self.injector) // workers + 1, self.capacity - len(self.jobs), self.half)
        first = self.injector.pop(0)
        self.take(self.injector, max(share - 1, 0))
        return first


@quick
@given(
    st.sampled_from([2, 4, 8, 16]),
    st.sampled_from([0, 2**31 - 3, 2**32 - 3]),
    st.lists(actions, min_size=10, max_size=40),
)
def test_deques_act_as_their_model_and_keep_no_reference(capacity, start, script):
    injector, injected, made = Injector(), [], []
    deques = [Deque(capacity, start) for _ in range(2)]
    models = [Model(capacity, injected) for _ in range(2)]
    for action, side, number in script:
        deque, model = deques[side], models[side]
        if action in ("push", "inject"):
            for _ in range(number):
                made.append(object())
                if action == "push":
                    assert deque.push(made[-1], injector) == model.push(made[-1])
                else:
                    injector.push(made[-1])
                    injected.append(made[-1])
        elif action == "pop":
            assert deque.pop() is model.pop()
        elif action == "steal":
            assert deque.steal_from(deques[1 - side]) is model.steal_from(models[1 - side])
        else:
            assert deque.refill(injector, number) is model.refill(number)
        assert [each.size() for each in deques] == [len(each.jobs) for each in models]
        assert injector.size() == len(injected)
    assert (drain(deques[0]), drain(injector)) == (models[0].jobs, injected)
    del deques, deque, models, model, injected  # The second deque is freed with jobs in it.
    made.append(object())
    assert len({sys.getrefcount(job) for job in made}) == 1


@quick
@given(st.lists(st.sampled_from(["push", "push_front", "pop"]), min_size=20, max_size=80))
def test_fifo_acts_as_a_deque(script):
    fifo, model = Fifo(), collections.deque()
    for item, action in enumerate(script):
        if action == "pop":
            assert fifo.pop() == (model.popleft() if model else None)
        else:
            getattr(fifo, action)(item)
            (model.append if action == "push" else model.appendleft)(item)
        assert fifo.size == len(model)
    assert drain(fifo) == list(model)


def test_overflow_sends_the_newest_129_to_the_injector():
    assert filled(256)[1].size() == 0
    deque, injector = filled(257)
    assert (drain(deque), drain(injector)) == (list(range(128)), list(range(128, 257)))


@pytest.mark.parametrize(("queued", "taken"), [(1, 1), (2, 1), (5, 3), (256, 128)])
def test_thief_takes_the_older_half_and_runs_its_last(queued, taken):
    victim, thief = filled(queued)[0], Deque()
    assert (thief.steal_from(victim), thief.stolen) == (taken - 1, taken)
    assert (drain(thief), drain(victim)) == (list(range(taken - 1)), list(range(taken, queued)))


@pytest.mark.parametrize(("own", "steals"), [(128, True), (129, False)])
def test_thief_more_than_half_full_gives_up(own, steals):
    assert (filled(own)[0].steal_from(filled(256)[0]) is not None) == steals


@pytest.mark.parametrize(
    ("waiting", "workers", "own", "batch"),
    [
        (1, 4, 0, 1),
        (40, 4, 0, 11),
        (3, 1, 0, 3),
        (1000, 2, 0, 128),
        (99, 1, 250, 6),
        (9, 1, 256, 1),
    ],
)
def test_batch_from_the_injector_is_a_fair_share(waiting, workers, own, batch):
    deque, injector = filled(own)
    for job in range(waiting):
        injector.push(job)
    assert deque.refill(injector, workers) == 0
    assert drain(deque)[own:] == list(range(1, batch))
    assert injector.size() == waiting - batch


def test_closed_injector_discards_pushes_outside_its_mutex():
    injector, freed = Injector(), []

    class Job:
        def __del__(self):
            injector.push("from a finalizer")
            freed.append(1)

    injector.close()
    injector.push(Job())
    deque = Deque(2)
    for _ in range(3):
        deque.push(Job(), injector)
    drain(deque), drain(injector)
    assert (len(freed), injector.size()) == (4, 0)


@pytest.mark.parametrize("capacity", [0, 1, 3, 512])
def test_bad_capacity_is_refused(capacity):
    with pytest.raises(ValueError, match=f"power of two from 2 to 256, got {capacity}"):
        Deque(capacity)
