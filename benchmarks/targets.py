"""The project's speed targets, each computed from the results of one interpreter."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

from .catalog import (
    EIGHT,
    NO_WORKERS,
    ONE,
    PER_THREAD,
    SERVICE,
    SERVICE_ROWS,
    SUITES,
    TWO,
    WHOLE_APP,
)
from .results import NotMeasured, Results

SCHEDULING, NETWORK = ([workload.name for workload in suite.workloads] for suite in SUITES[:2])
TASKS = ["gather", "sleep0", "queue"]

Figure = Callable[[Results], float]


@dataclass(frozen=True)
class Target:
    title: str
    figure: Figure
    bound: float
    at_most: bool = False
    unit: str = "x"

    def is_met(self, value: float) -> bool:
        return value <= self.bound if self.at_most else value >= self.bound


def _over(name: str, base: str, contender: str = "wsloop", metric: str = "rate") -> Figure:
    return lambda results: results.advantage(name, contender, base, metric)


def _mean_over_uvloop(names: list[str]) -> Figure:
    return lambda results: geometric_mean(results.advantage(n, "wsloop", "uvloop") for n in names)


def _worst_row(results: Results) -> float:
    ratios = []
    for name in SCHEDULING + NETWORK:
        peers = results.samples.get(name, {}).keys() - {"wsloop"}
        if not peers:
            raise NotMeasured(name)
        ratios += [results.advantage(name, "wsloop", peer) for peer in peers]
    return min(ratios)


def _growth(kind: str) -> Figure:
    return lambda r: r.median(f"{kind}_1m", TWO, "cost") / r.median(f"{kind}_100k", TWO, "cost")


def _relative(name: str) -> Figure:
    return lambda results: results.median(name, TWO, "relative")


def _share_of_uvloop(name: str, metric: str) -> Figure:
    return lambda r: r.ratio(name, "wsloop", "uvloop", metric)


def _service(row: str, base: str, metric: str = "rate") -> Figure:
    return lambda results: results.ratio(SERVICE + row, "service", base, metric)


def _service_targets(row: str, rate: float, lock_percent: float) -> tuple[Target, Target]:
    def lock(results: Results) -> float:
        return 100 * results.median(SERVICE + row, "service", "lock")

    title = SERVICE_ROWS[row].title
    return (
        Target(f"{title}, over a uvloop for each thread", _service(row, "uvloop-threads"), rate),
        Target(f"{title}, time under the loop lock", lock, lock_percent, at_most=True, unit="%"),
    )


# fmt: off
TARGETS = (
    *_service_targets("orm", 0.85, 20),
    *_service_targets("json", 0.9, 5),
    *_service_targets("page", 0.9, 5),
    *_service_targets("empty", 0.85, 10),
    Target("FastAPI, 50 rows as JSON, over mt-asyncio", _service("json", "mt-asyncio"), 1.0),
    Target("FastAPI, a Jinja page, over mt-asyncio", _service("page", "mt-asyncio"), 1.0),
    Target("Light requests' p90 beside slow ones, over two uvloop processes'",
           _service("mixed", "uvloop-processes", "p90"), 0.3, at_most=True),
    Target("Three task rows over uvloop, geometric mean", _mean_over_uvloop(TASKS), 1.9),
    Target("Four network rows over uvloop, geometric mean", _mean_over_uvloop(NETWORK), 1.25),
    Target("Worst of the eleven rows over its best peer", _worst_row, 0.95),
    Target("TLS echo over aiofastnet", _over("tls", "aiofastnet"), 1.0),
    Target("UDP throughput over uvloop", _over("udp", "uvloop"), 1.0),
    Target("UDP p99 over uvloop's", _share_of_uvloop("udp", "p99"), 1.0, at_most=True),
    Target("uvicorn throughput over uvloop", _over("uvicorn", "uvloop"), 1.0),
    Target("uvicorn p99 over uvloop's", _share_of_uvloop("uvicorn", "p99"), 1.0, at_most=True),
    Target("aiohttp throughput over uvloop", _over("aiohttp", "uvloop"), 1.0),
    Target("aiohttp p99 over uvloop's", _share_of_uvloop("aiohttp", "p99"), 1.0, at_most=True),
    Target("Memory of an idle task over uvloop's", _share_of_uvloop("task_memory", "bytes"), 1.0,
           at_most=True),
    Target("Memory of an idle connection over uvloop's",
           _share_of_uvloop("connection_memory", "bytes"), 1.0, at_most=True),
    Target("CPU used by an idle loop", lambda r: r.median("idle", "wsloop", "cpu"), 0.1,
           at_most=True, unit="%"),
    Target("Steps of 1 ms, 2 workers over 1", _over("step_1ms", ONE, TWO), 1.9),
    Target("Steps of 20 µs, 2 workers over 1", _over("step_20us", ONE, TWO), 1.85),
    Target("Steps of 20 µs, 8 workers over 1", _over("step_20us", ONE, EIGHT), 1.6),
    Target("Empty tasks, 2 workers over 1", _over("step_empty", ONE, TWO), 1.0),
    Target("Empty tasks, 8 workers over 1", _over("step_empty", ONE, EIGHT), 1.0),
    Target("Uneven tree of CPU leaves, 2 workers over 1", _over("tree_cpu", ONE, TWO), 1.7),
    Target("Uneven tree of blocking leaves, 2 workers over 1", _over("tree_blocking", ONE, TWO),
           1.7),
    Target("Uneven load over one loop per thread", _over("uneven", PER_THREAD, TWO), 1.0),
    Target("Spawn and join over uvloop's create_task", _over("spawn_join", "uvloop", TWO), 2.0),
    Target("Spawn and join over tonio", _over("spawn_join", "tonio", TWO), 0.25),
    Target("Cost of a task, 1,000,000 over 100,000", _growth("tasks"), 1.5, at_most=True),
    Target("Cost of a timer, 1,000,000 over 100,000", _growth("timers"), 1.5, at_most=True),
    Target("FastAPI with 2 ms of CPU over uvloop", _over("fastapi_cpu", "uvloop", WHOLE_APP), 1.7),
    Target("aiohttp with 2 ms of CPU over uvloop", _over("aiohttp_cpu", "uvloop", WHOLE_APP), 1.7),
    Target("httpx crawler over uvloop", _over("crawler", "uvloop", WHOLE_APP), 1.6),
    Target("Empty FastAPI handler, parallel=True, over uvloop",
           _over("fastapi_empty", "uvloop", WHOLE_APP), 0.85),
    Target("Counting primes over asyncio", _over("primes", "asyncio", TWO), 1.6),
    Target("Building and hashing JSON over asyncio", _over("json", "asyncio", TWO), 1.6),
    Target("Hashing large bytes over asyncio", _over("hashing", "asyncio", TWO), 1.6),
    Target("Compressing large bytes over asyncio", _over("compressing", "asyncio", TWO), 1.6),
    Target("Task creation over parallel=False", _relative("creation"), 0.97),
    Target("Task switching over parallel=False", _relative("switching"), 0.97),
    Target("Work that cannot overlap over parallel=False", _over("no_overlap", NO_WORKERS, TWO),
           0.95),
    Target("mpsc over asyncio.Queue on uvloop", _over("mpsc", "uvloop"), 2.0),
    Target("Contended Mutex over asyncio.Lock on uvloop", _over("mutex", "uvloop"), 1.5),
    Target("Free Mutex over asyncio.Lock on uvloop", _over("mutex_free", "uvloop"), 1.5),
)
# fmt: on
