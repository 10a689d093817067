"""What is measured, and on which contenders.

A contender is a package name followed by options for its `new_event_loop`, as in
"wsloop workers=2". The first contender of a workload is the base of its ratios.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Metric:
    unit: str
    lower_is_better: bool = False


METRICS = {
    "rate": Metric("per second"),
    "relative": Metric("times parallel=False"),
    "p99": Metric("p99, ms", lower_is_better=True),
    "bytes": Metric("bytes each", lower_is_better=True),
    "cpu": Metric("% of a core", lower_is_better=True),
    "cost": Metric("µs each", lower_is_better=True),
    "seconds": Metric("seconds", lower_is_better=True),
    "process": Metric("seconds, with start-up", lower_is_better=True),
    "p90": Metric("p90, ms", lower_is_better=True),
    "lock": Metric("share of the time under the loop lock", lower_is_better=True),
    "memory": Metric("MB", lower_is_better=True),
}


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    entry: str  # "module:function" under benchmarks.workloads
    contenders: tuple[str, ...]
    args: tuple[object, ...] = ()
    # The builds on which the figure means something.
    with_gil: bool = True
    without_gil: bool = True
    # Contenders that need a program of their own, because they are not one asyncio loop.
    entries: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Suite:
    name: str
    title: str
    workloads: tuple[Workload, ...]


LOOPS = ("uvloop", "asyncio", "zuvloop", "rloop", "wsloop")
NETWORK_LOOPS = (*LOOPS[:-1], "aiofastnet", "wsloop")  # aiofastnet's transports, on uvloop.
PAIR = ("uvloop", "wsloop")
ONE, TWO, EIGHT = (f"wsloop workers={count}" for count in (1, 2, 8))
THREAD, THREADS = "threading alone, 1 thread", "threading alone, 2 threads"
PER_THREAD = "uvloop per thread"
WHOLE_APP = "wsloop workers=2 parallel=True"
NO_WORKERS = "wsloop parallel=False"
STEALING = ("asyncio", TWO)

# fmt: off
SUITES = (
    Suite("scheduling", "Scheduling", (
        Workload("call_soon", "call_soon chains", "scheduling:call_soon", LOOPS),
        Workload("gather", "gather of trivial tasks", "scheduling:gather", LOOPS),
        Workload("sleep0", "sleep(0), 100 tasks", "scheduling:sleep0", LOOPS),
        Workload("queue", "Queue ping-pong", "scheduling:queue", LOOPS),
        Workload("call_later", "call_later then cancel", "scheduling:call_later", LOOPS),
        Workload("executor", "run_in_executor round trips", "scheduling:executor", LOOPS),
        Workload("threadsafe", "call_soon_threadsafe", "scheduling:threadsafe", LOOPS),
    )),
    Suite("network", "Network", (
        Workload("protocol", "1 KB echo, protocols", "network:protocols", NETWORK_LOOPS, (1024,)),
        Workload("streams", "1 KB echo, streams", "network:streams", NETWORK_LOOPS, (1024,)),
        Workload("large", "100 KB echo, streams", "network:streams", NETWORK_LOOPS, (102_400,)),
        Workload("tls", "1 KB echo, TLS", "network:streams", NETWORK_LOOPS, (1024, True)),
    )),
    Suite("udp", "UDP", (
        Workload("udp", "1 KB echo, UDP", "network:datagrams", LOOPS, (1024,)),
    )),
    Suite("web", "Web servers under wrk", (
        Workload("uvicorn", "uvicorn, bare ASGI", "web:bare_asgi", PAIR),
        Workload("aiohttp", "aiohttp", "web:aiohttp_handler", PAIR, (0,)),
    )),
    Suite("footprint", "Footprint", (
        Workload("task_memory", "idle task", "footprint:tasks", PAIR),
        Workload("connection_memory", "idle connection", "footprint:connections", PAIR),
        Workload("idle", "idle loop", "footprint:idle", PAIR),
    )),
    Suite("scaling", "Spawned tasks", (
        Workload("step_1ms", "steps of 1 ms", "scaling:steps", (ONE, TWO, THREADS, EIGHT), (1.0, 2),
                 with_gil=False, entries={THREADS: "scaling:steps_on_threads"}),
        Workload("step_20us", "steps of 20 µs", "scaling:steps", (ONE, TWO, THREADS, EIGHT),
                 (0.02, 50), with_gil=False, entries={THREADS: "scaling:steps_on_threads"}),
        Workload("step_empty", "empty tasks", "scaling:empty_tasks", (ONE, TWO, EIGHT),
                 with_gil=False),
        Workload("tree_cpu", "uneven tree, 2 ms CPU leaves", "scaling:tree", (ONE, TWO), (False,),
                 with_gil=False),
        Workload("tree_blocking", "uneven tree, 2 ms blocking leaves", "scaling:tree", (ONE, TWO),
                 (True,)),
    )),
    Suite("runtimes", "Other ways to use two cores", (
        Workload("uneven", "uneven load", "scaling:uneven", (PER_THREAD, TWO), with_gil=False,
                 entries={PER_THREAD: "scaling:uneven_per_thread"}),
        Workload("spawn_join", "spawn and join", "scaling:spawn_join",
                 ("uvloop", "mt_asyncio", "tonio", TWO), with_gil=False,
                 entries={"uvloop": "scaling:create_join", "tonio": "scaling:spawn_join_tonio",
                          "mt_asyncio": "scaling:spawn_join_mt_asyncio"}),
    )),
    Suite("growth", "Growth", (
        Workload("tasks_100k", "100,000 spawned tasks", "scaling:many_tasks", (TWO,), (100_000,)),
        Workload("tasks_1m", "1,000,000 spawned tasks", "scaling:many_tasks", (TWO,), (10**6,)),
        Workload("timers_100k", "100,000 timers", "scaling:many_timers", (TWO,), (100_000,)),
        Workload("timers_1m", "1,000,000 timers", "scaling:many_timers", (TWO,), (10**6,)),
    )),
    Suite("parallel", "parallel=True, on apps written to be busy in their own code", (
        Workload("fastapi_cpu", "FastAPI, 2 ms of CPU", "web:fastapi_handler",
                 ("uvloop", WHOLE_APP), (2,), with_gil=False),
        Workload("aiohttp_cpu", "aiohttp, 2 ms of CPU", "web:aiohttp_handler",
                 ("uvloop", WHOLE_APP), (2,), with_gil=False),
        Workload("crawler", "httpx crawler", "crawler:crawl",
                 ("uvloop", WHOLE_APP), with_gil=False),
        Workload("fastapi_empty", "FastAPI, empty handler", "web:fastapi_handler",
                 ("uvloop", WHOLE_APP), (0,), with_gil=False),
    )),
    Suite("ceiling", "The crawler's parsing with no loop", (
        Workload("parsing", "html.parser", "crawler:parse_on_threads", (THREAD, THREADS),
                 with_gil=False, entries={THREAD: "crawler:parse_on_one_thread"}),
    )),
    Suite("isolation", "The default mode, on gathers written to suit it", (
        Workload("primes", "counting primes", "isolation:primes", STEALING, with_gil=False),
        Workload("json", "building and hashing JSON", "isolation:documents", STEALING,
                 with_gil=False),
        Workload("hashing", "hashing large bytes", "isolation:hashing", STEALING),
        Workload("compressing", "compressing large bytes", "isolation:compressing", STEALING),
    )),
    Suite("overhead", "The default mode where it cannot help", (
        Workload("creation", "task creation", "overhead:creation", (TWO,)),
        Workload("switching", "task switching", "overhead:switching", (TWO,)),
        Workload("no_overlap", "counting primes under the GIL", "isolation:primes",
                 (NO_WORKERS, TWO), without_gil=False),
    )),
    Suite("sync", "Channels and locks", (
        Workload("mpsc", "mpsc against asyncio.Queue", "sync:mpsc", PAIR,
                 entries={"uvloop": "sync:queue"}),
        Workload("mutex", "Mutex against asyncio.Lock, contended", "sync:mutex", PAIR, (True,),
                 entries={"uvloop": "sync:lock"}),
        Workload("mutex_free", "Mutex against asyncio.Lock, free", "sync:mutex", PAIR, (False,),
                 entries={"uvloop": "sync:lock"}),
    )),
)
# fmt: on

WORKLOADS = {workload.name: workload for suite in SUITES for workload in suite.workloads}


@dataclass(frozen=True)
class ServiceRow:
    title: str
    service: str  # A module of benchmarks.services, less its "_app".
    path: str
    needs_database: bool = False


SERVICE_ROWS = {
    "orm": ServiceRow("FastAPI, 50 ORM rows", "fastapi", "/orm", needs_database=True),
    "json": ServiceRow("FastAPI, 50 rows as JSON", "fastapi", "/json"),
    "page": ServiceRow("FastAPI, a Jinja page", "fastapi", "/page"),
    "empty": ServiceRow("FastAPI, empty", "fastapi", "/empty"),
    "mixed": ServiceRow("FastAPI, one in 20 takes 50 ms", "fastapi", "/empty"),
    "django-page": ServiceRow("Django, a page", "django", "/page"),
    "django-empty": ServiceRow("Django, empty", "django", "/empty"),
    "aiohttp-rows": ServiceRow("aiohttp, 50 rows by asyncpg", "aiohttp", "/rows", True),
    "aiohttp-json": ServiceRow("aiohttp, 50 rows as JSON", "aiohttp", "/json"),
    "aiohttp-empty": ServiceRow("aiohttp, empty", "aiohttp", "/empty"),
}
SERVICE_PEERS = {
    "uvloop": "one uvloop",
    "uvloop-processes": "a uvloop process for each worker",
    "uvloop-threads": "a uvloop for each thread",
    "mt-asyncio": "mt-asyncio",
    "default": "wsloop's default mode",
    "parallel": "wsloop, parallel=True",
    "service": "wsloop, service=True",
}
# The results of services and programs are saved beside the workloads', under these prefixes.
SERVICE, PROGRAM = "service ", "program "


def package_of(contender: str) -> str:
    return contender.split()[0]
