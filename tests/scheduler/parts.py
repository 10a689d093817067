"""The real scheduler with no loop around it, running jobs that are generators."""

import contextlib
import time

from wsloop._scheduler.job import Job
from wsloop._scheduler.shared import Shared
from wsloop._scheduler.thread import WorkerThread, wake
from wsloop._scheduler.thread_pool import ThreadPool
from wsloop._scheduler.worker import Worker

WAIT = 30


class Script(Job):
    """Each poll calls the function, or runs the generator that it made to its next yield."""

    def __init__(self, function, *args):
        self.function, self.args, self.steps = function, args, None

    def poll(self, thread):
        if self.steps is None:
            self.steps = self.function(*self.args)
        return not hasattr(self.steps, "send") or next(self.steps, self) is self


class Scheduler:
    """Also the pool's host."""

    def __init__(self, workers, capacity=256, keep_alive=WAIT, **options):
        self.shared = Shared(workers, capacity)
        self.workers = [Worker(self.shared, index, **options) for index in range(workers)]
        self.keep_alive = keep_alive

    def wake(self, job):
        wake(self.shared, job)

    def spawn(self, function, *args):
        self.wake(job := Script(function, *args))
        return job

    def total(self, counter):
        return sum(worker.snapshot()[counter] for worker in self.workers)

    def work_here(self, index=0):
        """Be one worker on this thread, until a job closes the scheduler."""
        with self.furnish(thread := self.new_thread()):
            thread.work(self.workers[index])

    @contextlib.contextmanager
    def staffed(self):
        self.pool = ThreadPool(self.shared, self.workers, self, self.keep_alive)
        self.pool.start()
        try:
            yield self
        finally:
            self.pool.close()

    def new_thread(self):
        return WorkerThread(self.shared)

    @contextlib.contextmanager
    def furnish(self, thread):
        thread.attach()
        try:
            yield
        finally:
            thread.detach()

    def stretch_lasts(self, seconds):
        pass


@contextlib.contextmanager
def stretch(thread):
    thread.begin_stretch(time.monotonic_ns(), False)
    try:
        yield
    finally:
        thread.end_stretch()


def eventually(condition):
    """For a state that other threads reach by themselves and announce to nobody."""
    deadline = time.monotonic() + WAIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)
