"""The native parts on real threads at full speed. ThreadSanitizer runs these too."""

import collections
import threading

from tests.scheduler.parts import WAIT, Scheduler, Script, stretch
from wsloop._scheduler.deque import Deque
from wsloop._scheduler.fifo import Fifo
from wsloop._scheduler.injector import Injector
from wsloop._scheduler.lock import LoopLock
from wsloop._scheduler.thread import current_thread


def together(*functions):
    start = threading.Barrier(len(functions), timeout=WAIT)
    threads = [
        threading.Thread(target=lambda each=each: (start.wait(), each())) for each in functions
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def test_each_job_leaves_the_deques_once():
    injector, victim, pushed = Injector(), Deque(8, 2**32 - 1000), []
    jobs, taken = list(range(1000, 31_000)), []

    def own():
        for job in jobs:
            victim.push(job, injector)
            if job % 3 == 0:
                taken.append(victim.pop())
        pushed.append(True)
        taken.extend(iter(victim.pop, None))

    def steal():
        mine = Deque(8)
        while not pushed or injector.size():
            if (job := mine.steal_from(victim) or mine.refill(injector, 2)) is not None:
                taken.extend([job, *iter(mine.pop, None)])

    together(own, steal, steal)
    assert sorted(filter(None, taken)) == jobs


def test_each_job_of_a_tree_runs_once_while_workers_move_between_threads():
    visits, done = collections.deque(), threading.Semaphore(0)
    jobs = []  # ThreadSanitizer cannot see Python free an object, and takes its reuse for a race.

    def node(number):
        if number >= 2048:
            visits.append(number)
            done.release()
            return
        jobs.append(scheduler.spawn(node, 2 * number))
        with stretch(thread := current_thread()):
            jobs.append(scheduler.spawn(node, 2 * number + 1))
            if number % 8 == 0:
                for other in scheduler.pool.threads():
                    other.expose_jobs()
            if number % 32 == 0:
                scheduler.pool.relieve(thread)

    with Scheduler(4, capacity=4).staffed() as scheduler:
        jobs.append(scheduler.spawn(node, 1))
        assert all(done.acquire(timeout=WAIT) for _ in range(2048))
    assert sorted(visits) == list(range(2048, 4096))


def test_no_wake_up_is_lost_and_no_job_is_on_two_threads():
    rounds = 300
    body, replies = Fifo(), [threading.Semaphore(0) for _ in range(2)]
    requests, answered = collections.deque(), []

    def serve():
        while True:
            body.push("here")  # It has no lock, so the job's state must be one.
            while requests:
                replies[requests.popleft()].release()
            answered.append((body.size, body.pop()))
            yield

    def ask(number):
        for _ in range(rounds):
            requests.append(number)
            scheduler.wake(server)
            assert replies[number].acquire(timeout=WAIT)

    with Scheduler(3).staffed() as scheduler:
        server = Script(serve)
        together(lambda: ask(0), lambda: ask(1))
    assert (set(answered), len(requests)) == ({(1, "here")}, 0)


def test_loop_lock_excludes_while_the_loop_starts_and_stops():
    lock, shared, finished = LoopLock(), Fifo(), []

    def touch():
        shared.push(threading.get_ident())
        assert lock.held()
        assert (shared.size, shared.pop()) == (1, threading.get_ident())

    def work(patience_ns):
        for _ in range(2000):
            lock.acquire(0, patience_ns)
            touch()
            lock.release()
        finished.append(1)

    def run_and_stop():
        while len(finished) < 2:
            assert lock.unshelve()
            touch()
            lock.acquire(lock.release(), 10_000)
            touch()
            lock.shelve()

    def borrow():
        for _ in range(2000):
            if lock.borrow():
                touch()
                lock.give_back()

    together(lambda: work(0), lambda: work(100_000), run_and_stop, borrow)
    assert (len(finished), shared.size) == (2, 0)
