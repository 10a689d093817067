"""What a generated program runs on: its shared objects, its main task and its invariants."""

import asyncio
import collections
import contextlib
import gc
import importlib
import io
import itertools
import logging
import os
import re
import signal
import sys
import threading
import time
import traceback
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import sharedlib

import wsloop

MOST_COLLECTIONS = 10  # Without the GIL, each one looks at every object.
OPTIONS = {
    "spawn": {},
    "decorator": {},
    "whole-app": {"parallel": True},
    "service": {"service": True},
}


class Output(io.TextIOBase):
    """Like a terminal, it lets other threads run during each write."""

    def __init__(self):
        self.pieces = []

    def write(self, text):
        self.pieces.append(text)
        time.sleep(0)
        return len(text)


class Stage:
    """Lists and sets lock for themselves, and nothing here reads one before it changes it."""

    class Planted(Exception):
        pass

    def __init__(self, mode):
        self.mode = mode
        self.faults = []
        self.numbers, self.collections = itertools.count(), itertools.count()
        self.made, self.handled, self.lines, self.unfinished = [], [], [], set()
        self.tasks, self.jobs, self.writers = [], [], []
        self.lenient = []  # Tasks that may swallow a cancellation, so must end before main does.
        self.counted, self.counter = [], 0
        self.room = sharedlib.Room(self.faults.append)
        self.mutex_room = sharedlib.Room(self.faults.append)
        self.lock, self.rlock = threading.Lock(), threading.RLock()
        self.condition = threading.Condition(threading.Lock())
        self.queue, self.mutex = asyncio.Queue(), asyncio.Lock()
        self.pool = ThreadPoolExecutor(2)
        self.output = Output()
        self.home = threading.get_ident()

    # For the program.

    def parallel(self, function):
        return wsloop.parallel(function) if self.mode == "decorator" else function

    serial = staticmethod(wsloop.serial)

    def start(self, coroutine, strict=True):
        task = (wsloop.spawn if self.mode == "spawn" else asyncio.create_task)(coroutine)
        self.tasks.append(task)
        if not strict:
            self.lenient.append(task)
        return task

    def add(self, group, coroutine):
        self.tasks.append(group.create_task(coroutine))

    def new_item(self):
        self.made.append(item := next(self.numbers))
        return item

    def supply(self, seconds):
        self.loop.call_later(seconds, lambda: self.queue.put_nowait(self.new_item()))

    def handle(self, item):
        self.handled.append(item)

    def collect(self, task):
        if not task.cancelled():
            self.handle(task.result())

    def began(self):
        self.unfinished.add(entry := next(self.numbers))
        return entry

    def ended(self, entry):
        if asyncio._get_running_loop() is self.loop:
            self.unfinished.discard(entry)

    def writer(self):
        return self.writers[next(self.numbers) % len(self.writers)]

    def new_line(self):
        self.lines.append(line := f"line {next(self.numbers)}")
        return line

    def litter(self):
        cycle = [sharedlib.Resource(self.room)]
        cycle.append(cycle)

    def collect_garbage(self):
        if next(self.collections) < MOST_COLLECTIONS:
            gc.collect(0)

    def import_lazily(self):
        with contextlib.suppress(ImportError):
            importlib.import_module("an_optional_package")

    def in_thread(self):
        with self.lock:
            time.sleep(0)

    async def rows(self):
        yield
        yield

    async def recurse(self):
        await self.recurse()

    def count(self):
        if threading.get_ident() != self.home:
            self.faults.append("serial code ran on a worker")
        seen = self.counter
        time.sleep(0)
        self.counter = seen + 1
        self.counted.append(None)

    # Around it.

    async def main(self, program):
        self.loop = asyncio.get_running_loop()
        self.loop.set_exception_handler(self.report)
        sharedlib.in_program.set(True)
        jobs, served = list(program.JOBS), []

        async def serve(reader, writer):
            sharedlib.in_program.set(True)
            number = int(await reader.readline())
            self.jobs.append(self.start(jobs[number]()))
            if number < len(program.ENDLESS):
                self.start(program.ENDLESS[number]())
            writer.write(b"\n")
            async for line in reader:
                if whole := re.fullmatch(rb"<(\d+) \1>\n", line):
                    self.handle(int(whole[1]))
                else:
                    self.faults.append(f"one step's writes were separated: {line}")
            writer.close()
            await writer.wait_closed()

        # Each job starts from a connection, so that in service mode it has a strand to itself.
        def accept(*streams):
            served.append(asyncio.create_task(serve(*streams)))

        async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
            address = server.sockets[0].getsockname()
            streams = [await asyncio.open_connection(*address) for _ in jobs]
            self.writers = [writer for _, writer in streams]
            # The far ends of the streams must have their numbers before any job writes to them.
            for number, writer in enumerate(self.writers):
                writer.write(b"%d\n" % number)
            for reader, _ in streams:
                await reader.readline()
            await asyncio.wait(self.jobs)
            while self.lenient:
                await asyncio.wait([self.lenient.pop()])
            for writer in self.writers:
                writer.close()
            await asyncio.gather(*served)
        if program.ENDING == "raise":
            raise self.Planted
        if program.ENDING == "interrupt":
            self.loop.call_later(0.001, os.kill, os.getpid(), signal.SIGINT)
            await asyncio.sleep(1000)

    def report(self, loop, context):
        if not isinstance(context.get("exception"), self.Planted):
            self.faults.append(f"{context['message']}: {describe(context.get('exception'))}")

    def run(self, path):
        """Return the invariants that the program broke."""
        program = sys.modules[path.stem] = types.ModuleType(path.stem)
        program.__file__, program.stage = str(path), self
        exec(compile(path.read_text(), path, "exec"), vars(program))
        ending = "return"
        with warnings.catch_warnings(), contextlib.redirect_stdout(self.output), self.pool:
            warnings.simplefilter("always", UserWarning)
            logging.captureWarnings(True)
            sys.unraisablehook = lambda event: self.faults.append(describe(event.exc_value))
            try:
                if self.mode == "asyncio":
                    asyncio.run(self.main(program))
                else:
                    wsloop.run(self.main(program), workers=program.WORKERS, **OPTIONS[self.mode])
            except self.Planted:
                ending = "raise"
            except KeyboardInterrupt:
                ending = "interrupt"
            except BaseException as error:
                ending = describe(error)
            logging.captureWarnings(False)
        if ending != program.ENDING:
            self.faults.append(f"the run should end by {program.ENDING}, not {ending}")
        self.check()
        del sys.modules[path.stem]
        return self.faults

    def check(self):
        for task in self.tasks:
            if not task.done():
                self.faults.append(f"a task was left pending: {task}")
            elif not task.cancelled() and not isinstance(task.exception(), self.Planted | None):
                self.faults.append(f"a task raised {describe(task.exception())}")
        for job in self.jobs:
            if job.cancelled():
                self.faults.append(f"a job that nobody cancelled ended as cancelled: {job}")
        if self.unfinished:
            self.faults.append("a finally did not run inside the loop")
        while not self.queue.empty():
            self.handle(self.queue.get_nowait())
        times = collections.Counter(self.handled)
        if wrong := [item for item in self.made if times[item] != 1]:
            self.faults.append(f"items were not handled once: {wrong[:5]}")
        if sorted("".join(self.output.pieces).splitlines()) != sorted(self.lines):
            self.faults.append("printed lines were torn")
        if self.counter != len(self.counted):
            self.faults.append("serial code overlapped")


def describe(error):
    return "".join(traceback.format_exception(error, limit=-4)) if error else ""
