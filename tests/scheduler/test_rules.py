"""tokio's scheduling rules, each on a single thread so that the order is exact."""

import pytest

from tests.scheduler.parts import Scheduler, Script
from wsloop._scheduler.idle import Idle
from wsloop._scheduler.job import Job, Mailbox
from wsloop._scheduler.parker import Parker
from wsloop._scheduler.stats import Stats
from wsloop._scheduler.thread import current_thread


class Trace(Scheduler):
    """One worker, which stops once it has noted `length` polls."""

    def __init__(self, length, **options):
        super().__init__(1, **options)
        self.length, self.order = length, []

    def note(self, name):
        self.order.append(name)
        if len(self.order) == self.length:
            self.shared.close()

    def run(self, first, *args):
        self.spawn(first, *args)
        self.work_here()
        return self.order


def chain_beside_a_bystander(trace, budget=None):
    def link(number):
        trace.note(number)
        if number == 0:
            trace.spawn(trace.note, "bystander")
        if number == budget:
            current_thread().budget = 0
        if number < 5:
            trace.spawn(link, number + 1)

    return trace.run(link, 0)


def test_slot_is_polled_three_times_at_most_and_then_opens_again():
    trace = Trace(7)
    assert chain_beside_a_bystander(trace) == [0, 1, 2, 3, "bystander", 4, 5]
    assert (trace.total("lifo_poll_count"), trace.total("poll_count")) == (4, 7)


def test_chain_shares_one_budget():
    assert chain_beside_a_bystander(Trace(7), budget=1) == [0, 1, "bystander", 2, 3, 4, 5]


def test_slot_can_be_turned_off():
    trace = Trace(7, lifo_slot=False)
    assert chain_beside_a_bystander(trace) == [0, "bystander", 1, 2, 3, 4, 5]
    assert trace.total("lifo_poll_count") == 0


@pytest.mark.parametrize(("deferred", "place"), [(False, 1), (True, 3)])
def test_job_woken_in_its_own_poll_goes_behind_the_queue_or_waits_for_its_end(deferred, place):
    trace = Trace(4)

    def child(number):
        trace.note(number)
        if number < 2:
            trace.workers[0].schedule(queued(Script(child, number + 1)), False)

    def parent():
        trace.workers[0].schedule(queued(Script(child, 0)), False)
        job.deferred = deferred
        trace.wake(job)
        yield
        trace.note("parent")

    job = trace.spawn(parent)
    trace.work_here()
    assert trace.order.index("parent") == place


def queued(job):
    assert job.transition_to_notified()
    return job


def spinning(trace, first_poll):
    """A job that always has more to do, and calls `first_poll` once."""

    def spin():
        first_poll()
        while True:
            trace.note("spin")
            trace.wake(job)
            yield

    job = trace.spawn(spin)
    trace.work_here()
    return trace.order


@pytest.mark.parametrize("interval", [2, 7, 61])
def test_busy_worker_takes_one_injected_job_in_each_interval(interval):
    trace = Trace(3 * interval, global_queue_interval=interval)

    def inject():
        for _ in range(3):
            trace.shared.inject(queued(Script(trace.note, "injected")))

    assert spinning(trace, inject) == (["spin"] * (interval - 1) + ["injected"]) * 3


def test_busy_worker_wakes_deferred_jobs_at_each_event_interval():
    trace = Trace(10, event_interval=9)

    def yielder():
        current.deferred = True
        trace.note("yields")
        trace.wake(current)
        yield
        trace.note("resumes")

    current = Script(yielder)
    order = spinning(trace, lambda: trace.wake(current))
    assert order == ["spin", "yields", *["spin"] * 7, "resumes"]


def test_pinned_jobs_and_queued_ones_take_turns():
    trace = Trace(6)

    def pin():
        for _ in range(3):
            job = Script(trace.note, "pinned")
            job.pinned = current_thread().mailbox
            trace.wake(job)

    assert spinning(trace, pin) == ["spin", "spin", "pinned", "spin", "pinned", "spin"]


def test_overflow_is_counted_and_loses_nothing():
    trace = Trace(600)
    order = trace.run(lambda: [trace.spawn(trace.note, number) for number in range(600)])
    assert sorted(order) == list(range(600))
    assert trace.total("overflow_count") == 3


