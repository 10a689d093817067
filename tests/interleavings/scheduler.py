"""Scenarios for the scheduler's parts. Each is run once for every seed."""

import contextlib
import threading

from tests.interleavings.controller import controller, point, until
from tests.scheduler.parts import Scheduler, Script
from wsloop._scheduler.deque import Deque
from wsloop._scheduler.injector import Injector
from wsloop._scheduler.job import Job
from wsloop._scheduler.lock import LoopLock
from wsloop._scheduler.thread import current_thread

# A queue that hands a job out twice also releases it twice. These must outlive that, to report it.
JOBS = list(range(1, 11))


@contextlib.contextmanager
def beside(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads:
        thread.start()
    yield
    for thread in threads:
        thread.join()


@contextlib.contextmanager
def working(workers, **options):
    """Workers on bare threads: with no monitor, nothing makes up for a lost wake-up."""
    scheduler = Scheduler(workers, **options)
    scheduler.threads = [scheduler.new_thread() for _ in range(workers)]

    def work(thread, worker):
        with scheduler.furnish(thread):
            thread.work(worker)

    pairs = zip(scheduler.threads, scheduler.workers, strict=True)
    with beside(*[lambda pair=pair: work(*pair) for pair in pairs]):
        yield scheduler
        scheduler.shared.close()
        for thread in scheduler.threads:
            thread.mailbox.parker.wake()


@contextlib.contextmanager
def stretch(expect_long=False):
    thread = current_thread()
    thread.begin_stretch(controller.clock(), expect_long)
    yield thread
    thread.end_stretch()


class Room:
    """Holds one thread at a time."""

    def __init__(self):
        self.occupied = False
        self.visits = 0

    def visit(self):
        assert not self.occupied, "two threads at once"
        self.occupied = True
        point()
        point()
        self.occupied = False
        self.visits += 1


def assert_each_once(taken, expected):
    assert sorted(taken) == sorted(expected), f"not exactly once: {taken}"


def deque_gives_each_job_once(random):
    """The owner pushes, pops and overflows while two thieves steal and positions wrap."""
    capacity, taken = random.choice([2, 4]), []
    injector, victim = Injector(), Deque(capacity, 2**32 - random.randrange(1, 6))

    def steal():
        mine = Deque(capacity)
        for _ in range(3):
            taken.append(mine.steal_from(victim) or mine.refill(injector, 1))
            taken.extend(iter(mine.pop, None))

    with beside(steal, steal):
        for job in JOBS:
            victim.push(job, injector)
            if random.random() < 0.3:
                taken.append(victim.pop())
    taken += [*iter(victim.pop, None), *iter(injector.pop, None)]
    assert_each_once(list(filter(None, taken)), JOBS)


def injector_keeps_each_producers_order(random):
    injector, mine, taken = Injector(), Deque(4), []

    def produce(jobs):
        for job in jobs:
            injector.push(job)

    def consume():
        first = injector.pop() if random.random() < 0.5 else mine.refill(injector, 1)
        taken.extend([first, *iter(mine.pop, None)] if first else [])

    with beside(lambda: produce(JOBS[:5]), lambda: produce(JOBS[5:])):
        for _ in range(6):
            consume()
    taken.extend(iter(injector.pop, None))
    assert sorted(taken, key=lambda job: job > 5) == JOBS, f"lost or out of order: {taken}"


def job_state_queues_a_job_once(random):
    """Two threads wake a job; whichever wins the right to queue it polls it."""
    job, room, asked, seen = Job(), Room(), [], []

    def wake_twice():
        for _ in range(2):
            asked.append(True)
            queued = job.transition_to_notified()
            while queued:
                job.transition_to_running()
                seen.append(len(asked))
                room.visit()
                queued = job.transition_to_idle()

    with beside(wake_twice):
        wake_twice()
    assert seen[-1] == 4, "a wake-up was lost"
    assert room.visits <= 4


def injected_job_wakes_a_worker(random):
    ran = []
    with working(random.choice([1, 2])) as scheduler:
        for job in JOBS[:3]:
            scheduler.spawn(ran.append, job)
            until(lambda job=job: job in ran)
    assert_each_once(ran, JOBS[:3])


def no_job_waits_while_a_worker_sleeps(random):
    """Each job blocks its worker until all have started, so they need one each."""
    workers, started = random.choice([2, 3]), []
    injected = random.randint(1, workers)

    def block(job):
        if job == 1:
            for child in JOBS[injected:workers]:
                scheduler.spawn(block, child)
        started.append(job)
        until(lambda: len(started) >= workers)

    with working(workers, lifo_slot=False) as scheduler:
        for job in JOBS[:injected]:
            scheduler.spawn(block, job)
        until(lambda: len(started) >= workers)
    assert_each_once(started, JOBS[:workers])


def tree_of_jobs_runs_once(random):
    """Through the LIFO slot, overflows, thefts and the deferred list."""
    ran = []

    def node(number):
        for child in range(4 * number + 1, min(4 * number + 5, 9)):
            jobs[child] = job = Script(node, child)
            scheduler.wake(job)
        if number % 3 == 1:
            jobs[number].deferred = True
            scheduler.wake(jobs[number])
            yield
        ran.append(number)

    jobs = {0: Script(node, 0)}
    with working(2, capacity=2, event_interval=3, global_queue_interval=2) as scheduler:
        scheduler.wake(jobs[0])
        until(lambda: len(ran) >= 9)
    assert_each_once(ran, range(9))


def woken_job_sees_each_request(random):
    """Whether it is idle, queued or running at the time, and pinned to a thread or not."""
    room, asked, answered = Room(), [], set()

    def serve():
        while True:
            answered.update(asked)
            room.visit()
            server.pinned = current_thread().mailbox if random.random() < 0.4 else None
            yield

    def ask(requests):
        for request in requests:
            asked.append(request)
            scheduler.wake(server)
            until(lambda request=request: request in answered)

    server = Script(serve)
    with working(2) as scheduler, beside(lambda: ask("ab")):
        ask("cd")
    assert room.visits <= 4


def monitor_exposes_the_slot_of_a_stuck_worker(random):
    ran = []

    def parent(child):
        early = random.random() < 0.5
        if early:
            scheduler.spawn(ran.append, child)
        with stretch():
            if not early:
                scheduler.spawn(ran.append, child)
            until(lambda: child in ran)

    with Scheduler(2).staffed() as scheduler:
        for child in JOBS[:2]:
            scheduler.spawn(parent, child)
            until(lambda child=child: child in ran)
            # About as long as the monitor takes to doze off.
            until(lambda: False, random.randrange(2_500_000))
    assert_each_once(ran, JOBS[:2])


def worker_moves_to_another_thread(random):
    """While the thread that had it queues jobs and ends its stretch."""
    ran, stretching = [], []

    def parent():
        scheduler.spawn(ran.append, 1)
        with stretch() as thread:
            stretching.append(thread)
            scheduler.spawn(ran.append, 2)
        scheduler.spawn(ran.append, 3)

    with Scheduler(1).staffed() as scheduler:
        scheduler.spawn(parent)
        until(lambda: stretching)
        stretching[0].expose_jobs()
        scheduler.pool.relieve(stretching[0])
        until(lambda: len(ran) >= 3)
    assert_each_once(ran, JOBS[:3])


def pool_closes_at_any_moment(random):
    ran = []
    with Scheduler(2).staffed() as scheduler:
        for job in JOBS[: random.randrange(3)]:
            scheduler.spawn(ran.append, job)
    assert len(set(ran)) == len(ran)
    assert len(controller.actors) == 1, "a thread outlived the pool"


def loop_lock_excludes_and_wakes_its_waiters(random):
    lock, room = LoopLock(), Room()

    def contend():
        for _ in range(2):
            lock.acquire(controller.clock(), random.choice([0, 20_000, 200_000]))
            assert lock.held()
            room.visit()
            until(lambda: False, random.choice([0, 100_000]))
            lock.release()
            assert not lock.held()

    assert lock.unshelve()
    with beside(contend, contend):
        lock.release()
        contend()
    assert room.visits == 6


def loop_lock_is_lent_only_while_the_loop_is_stopped(random):
    lock, room = LoopLock(), Room()

    def borrow():
        for _ in range(3):
            if lock.borrow():
                room.visit()
                lock.give_back()

    def work():
        lock.acquire(controller.clock(), 0)
        room.visit()
        lock.release()

    with beside(borrow, work):
        for _ in range(2):
            assert lock.unshelve()
            room.visit()
            lock.acquire(lock.release(), 10_000)
            lock.shelve()
        assert lock.unshelve()
        lock.release()


SCENARIOS = [
    deque_gives_each_job_once,
    injector_keeps_each_producers_order,
    job_state_queues_a_job_once,
    injected_job_wakes_a_worker,
    no_job_waits_while_a_worker_sleeps,
    tree_of_jobs_runs_once,
    woken_job_sees_each_request,
    monitor_exposes_the_slot_of_a_stuck_worker,
    worker_moves_to_another_thread,
    pool_closes_at_any_moment,
    loop_lock_excludes_and_wakes_its_waiters,
    loop_lock_is_lent_only_while_the_loop_is_stopped,
]
