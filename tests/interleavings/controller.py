"""Let one thread run at a time, and switch between them where a seeded generator says.

hooks.h sends the compiled code's atomics, locks, waits and clock here. A switch may come before
and after each. Time is virtual. A `publish` may stay unseen by other threads until its own
thread's next stronger write, as on real processors.
"""

import ctypes
import os
import random
import select
import sys
import threading
import traceback
import types
from math import inf

MAX_STEPS = 200_000
# Longer timeouts are safety nets: a run that needs one to go on has lost a wake-up.
LONGEST_TIMEOUT_NS = 200_000_000
WORD = 2**64

cell_at = ctypes.c_uint64.from_address
start_thread, join_thread = threading.Thread.start, threading.Thread.join


class Actor:
    def __init__(self, thread, weight):
        self.thread = thread
        self.weight = weight
        self.turn = threading.Lock()
        self.turn.acquire()
        self.can_go_on = None
        self.deadline = inf


class Controller:
    """Only the thread whose turn it is touches this."""

    def begin(self, seed):
        """Start a run, with the calling thread as its first actor."""
        self.seed = seed
        self.random = random.Random(seed)
        self.switch_rate = self.random.choice([0.3, 0.1, 0.03, 0.01])
        self.tick_ns = self.random.choice([2_000, 10_000, 40_000])
        self.now = 10**9
        self.steps = 0
        self.current = Actor(threading.current_thread(), 1)
        self.actors = [self.current]
        self.locked, self.posted = set(), set()
        self.unseen = {}  # By cell: the actor that published to it, and what the others still see.

    def fail(self, reason):
        """Threads that are stuck in compiled code cannot be unwound, so the process ends."""
        print(f"seed {self.seed}, step {self.steps}: {reason}")
        frames = sys._current_frames()
        for actor in self.actors:
            stack = traceback.extract_stack(frames[actor.thread.ident])
            print(f"{actor.thread.name}:")
            for frame in stack:
                if frame.filename not in (__file__, threading.__file__):
                    print(f"    {frame.filename}:{frame.lineno}: {frame.line}")
        sys.stdout.flush()
        os._exit(1)

    def fail_with(self, error):
        self.fail("".join(traceback.format_exception(error)))

    # Taking turns.

    def point(self):
        """A place where another thread may get in."""
        if threading.get_ident() != self.current.thread.ident:
            return  # A thread that has ended its part, and is freeing what only it can reach.
        self.steps += 1
        if self.steps > MAX_STEPS:
            self.fail("livelock")
        if self.random.random() < self.switch_rate:
            self.switch()

    def until(self, condition, timeout_ns=-1):
        """Block until the condition holds. Return False after the timeout, unless negative."""
        self.point()
        if condition():
            return True
        actor = self.current
        self.reveal(actor)
        actor.can_go_on = condition
        actor.deadline = self.now + timeout_ns if 0 <= timeout_ns <= LONGEST_TIMEOUT_NS else inf
        self.switch()
        actor.can_go_on = None
        return condition()

    def switch(self):
        actor = self.current
        # Mostly small, so that a thread often stays stopped while the others get a long way.
        actor.weight = self.random.random() ** 4 + 1e-6
        if self.random.random() < 0.5:
            self.reveal(actor)
        self.hand_over()
        actor.turn.acquire()

    def hand_over(self):
        ready = [actor for actor in self.actors if self.is_ready(actor)]
        if not ready:
            deadline = min(actor.deadline for actor in self.actors)
            if deadline == inf:
                self.fail("deadlock")
            self.now = deadline
            ready = [actor for actor in self.actors if actor.deadline == deadline]
        ready = [actor for actor in ready if actor is not self.current] or ready
        (self.current,) = self.random.choices(ready, [actor.weight for actor in ready])
        self.current.turn.release()

    def is_ready(self, actor):
        return actor.can_go_on is None or actor.deadline <= self.now or actor.can_go_on()

    def start(self, thread):
        """Stands in for Thread.start."""
        actor, run = Actor(thread, self.random.random() + 1e-6), thread.run

        def act():
            actor.turn.acquire()
            try:
                run()
            except BaseException as error:
                self.fail_with(error)
            self.reveal(actor)
            self.actors.remove(actor)
            self.hand_over()

        thread.run = act
        start_thread(thread)
        self.actors.append(actor)
        self.point()

    def join(self, thread):
        """Stands in for Thread.join."""
        self.until(lambda: all(actor.thread is not thread for actor in self.actors))
        join_thread(thread)

    # Memory. Every hook takes an address and two numbers, whether or not it has a use for them.

    def reveal(self, actor):
        if self.unseen:
            self.unseen = {cell: old for cell, old in self.unseen.items() if old[0] is not actor}

    def settle(self, cell):
        """Before a write: another thread's write to the cell came first, so it has been seen."""
        if cell in self.unseen and self.unseen[cell][0] is not self.current:
            self.reveal(self.unseen[cell][0])

    def load(self, cell, *_):
        self.point()
        writer, old = self.unseen.get(cell, (self.current, None))
        return cell_at(cell).value if writer is self.current else old

    def publish(self, cell, value, _):
        self.point()
        self.settle(cell)
        self.unseen.setdefault(cell, (self.current, cell_at(cell).value))
        cell_at(cell).value = value
        self.point()

    def update(self, cell, change):
        self.point()
        self.settle(cell)
        self.reveal(self.current)
        old = cell_at(cell).value
        cell_at(cell).value = change(old)
        self.point()
        return old

    def exchange(self, cell, value, _):
        return self.update(cell, lambda _: value)

    def fetch_add(self, cell, amount, _):
        return self.update(cell, lambda old: old + amount)

    def compare_and_swap(self, cell, expected, value):
        expected %= WORD
        return self.update(cell, lambda old: value if old == expected else old) == expected

    # Mutexes and semaphores.

    def lock(self, mutex, *_):
        self.until(lambda: mutex not in self.locked)
        self.locked.add(mutex)

    def unlock(self, mutex, *_):
        self.point()
        self.reveal(self.current)
        self.locked.remove(mutex)
        self.point()

    def adopt_semaphore(self, semaphore, *_):
        self.posted.discard(semaphore)  # Left by an earlier one at this address.
        return semaphore

    def wait(self, semaphore, timeout_ns, _):
        if self.random.random() < 0.05:
            timeout_ns = self.random.randrange(5 * self.tick_ns)  # A signal cuts it short.
        woken = self.until(lambda: semaphore in self.posted, timeout_ns)
        self.posted.discard(semaphore)
        return woken

    def post(self, semaphore, *_):
        self.point()
        if semaphore in self.posted:
            self.fail("a semaphore was posted twice")
        self.reveal(self.current)
        self.posted.add(semaphore)
        self.point()

    def poll(self, _, epoll, timeout_ms):
        self.until(lambda: bool(select.select([epoll], [], [], 0)[0]), timeout_ms * 1_000_000)

    # Time.

    def clock(self, *_):
        self.now += self.random.randrange(self.tick_ns)
        return self.now

    def spin(self, _, deadline_ns, __):
        self.now = max(self.now, deadline_ns)
        self.point()

    def sleep(self, _, duration_ns, __):
        self.until(lambda: False, duration_ns)