@pytest.mark.parametrize(
    ("poll_ns", "interval"), [(10_000, 20), (100_000, 2), (10**9, 2), (1, 127), (3_180, 61)]
)
def test_interval_tunes_itself_to_200_microseconds(poll_ns, interval):
    stats = Stats(None)
    assert stats.interval == 61
    stats.record_run(1000, 1000 * poll_ns)
    stats.retune()
    assert stats.interval == interval  # The last case would be 62: too near to adopt.


def test_one_poll_moves_the_average_a_tenth_and_a_set_interval_not_at_all():
    tuned, fixed = Stats(None), Stats(9)
    for stats in (tuned, fixed):
        stats.record_run(1, 100_000)
        stats.retune()
    assert (tuned.interval, fixed.interval) == (int(200 / (0.9 * 200 / 61 + 10)), 9)


@pytest.mark.parametrize(("workers", "limit"), [(1, 1), (2, 1), (3, 2), (8, 4)])
def test_half_the_workers_at_most_search(workers, limit):
    idle = Idle(workers)
    assert [idle.start_searching() for _ in range(limit + 1)] == [True] * limit + [False]
    assert [idle.stop_searching() for _ in range(limit)] == [False] * (limit - 1) + [True]


def test_latest_sleeper_is_woken_as_a_searcher_and_only_if_none_searches():
    idle, early, late = Idle(3), Parker(), Parker()
    assert not idle.notify_one()
    idle.join_sleepers(early, False)
    idle.join_sleepers(late, False)
    assert idle.notify_one()
    assert (idle.is_sleeper(early), idle.is_sleeper(late)) == (True, False)
    assert (idle.searching(), idle.parked(), idle.notify_one()) == (1, 1, False)
    assert (idle.leave_sleepers(late), idle.leave_sleepers(early)) == (False, True)
    assert (idle.searching(), idle.parked()) == (1, 0)


@pytest.fixture
def one_asleep():
    scheduler = Scheduler(2)
    scheduler.workers[1].prepare_to_park(Mailbox())
    return scheduler.workers[0], scheduler.shared


def test_filling_the_slot_wakes_nobody_but_displacing_its_job_does(one_asleep):
    worker, shared = one_asleep
    worker.schedule(Job(), True)
    assert shared.idle.parked() == 1
    worker.schedule(Job(), True)
    assert shared.idle.parked() == 0


def test_last_searcher_to_find_work_wakes_another(one_asleep):
    worker, shared = one_asleep
    assert worker.search() is None
    shared.inject(job := Job())
    assert (worker.search(), shared.idle.parked()) == (job, 1)
    worker.found_work()
    assert (shared.idle.parked(), shared.idle.searching()) == (0, 1)


@pytest.mark.parametrize("queue", ["injector", "deque"])
def test_last_searcher_sees_a_job_queued_just_before_it_parks(queue):
    scheduler, mailbox, job = Scheduler(2), Mailbox(), Job()
    searcher, other = scheduler.workers
    assert searcher.search() is None
    scheduler.shared.inject(job) if queue == "injector" else other.schedule(job, False)
    searcher.prepare_to_park(mailbox)
    assert searcher.should_leave_park(mailbox)
    assert searcher.search() is job


def test_worker_refused_a_search_sees_the_job_that_the_searcher_left():
    scheduler, mailbox = Scheduler(2), Mailbox()
    searcher, refused = scheduler.workers
    assert (searcher.search(), refused.search(), refused.searching) == (None, None, False)
    scheduler.shared.inject(first := Job())
    scheduler.shared.inject(second := Job())
    assert searcher.search() is first
    searcher.found_work()  # Nobody is asleep yet, so it wakes nobody.
    refused.prepare_to_park(mailbox)
    assert refused.should_leave_park(mailbox)
    assert refused.search() is second


def test_job_is_queued_once_however_it_is_woken():
    job = Job()
    assert [job.transition_to_notified() for _ in range(2)] == [True, False]
    job.transition_to_running()
    assert not job.transition_to_idle()
    assert job.transition_to_notified()
    job.transition_to_running()
    assert not job.transition_to_notified()
    assert job.transition_to_idle()
    assert not job.transition_to_notified()
    job.transition_to_running()
    job.transition_to_complete()
    assert [job.transition_to_notified() for _ in range(2)] == [False, False]
