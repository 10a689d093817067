"""Seeded programs that mix isolated and sharing tasks leave the same trace on both loops."""

import asyncio
import itertools
import os
import random
import textwrap

import pytest

import wsloop

PRELUDE = """\
import asyncio, contextvars, hashlib, json, threading, time, traceback, zlib

trace = []
counter = 0
SCALE = 1
HOME = threading.get_ident()
LABEL = contextvars.ContextVar("label", default=None)

class Odd(ValueError):
    pass

def work(n):
    time.sleep(0)
    return sum(i * i for i in range(n % 50)) * SCALE

def noisy_work(n):
    note("noisy", n)
    return n

def fail(n):
    try:
        {}[n]
    except KeyError as error:
        raise Odd(n) from error

async def nested(n):
    await asyncio.sleep(0)
    return work(n)

def note(*event):
    trace.append((*event, LABEL.get(), threading.get_ident() == HOME))

def frames(error):
    found = traceback.extract_tb(error.__traceback__)
    return [(frame.name, frame.lineno) for frame in found]

def describe(error):
    if error is None:
        return None
    inner = sorted(map(repr, getattr(error, "exceptions", ())))
    return repr(error), frames(error), inner, describe(error.__cause__), describe(error.__context__)

def report(task):
    if task.cancelled():
        note("cancelled", task.get_name())
    elif task.exception():
        note("failed", task.get_name(), describe(task.exception()))
    else:
        note("done", task.get_name(), repr(task.result()))

def start(create, coro, name):
    LABEL.set(name)
    task = create(coro, name=name)
    task.add_done_callback(report)
    tasks.append(task)
    return task

tasks = []
quiet_work = work
"""

ISOLATED = [
    "x += work(x)",
    "x += work(n + {k})",
    "seen.append(work(x))",
    "x += sum(v % 7 for v in seen)",
    "x += len(hashlib.sha256(json.dumps(seen).encode()).hexdigest())",
    "x += zlib.crc32(f'{{x}}'.encode()) % 9",
    "await asyncio.sleep(0)",
    "await asyncio.sleep(0)",
    "x += await nested(x)",
    "x += await asyncio.sleep({k} * 1000, {k})",
    "if (x + n) % 11 == 0:\n    fail(x)",
    "if (x + n) % 17 == 0:\n    raise asyncio.CancelledError('own')",
    "if (x + n) % 13 == 0:\n    return seen",
    "try:\n    fail(x)\nexcept Odd as error:\n    seen.append(error.args[0])",
    "try:\n    await asyncio.sleep(0)\nexcept asyncio.CancelledError:\n    x += work(3)",
    "try:\n    await asyncio.sleep(1000)\nfinally:\n    seen.append(work(x))",
    "job = work\nawait asyncio.sleep(0)\nx += job(n)",
]
SHARING = [
    "counter += work(x)",
    "x += counter",
    "note('step', n, x)",
    "note('states', [task.done() for task in tasks])",
    "SCALE = {k}",
    "work = noisy_work",
    "work = quiet_work",
    "work = quiet_work",
    "tasks[(n + {k}) % len(tasks)].cancel('stop')",
    "asyncio.get_running_loop().call_soon(note, 'soon', n)",
    "asyncio.get_running_loop().call_later(1000, note, 'later', n)",
    "await asyncio.sleep(0)",
    "await asyncio.sleep({k} * 1000)",
]
STARTS = "[start({create}, f(n), f'{{f.__name__}}-{{n}}') for f, n in {calls}]"
DRIVERS = [
    "note(repr(await asyncio.gather(*{starts}, return_exceptions=True)))",
    "note(await asyncio.gather(*{starts}))",
    "note(await asyncio.gather(*[f(n) for f, n in {calls}]))",
    "for done in asyncio.as_completed({starts}):\n    note(await done)",
    "for task in {starts}:\n    note(await task)",
    "async with asyncio.TaskGroup() as group:\n    {group_starts}",
    "note(await asyncio.wait_for(asyncio.gather(*{starts}), 1500))",
    "done, _ = await asyncio.wait({starts}, return_when=asyncio.FIRST_COMPLETED)\n"
    "note(sorted(task.get_name() for task in done))",
    "started = {starts}\nawait asyncio.sleep(0)\nstarted[1].cancel()\nawait asyncio.wait(started)",
]


def generate(seed):
    rng = random.Random(seed)

    def function(name, statements, header=""):
        body = [
            rng.choice(statements).format(k=rng.randint(1, 3)) for _ in range(rng.randint(1, 6))
        ]
        lines = "\n".join([header, "x, seen = work(n), [n]", *body, "return x, seen"])
        return f"async def {name}(n):\n{textwrap.indent(lines, '    ')}\n"

    def driver():
        calls = []
        for _ in range(rng.randint(1, 4)):
            name = rng.choice(["pure0", "pure1", "pure2"] * 2 + ["sharing0", "sharing1"])
            calls += [f"({name}, {rng.randrange(100)})" for _ in range(rng.randint(2, 4))]
        listed = f"[{', '.join(calls)}]"
        text = rng.choice(DRIVERS).format(
            calls=listed,
            starts=STARTS.format(create="asyncio.create_task", calls=listed),
            group_starts=STARTS.format(create="group.create_task", calls=listed),
        )
        handler = "except BaseException as error:\n    note('raised', describe(error))\n"
        return f"try:\n{textwrap.indent(text, '    ')}\n{handler}"

    main = "".join(driver() for _ in range(3)) + "await asyncio.sleep(20_000)\nnote(counter)\n"
    return "\n".join(
        [
            PRELUDE,
            *(function(f"pure{i}", ISOLATED) for i in range(3)),
            *(function(f"sharing{i}", SHARING, "global counter, SCALE, work") for i in range(2)),
            f"async def main():\n{textwrap.indent(main, '    ')}",
        ]
    )


def on_a_virtual_clock(loop_class):
    """Time jumps every few turns, and creeps at each reading so that no two deadlines tie."""

    class Loop(loop_class):
        now = 0

        def __init__(self, **options):
            self.readings = itertools.count()
            super().__init__(**options)
            self.call_soon(self.turn, 1)

        def time(self):
            return self.now + next(self.readings) * 1e-6

        def turn(self, count):
            self.now += 1000 * (count % 20 == 0)
            self.call_soon(self.turn, count + 1)

    return Loop


def trace_of(code, loop):
    program = {"__name__": "program"}
    exec(code, program)
    loop.set_exception_handler(lambda _, context: None)  # Its timing is the collector's.
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(program["main"]())
        return list(program["trace"])


PROGRAMS = int(os.environ.get("TEST_ISOLATION_PROGRAMS", "120"))


@pytest.mark.parametrize("group", range(6))
def test_traces_equal_asyncios(group, keen_loop):
    moved = 0
    seeds = range(group, PROGRAMS, 6)
    for seed in seeds:
        code = compile(generate(seed), "program.py", "exec")
        expected = trace_of(code, on_a_virtual_clock(asyncio.SelectorEventLoop)())
        loop = keen_loop(on_a_virtual_clock(wsloop.WSLoop))
        assert trace_of(code, loop) == expected, f"seed {seed}"
        moved += sum(worker.poll_count for worker in loop.metrics().workers)
    assert moved > 10 * len(seeds)
