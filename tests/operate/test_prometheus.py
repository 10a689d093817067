import asyncio
import dataclasses

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

import wsloop
from wsloop import prometheus
from wsloop._loop.metrics import Metrics, WorkerMetrics
from wsloop.prometheus import LoopCollector


def scrape(registry):
    families = text_string_to_metric_families(generate_latest(registry).decode())
    return [sample for family in families for sample in family.samples]


def values(samples, name, **labels):
    return [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]


def test_it_follows_the_loops_of_the_process():
    registry = CollectorRegistry()
    registry.register(LoopCollector())  # Before there is a loop, as at an app's import.

    async def main():
        return scrape(registry)

    assert values(wsloop.run(main(), workers=37), "wsloop_workers")[-1] == 37
    assert 37 not in values(scrape(registry), "wsloop_workers")


def test_its_figures_are_the_loops(capsys):
    registry = CollectorRegistry()

    async def main():
        registry.register(LoopCollector(asyncio.get_running_loop()))
        await asyncio.gather(*(wsloop.spawn(asyncio.sleep(0)) for _ in range(50)))

    wsloop.run(main(), workers=2, parallel="auto", histograms=True, stats=True)
    samples = scrape(registry)
    assert values(samples, "wsloop_info", loop="0", mode="default") == [1]
    assert values(samples, "wsloop_spawned_tasks_total") == [50]
    polls = values(samples, "wsloop_worker_polls_total")
    assert (len(polls), sum(polls)) == (2, 100)
    assert values(samples, "wsloop_worker_poll_seconds_bucket", le="+Inf") == polls
    assert values(samples, "wsloop_package_lock_held_seconds_total", package="asyncio")[0] > 0


def test_no_field_is_forgotten():
    fields = {field.name for kind in (Metrics, WorkerMetrics) for field in dataclasses.fields(kind)}
    assert fields - {*prometheus._LOOP, *prometheus._WORKER, *prometheus._HISTOGRAMS} == {
        "loop_lock_held_by_package",  # These two become labels.
        "workers",
        "loop_lock_share",  # These two follow from others.
        "park_unpark_count",
        "thread_id",
    }


def test_another_kind_of_loop_is_refused():
    loop = asyncio.SelectorEventLoop()
    loop.close()
    with pytest.raises(TypeError, match="needs a wsloop loop"):
        LoopCollector(loop)
