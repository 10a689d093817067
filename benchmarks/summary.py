"""The figures of docs/performance.md: the headline, the losses and the projection."""

from collections.abc import Iterator
from statistics import geometric_mean

from .catalog import (
    PROGRAM,
    SERVICE,
    SERVICE_PEERS,
    SERVICE_ROWS,
    SUITES,
    WORKLOADS,
    package_of,
)
from .results import NotMeasured, Results, format_number
from .tables import SPANS, machines, section, table, targets
from .targets import NETWORK, TASKS

GAIN = 1.3
BEHIND = 0.95
RIVALS = ("uvloop", "uvloop-processes", "uvloop-threads", "mt-asyncio")


def render(results: Results) -> str:
    sections = [
        machines([results]),
        "![wsloop beside its peers](benchmarks.svg)\n",
        section("Services: wsloop's requests a second over each peer's", _services(results)),
        section("Services: slow requests and memory", _latency_and_memory(results)),
        section("Ordinary programs, in the default mode", _programs(results)),
        section("Tasks and the network, in the default mode", _rows(results)),
        section("Targets that are missed", targets([results], only_misses=True)),
        section("Other rows where a peer is ahead", _losses(results)),
        section("More cores: a projection, not a measurement", _projection(results)),
    ]
    return "\n".join(filter(None, sections))


def _over(results: Results, name: str, ours: str, peer: str, metric: str = "rate") -> str:
    try:
        return f"{results.ratio(name, ours, peer, metric):.2f}x"
    except NotMeasured:
        return "it fails" if results.failure(name, peer) else ""


def _loaded_services(results: Results) -> Iterator[tuple[str, str]]:
    for name, row in SERVICE_ROWS.items():
        if "rate" in results.samples.get(SERVICE + name, {}).get("service", ()):
            yield SERVICE + name, row.title


def _services(results: Results) -> str:
    rows = (
        [title, format_number(results.median(name, "service"))]
        + [_over(results, name, "service", peer) for peer in RIVALS]
        + [f"{results.median(name, 'service', 'lock'):.0%}"]
        for name, title in _loaded_services(results)
    )
    return table(["", "wsloop", *map(SERVICE_PEERS.__getitem__, RIVALS), "under the lock"], rows)


def _latency_and_memory(results: Results) -> str:
    name = SERVICE + "mixed"
    peers = [peer for peer in ("service", *RIVALS) if peer in results.samples.get(name, ())]
    titles = {"p90": "Light requests' p90 when one in 20 takes 50 ms, ms", "memory": "Memory, MB"}
    rows = (
        [title, *(format_number(results.median(name, peer, metric)) for peer in peers)]
        for metric, title in titles.items()
        if peers
    )
    return table(["FastAPI", *map(SERVICE_PEERS.__getitem__, peers)], rows)


def _programs(results: Results) -> str:
    names = results.names(PROGRAM)
    rows = []
    for metric, title in SPANS.items() if names else ():
        ratios = [results.advantage(name, "wsloop", "asyncio", metric) for name in names]
        counts = sum(ratio >= GAIN for ratio in ratios), sum(ratio < BEHIND for ratio in ratios)
        figures = min(ratios), geometric_mean(ratios), max(ratios)
        rows.append([title, *map(str, counts), *(f"{figure:.2f}x" for figure in figures)])
    heads = [f"{len(names)} programs, over asyncio", f"{GAIN}x or more", f"under {BEHIND}x"]
    return table([*heads, "worst", "geometric mean", "best"], rows)


def _best_peer(results: Results, name: str) -> tuple[float, str] | None:
    """Our rate over that of the fastest other package."""
    measured = [c for c, metrics in results.samples.get(name, {}).items() if "rate" in metrics]
    ours = [c for c in measured if package_of(c) == "wsloop"]
    peers = [c for c in measured if package_of(c) not in ("wsloop", "threading")]
    return min(((results.ratio(name, c, peer), peer) for c in ours for peer in peers), default=None)


def _rows(results: Results) -> str:
    rows = (
        [WORKLOADS[name].title]
        + [_over(results, name, "wsloop", peer) for peer in ("asyncio", "uvloop")]
        + ["{:.2f}x {}".format(*best)]
        for name in TASKS + NETWORK
        if (best := _best_peer(results, name))
    )
    return table(["", "over asyncio", "over uvloop", "over the fastest peer"], rows)


def _losses(results: Results) -> str:
    rows = (
        [workload.title, best[1], f"{best[0]:.2f}x"]
        for suite in SUITES
        for workload in suite.workloads
        if workload.name not in TASKS + NETWORK
        and (best := _best_peer(results, workload.name))
        and best[0] < BEHIND
    )
    return table(["", "peer", "wsloop over it"], rows)


def _projection(results: Results) -> str:
    """The lock's share grows with the rate, and cannot pass the whole."""
    rows = []
    for name, title in _loaded_services(results):
        if "uvloop" in results.samples[name] and title.startswith("FastAPI"):
            measured = results.ratio(name, "service", "uvloop")
            share = results.median(name, "service", "lock")
            ceilings = (measured / max(2 / cores, share) for cores in (8, 32))
            rows.append([title, f"{measured:.2f}x", *(f"{ceiling:.1f}x" for ceiling in ceilings)])
    return table(["over one uvloop", "2 workers, measured", "8, at most", "32, at most"], rows)
