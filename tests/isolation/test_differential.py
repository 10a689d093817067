"""Seeded programs that mix isolated and sharing tasks leave the same trace on both loops."""

# A statement reads best in one piece.
# ruff: noqa: E501

import asyncio
import contextlib
import contextvars
import io
import itertools
import os
import random
import textwrap

import pytest

import wsloop
from wsloop._cpython.compat import StockLoop
from wsloop._isolation import batch, threads

PRELUDE = """\
import asyncio, collections, contextvars, copy, csv, dataclasses, datetime, decimal, enum, functools
import hashlib, heapq, io, json, logging, random, sys, threading, time, traceback, typing, zlib

trace = []
counter = 0
SCALE = 1
HOME = threading.get_ident()
LABEL = contextvars.ContextVar("label", default=None)

class Odd(ValueError):
    pass

class Colour(enum.Enum):
    RED, GREEN = range(2)

class Pair(typing.NamedTuple):
    left: int
    right: list

@dataclasses.dataclass
class Job:
    total: int
    rows: list = dataclasses.field(default_factory=list)
    marks: set = dataclasses.field(default_factory=set)

    @property
    def size(self):
        return len(self.rows)

    def add(self, n):
        self.total += n
        self.rows.append([n])

class Sly:
    def __hash__(self):
        SHARED.append("hash")
        return 1

    def __eq__(self, other):
        SHARED.append("eq")
        return False

    def __repr__(self):
        return f"Sly({len(SHARED)})"

class Mortal:
    def __del__(self):
        TABLE["deaths"] += 1

def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **options):
        return 2 * function(*args, **options)
    return wrapper

@doubled
def weigh(key):
    return len(TABLE[key])

@functools.cache
def cached(n):
    return len(SHARED) + n

TABLE = {"rows": [[1, 2], [3]], "deaths": 0, "config": Job(7)}
SHARED, SLY, TICKETS, RNG = [], Sly(), iter(range(10_000)), random.Random(1)
GROUPS, TOTALS = collections.defaultdict(list), collections.Counter()
ALIAS = {"of": SHARED}
LIMIT, LOCK, QUEUE = asyncio.Semaphore(2), asyncio.Lock(), asyncio.Queue()
for item in range(1000):
    QUEUE.put_nowait([item])
log = logging.Logger("program")
log.addHandler(logging.StreamHandler(sys.stdout))
jobs = [Job(n) for n in range(100)]

def job_for(n):
    # Mostly a task's own, but some share a job, or only its rows.
    if n % 16 == 0:
        return jobs[0]
    jobs.append(Job(n, jobs[1].rows if n % 16 == 1 else [[Mortal()] * (n % 16 == 2)]))
    return jobs[-1]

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
    "x += sum(map(sum, TABLE['rows'])) + TABLE['config'].total + TABLE['deaths']",
    "x += len(SHARED) + len(GROUPS) + counter + weigh('rows') + len(LABEL.get() or '')",
    "mine.add(x)",
    "mine.total += mine.size",
    "mine.marks.add(x % 40)\nmine.marks.discard(n % 40)\nseen.append(len(mine.marks))",
    "mine.rows[:1] = []",
    "for row in mine.rows[:2]:\n    row.append(x)\n    await asyncio.sleep(0)",
    "for i, v in enumerate(range(2)):\n    mine.total += await nested(i + v)",
    "rows = copy.deepcopy(TABLE['rows'])\nrows[0].append(x)\nheapq.heapify(rows)\nx += len(rows[0])",
    "pair = Pair(x, seen)\npair.right.append(Colour(x % 2).value + Job(x).total)",
    "x += int(next(csv.reader(io.StringIO(f'{{x}},1')))[0]) + datetime.date(2000, 1, {k}).day",
    "x += int(decimal.Decimal(x) / 7 * 1000) % 1000",
    "decimal.getcontext().prec = {k} + 3",
    "with decimal.localcontext(prec=2):\n    x += await nested(int(decimal.Decimal(x) / 3))",
    "print(n, x, seen)",
    "log.info('%s %s', n, seen)\nseen.append(0)",
    "try:\n    fail(x)\nexcept Odd:\n    log.exception('oh')",
    "async with LIMIT:\n    x += work(x)",
    "async with LIMIT:\n    x += await nested(x)",
    "async with LOCK:\n    SHARED.append(work(x))",
    "x += work((await QUEUE.get())[0])\nQUEUE.task_done()",
    "await QUEUE.put([work(x)])",
    "async with asyncio.timeout(2500):\n    x += work(x)\n    await asyncio.sleep({k} * 1000)",
    "x += await asyncio.wait_for(nested(x), 5500)",
]
# They look as harmless as those.
NEAR_MISSES = [
    "SHARED.append(work(x))",
    "counter += work(x)",
    "TOTALS.update([x % 3])",
    "ALIAS['of'].append(x)",
    "[[], SHARED][x % 2].append(x)",
    "TABLE['rows'][x % 2].append(x % 5)",
    "TABLE['config'].add(x % 3)",
    "x += len(GROUPS[x % 50])",
    "x += next(TICKETS)",
    "x += RNG.randrange(9)",
    "x += cached(x % 5)",
    "x += SLY in seen",
    "x += len({{SLY: 1}})",
    "print([SLY])",
    "SHARED.append(x)\nx += work(len(SHARED))\nSHARED.pop()",
]
SHARING = [
    "counter += work(x)",
    "x += counter",
    "note('step', n, x)",
    "note('states', [task.done() for task in tasks])",
    "SCALE = {k}",
    "note(repr(jobs[-9:]).count(','), [job.total for job in jobs[-9:]], sys.stdout.getvalue()[-40:])",
    "note(LIMIT.locked(), LOCK.locked(), QUEUE.qsize())",
    "work = noisy_work",
    "work = quiet_work",
    "work = quiet_work",
    "tasks[(n + {k}) % len(tasks)].cancel('stop')",
    "asyncio.get_running_loop().call_soon(note, 'soon', n)",
    "asyncio.get_running_loop().call_later(1000, note, 'later', n)",
    "await asyncio.sleep(0)",
    "await asyncio.sleep({k} * 1000)",
]
STARTS = "[start({create}, f(n, job_for(n)), f'{{f.__name__}}-{{n}}') for f, n in {calls}]"
DRIVERS = [
    "note(repr(await asyncio.gather(*{starts}, return_exceptions=True)))",
    "note(await asyncio.gather(*{starts}))",
    "note(await asyncio.gather(*[f(n, Job(n, [[Mortal()]] * (n % 2))) for f, n in {calls}]))",
    "for done in asyncio.as_completed({starts}):\n    note(await done)",
    "for task in {starts}:\n    note(await task)",
    "async with asyncio.TaskGroup() as group:\n    {group_starts}",
    "note(await asyncio.wait_for(asyncio.gather(*{starts}), 1500))",
    "done, _ = await asyncio.wait({starts}, return_when=asyncio.FIRST_COMPLETED)\n"
    "note(sorted(task.get_name() for task in done))",
    "started = {starts}\nawait asyncio.sleep(0)\nstarted[1].cancel()\nawait asyncio.wait(started)",
]
ENDING = """\
await asyncio.sleep(20_000)
note(counter, SHARED, dict(GROUPS), TOTALS, repr(TABLE), QUEUE._queue, sys.stdout.getvalue())
note([(job.total, list(job.marks), list(map(len, job.rows))) for job in jobs])
note(repr(decimal.getcontext()))
"""


def generate(seed):
    rng = random.Random(seed)

    def function(name, statements, header=""):
        body = [
            rng.choice(statements).format(k=rng.randint(1, 3)) for _ in range(rng.randint(1, 6))
        ]
        lines = "\n".join([header, "x, seen = work(n), [n]", *body, "return x, seen"])
        return f"async def {name}(n, mine):\n{textwrap.indent(lines, '    ')}\n"

    def driver():
        calls = []
        for _ in range(rng.randint(1, 4)):
            name = rng.choice(["pure0", "pure1", "pure2", "near"] * 2 + ["sharing0", "sharing1"])
            calls += [f"({name}, {rng.randrange(100)})" for _ in range(rng.randint(2, 4))]
        listed = f"[{', '.join(calls)}]"
        text = rng.choice(DRIVERS).format(
            calls=listed,
            starts=STARTS.format(create="asyncio.create_task", calls=listed),
            group_starts=STARTS.format(create="group.create_task", calls=listed),
        )
        handler = "except BaseException as error:\n    note('raised', describe(error))\n"
        return f"try:\n{textwrap.indent(text, '    ')}\n{handler}"

    main = "decimal.setcontext(decimal.Context(9))\n" * rng.randrange(2)
    main += "".join(driver() for _ in range(3)) + ENDING
    return "\n".join(
        [
            PRELUDE,
            *(function(f"pure{i}", ISOLATED) for i in range(3)),
            function("near", ISOLATED + NEAR_MISSES * 3, "global counter"),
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
    with contextlib.redirect_stdout(io.StringIO()):
        return contextvars.Context().run(_trace_of, code, loop)


def _trace_of(code, loop):
    program = {"__name__": __name__}
    exec(code, program)
    loop.set_exception_handler(lambda _, context: None)  # Its timing is the collector's.
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(program["main"]())
        return list(program["trace"])


PROGRAMS = int(os.environ.get("TEST_ISOLATION_PROGRAMS", "72"))


@pytest.mark.parametrize("group", range(6))
def test_traces_equal_asyncios(group, keen_loop, monkeypatch):
    if group % 2:
        # As if another thread had run: what ran ahead is undone, and runs again at home.
        rng = random.Random(group)
        monkeypatch.setattr(threads, "clocks", lambda: [0])
        monkeypatch.setattr(batch, "clock_gettime_ns", lambda _: rng.random() < 0.1)
    moved = 0
    seeds = range(group, PROGRAMS, 6)
    for seed in seeds:
        code = compile(generate(seed), "program.py", "exec")
        expected = trace_of(code, on_a_virtual_clock(StockLoop)())
        loop = keen_loop(on_a_virtual_clock(wsloop.WSLoop))
        assert trace_of(code, loop) == expected, f"seed {seed}"
        moved += loop._turns.sampler.planner.steps_moved
    assert moved > 3 * len(seeds)
