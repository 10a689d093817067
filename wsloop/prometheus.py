"""The loops' metrics for Prometheus. It needs prometheus_client: install `wsloop[prometheus]`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from wsloop import _lifecycle, _notices
from wsloop._loop.loop import BaseLoop

__all__ = ["LoopCollector"]

# Each field's name after "wsloop_", and its help. A name that ends in _total is a counter.
_LOOP = {
    "num_workers": ("workers", "Workers, started or not"),
    "num_alive_tasks": ("alive_tasks", "Tasks that have not finished"),
    "global_queue_depth": ("global_queue_depth", "Tasks in the queue that all workers share"),
    "num_blocking_threads": ("blocking_threads", "Threads of the blocking pool"),
    "num_idle_blocking_threads": ("idle_blocking_threads", "Pool threads with no call"),
    "blocking_queue_depth": ("blocking_queue_depth", "Calls that wait for a pool thread"),
    "spawned_tasks_count": ("spawned_tasks_total", "Stealable tasks made by spawn"),
    "remote_schedule_count": ("remote_schedules_total", "Tasks queued from another thread"),
    "budget_forced_yield_count": ("budget_forced_yields_total", "Yields for lack of budget"),
    "io_driver_fd_registered_count": ("fds_registered_total", "Descriptors given to a poller"),
    "io_driver_fd_deregistered_count": ("fds_deregistered_total", "Descriptors taken back"),
    "io_driver_ready_count": ("io_ready_events_total", "Readiness events"),
    "loop_lock_held_duration": ("loop_lock_held_seconds_total", "Time holding the loop lock"),
    "loop_lock_wait_duration": ("loop_lock_wait_seconds_total", "Time waiting for the loop lock"),
}
_WORKER = {
    "poll_count": ("polls_total", "Steps of tasks"),
    "lifo_poll_count": ("lifo_polls_total", "Steps that came from the LIFO slot"),
    "steal_count": ("stolen_tasks_total", "Tasks stolen"),
    "steal_operations": ("steals_total", "Thefts"),
    "local_schedule_count": ("local_schedules_total", "Tasks that it queued for itself"),
    "overflow_count": ("overflows_total", "Times that its queue was full"),
    "park_count": ("parks_total", "Times that it slept"),
    "noop_count": ("noops_total", "Times that it slept again with no step in between"),
    "total_busy_duration": ("busy_seconds_total", "Time awake"),
    "mean_poll_time": ("mean_poll_seconds", "A moving average of the time that a step takes"),
    "local_queue_depth": ("local_queue_depth", "Tasks in its queue"),
}
_HISTOGRAMS = {
    "poll_time_histogram": ("poll_seconds", "The time that a step takes"),
    "schedule_latency_histogram": ("schedule_latency_seconds", "The time that a task is queued"),
}


class LoopCollector(Collector):
    """Collects from one loop; or, with none, from every loop that has run and is not closed."""

    def __init__(self, loop: BaseLoop | None = None) -> None:
        if loop is not None and not isinstance(loop, BaseLoop):
            raise TypeError(
                f"LoopCollector needs a wsloop loop, got {loop!r}; leave it out to collect from "
                "every wsloop loop of the process"
            )
        self._loop = loop

    def describe(self) -> Iterator[Metric]:
        return self._families([])

    def collect(self) -> Iterator[Metric]:
        return self._families(_lifecycle.loops_in_use() if self._loop is None else [self._loop])

    def _families(self, loops: list[BaseLoop]) -> Iterator[Metric]:
        snapshots = {str(number): loop.metrics() for number, loop in enumerate(loops)}
        workers = [
            ([number, str(index)], worker)
            for number, metrics in snapshots.items()
            for index, worker in enumerate(metrics.workers)
        ]
        info = InfoMetricFamily("wsloop", "The loop's settings", labels=["loop"])
        for number, loop in zip(snapshots, loops, strict=True):
            info.add_metric([number], _notices.facts(loop))
        yield info
        for field, (name, meaning) in _LOOP.items():
            family = _family(name, meaning, "loop")
            for number, metrics in snapshots.items():
                family.add_metric([number], getattr(metrics, field))
            yield family
        meaning = "Time holding the loop lock, with the stats option"
        family = _family("package_lock_held_seconds_total", meaning, "loop", "package")
        for number, metrics in snapshots.items():
            for package, seconds in metrics.loop_lock_held_by_package.items():
                family.add_metric([number, package], seconds)
        yield family
        for field, (name, meaning) in _WORKER.items():
            family = _family(f"worker_{name}", meaning, "loop", "worker")
            for labels, worker in workers:
                family.add_metric(labels, getattr(worker, field))
            yield family
        for field, (name, meaning) in _HISTOGRAMS.items():
            spread = HistogramMetricFamily(
                f"wsloop_worker_{name}", meaning, labels=["loop", "worker"]
            )
            for labels, worker in workers:
                if (histogram := getattr(worker, field)) is not None:
                    bounds = map(floatToGoString, histogram.bounds)
                    buckets = zip(bounds, itertools.accumulate(histogram.counts), strict=True)
                    spread.add_metric(labels, list(buckets), sum_value=None)
            yield spread


def _family(name: str, meaning: str, *labels: str) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"wsloop_{name}", meaning, labels=labels)
