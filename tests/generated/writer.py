"""Write the source of a program from a seed.

A block is *strict* if a cancellation that lands in it must leave it. asyncio itself can swallow one
in a task group that fails, and before 3.12 in `wait_for`, so those stay out of strict blocks. Only
strict blocks run without end, or before a call that is an error once a cancellation has landed.
"""

import random
import sys

ENDINGS = ["return", "raise", "interrupt"]
MOST_DEPTH = 3


def indent(lines):
    return [f"    {line}" for line in lines]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.functions = []
        self.names = 0
        # Each program has only some of the statements, so that those meet each other often.
        self.leaves = self.random.sample(LEAVES, self.random.randint(2, 7))
        self.nests = self.random.sample(NESTS, self.random.randint(1, 5))

    def program(self):
        jobs = [self.function(self.repeated(False)) for _ in range(self.random.randint(2, 5))]
        endless = [self.endless(1) for _ in range(self.random.randint(0, 3))]
        return "\n".join(
            [
                "import asyncio, contextlib, logging, time, warnings, weakref",
                "import sharedlib",
                *self.functions,
                "",
                f"JOBS = [{', '.join(jobs)}]",
                f"ENDLESS = [{', '.join(endless)}]",
                f"ENDING = {self.random.choice(ENDINGS)!r}",
                f"WORKERS = {self.random.choice([1, 2, 2, 3, 4])}",
                "",
            ]
        )

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def function(self, body, parameters="", mark="parallel"):
        name = self.name("f")
        self.functions += ["", f"@stage.{mark}", f"async def {name}({parameters}):", *indent(body)]
        return name

    def repeated(self, strict):
        return [f"for _ in range({self.random.randint(2, 6)}):", *indent(self.block(0, strict))]

    def endless(self, depth):
        body = [*self.block(depth, True), f"await asyncio.sleep({self.seconds()})"]
        return self.function(self.cleaned_up(["while True:", *indent(body)]))

    def block(self, depth, strict):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            if depth < MOST_DEPTH and self.random.random() < 0.6 - depth * 0.15:
                lines += self.random.choice(self.nests)(self, depth + 1, strict)
            else:
                lines += self.random.choice(self.leaves)(self, strict)
        return lines

    def seconds(self):
        return self.random.choice([0, 0.0002, 0.001, 0.001, 0.003])

    def work(self):
        if self.random.random() < 0.5:
            return f"time.sleep({self.seconds() / 2})"
        return f"sum(range({self.random.choice([10, 3000, 30000])}))"

    def cleaned_up(self, body):
        entry = self.name("entry")
        cleanup = [f"stage.ended({entry})", "await asyncio.sleep(0)"][: self.random.randint(1, 2)]
        return [f"{entry} = stage.began()", "try:", *indent(body), "finally:", *indent(cleanup)]

    # Statements with no block in them.

    def compute(self, strict):
        return [self.work()]

    def sleep(self, strict):
        return [f"await asyncio.sleep({self.seconds()})"]

    def call_library(self, strict):
        return [self.random.choice(["stage.room.visit()", "await stage.room.wait()"])]

    def receiver(self):
        return self.function(["item = await stage.queue.get()", self.work(), "return item"])

    def receive_or_cancel(self, strict):
        return [
            f"stage.supply({self.seconds()})",
            f"task = stage.start({self.receiver()}())",
            "task.add_done_callback(stage.collect)",
            f"await asyncio.wait([task], timeout={self.seconds()})",
            "task.cancel()",
        ]

    def receive_in_time(self, strict):
        if sys.version_info < (3, 12):
            scope = f"async with asyncio.timeout({self.seconds()}):"
            wait = [scope, f"    stage.handle(await {self.receiver()}())"]
        else:
            wait = [f"stage.handle(await asyncio.wait_for({self.receiver()}(), {self.seconds()}))"]
        supply = f"stage.supply({self.seconds()})"
        return [supply, "with contextlib.suppress(TimeoutError):", *indent(wait)]

    def check_then_take(self, strict):
        body = [self.work(), "stage.handle(stage.queue.get_nowait())"]
        return ["stage.supply(0)", "if not stage.queue.empty():", *indent(body)]

    def send(self, strict):
        if strict:  # The streams are closed before the endless tasks end.
            return self.compute(strict)
        return [
            "writer, item = stage.writer(), stage.new_item()",
            "writer.write(b'<%d' % item)",
            self.work(),
            "writer.write(b' %d>\\n' % item)",
            "await writer.drain()",
        ]

    def thread_lock(self, strict):
        lock = f"stage.{self.random.choice(['lock', 'rlock', 'condition'])}"
        before, inside = self.random.choice(
            [
                ([], []),
                (["stage.queue.empty()"], []),  # The loop lock is kept, so it comes first.
                (["stage.queue.empty()"], []),
                (["kept = sharedlib.Resource(stage.room)"], ["del kept"]),
                (["kept = {0}", "watch = weakref.ref(kept, stage.room.tidy)"], ["del kept"]),
                (["stage.litter()"], ["stage.collect_garbage()"]),
                ([], ["print(stage.new_line())"]),
                ([], ["stage.import_lazily()"]),
            ]
        )
        body = indent([self.work(), *inside])
        if self.random.random() < 0.25:
            return [
                *before,
                f"{lock}.acquire()",
                "try:",
                *body,
                "finally:",
                f"    {lock}.release()",
            ]
        return [*before, f"with {lock}:", *body]

    def execute(self, strict):
        return [
            "stage.litter()",
            self.random.choice(
                [
                    "await asyncio.wrap_future(stage.pool.submit(stage.in_thread))",
                    "await stage.loop.run_in_executor(stage.pool, stage.in_thread)",
                    "await stage.loop.run_in_executor(None, stage.in_thread)",
                ]
            ),
        ]

    def abandon_generator(self, strict):
        if strict:  # One that is closed during shutdown may stay pending on asyncio.
            return self.compute(strict)
        return ["await anext(stage.rows())"]

    def report(self, strict):
        return self.random.choice(
            [
                ["logging.warning('%r', stage.queue)"],
                ["warnings.warn('shown, so it goes to logging')"],
                ["stage.queue.empty()", "warnings.warn('ignored', PendingDeprecationWarning)"],
                ["print(stage.new_line())"],
            ]
        )

    def recurse(self, strict):
        return ["with contextlib.suppress(RecursionError):", "    await stage.recurse()"]

    def serial(self, strict):
        body = ["stage.count()", f"await asyncio.sleep({self.seconds()})", "stage.count()"]
        return [f"await {self.function(body[: self.random.randint(1, 3)], mark='serial')}()"]

    # Statements around a block.

    def call(self, depth, strict):
        return [f"await {self.function(self.block(depth, strict))}()"]

    def await_task(self, depth, strict):
        return [f"await stage.start({self.function(self.block(depth, strict))}(), {strict})"]

    def gather(self, depth, strict):
        start = f"stage.start({self.function(self.block(depth, strict))}(), {strict})"
        return [f"await asyncio.gather({start}, {start})"]

    def leave_running(self, depth, strict):
        body = self.cleaned_up([*self.block(MOST_DEPTH, True), "await asyncio.sleep(1000)"])
        return [self.work(), f"stage.start({self.function(body)}())"]

    def cancel_endless(self, depth, strict):
        task = self.name("task")
        return [
            f"{task} = stage.start({self.endless(depth)}())",
            "try:",
            f"    await asyncio.sleep({self.seconds()})",
            "finally:",
            f"    {task}.cancel()",
            f"await asyncio.wait([{task}])",
        ]

    def timeout(self, depth, strict):
        kind = self.random.choice(["plain", "endless", "rescheduled", "library"])
        scope = self.name("scope")
        opening = f"async with asyncio.timeout({self.seconds()}) as {scope}:"
        body = self.block(depth, strict or kind == "rescheduled")
        if kind == "endless":
            body = [f"await {self.endless(depth)}()"]
        elif kind == "rescheduled":
            body += [self.work(), f"{scope}.reschedule(stage.loop.time() + {self.seconds()})"]
            body += self.block(MOST_DEPTH, strict)
        elif kind == "library":
            opening = f"with sharedlib.Deadline({self.seconds()}):"
        return ["with contextlib.suppress(TimeoutError):", *indent([opening, *indent(body)])]

    def group(self, depth, strict):
        group = self.name("group")
        last = self.function(self.block(depth, True))
        adds = [*self.block(depth, True), self.work(), f"stage.add(group, {last}())"]
        body = [f"stage.add({group}, {self.function(adds, 'group')}({group}))"] * 2
        if not strict:
            fails = self.function([f"await asyncio.sleep({self.seconds()})", "raise stage.Planted"])
            body += [f"stage.add({group}, {fails}())"]
        body += [*self.block(MOST_DEPTH, True), self.work(), f"stage.add({group}, {last}())"]
        lines = [f"async with asyncio.TaskGroup() as {group}:", *indent(body)]
        if strict:
            return lines
        # From 3.13, a group that fails may cancel its own task, which only that task should see.
        lines = ["try:", *indent(lines), "except* stage.Planted:", "    pass"]
        return [f"await asyncio.wait([stage.start({self.function(lines)}(), False)])"]

    def hold_lock(self, depth, strict):
        body = [self.work(), "stage.mutex_room.visit()", f"await asyncio.sleep({self.seconds()})"]
        return ["async with stage.mutex:", *indent(body)]

    def clean_up(self, depth, strict):
        return self.cleaned_up(self.block(depth, strict))


LEAVES = [
    *(Writer.compute, Writer.sleep, Writer.call_library, Writer.send, Writer.execute),
    *(Writer.receive_or_cancel, Writer.receive_in_time, Writer.check_then_take),
    *(Writer.thread_lock, Writer.thread_lock, Writer.abandon_generator, Writer.report),
    *(Writer.recurse, Writer.serial),
]
NESTS = [
    *(Writer.call, Writer.await_task, Writer.gather, Writer.leave_running, Writer.cancel_endless),
    *(Writer.timeout, Writer.timeout, Writer.group, Writer.hold_lock, Writer.clean_up),
]


def write_program(seed):
    return Writer(seed).program()