controller = Controller()
controller.begin(0)
sys.interleaver = controller
ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p


def unseen_by_the_guard(method):
    """As in hooks.h. Otherwise the guard could go for the loop lock in the middle of a switch."""

    def call(*arguments):
        state = ctypes.c_void_p(ctypes.pythonapi.PyThreadState_Get())
        ctypes.pythonapi.PyThreadState_EnterTracing(state)
        try:
            return method(*arguments)
        finally:
            ctypes.pythonapi.PyThreadState_LeaveTracing(state)

    return call


point, until = unseen_by_the_guard(controller.point), unseen_by_the_guard(controller.until)


class Lock:
    """Stands in for threading's locks, whose holder may lose its turn."""

    def __init__(self, reentrant=False):
        self.reentrant = reentrant
        self.holders = []

    def is_free_for(self, ident):
        return not self.holders or (self.reentrant and ident in self.holders)

    def acquire(self, blocking=True):
        ident = threading.get_ident()
        free = until(lambda: self.is_free_for(ident), -1 if blocking else 0)
        if free:
            self.holders.append(ident)
        return free

    def release(self, *_):
        point()
        controller.reveal(controller.current)
        self.holders.pop()
        point()

    __enter__, __exit__ = acquire, release


def take_control():
    """Once wsloop is imported. From here on, this process's threads take turns."""
    threading.Thread.start = unseen_by_the_guard(controller.start)
    threading.Thread.join = unseen_by_the_guard(controller.join)
    threading.excepthook = lambda caught: controller.fail_with(caught.exc_value)
    stand_ins = {"Lock": Lock, "RLock": lambda: Lock(reentrant=True)}
    for name, module in list(sys.modules.items()):
        if name.startswith("wsloop.") and hasattr(module, "threading"):
            module.threading = types.SimpleNamespace(**vars(threading) | stand_ins)
