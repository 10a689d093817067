import asyncio
import json
import socket
import subprocess
import sys
import time

import pytest

import wsloop


async def nap():
    time.sleep(0.003)
    await asyncio.sleep(0)


async def measure_naps():
    await asyncio.gather(*(wsloop.spawn(nap()) for _ in range(4)))
    await asyncio.gather(*(asyncio.create_task(nap()) for _ in range(2)))
    return asyncio.get_running_loop()


def test_snapshot_is_plain_data(run_in_each_mode):
    async def main():
        return (await measure_naps()).metrics()

    metrics = run_in_each_mode(main())
    plain = metrics.as_dict()
    assert json.loads(json.dumps(plain)) == plain
    assert (plain["num_alive_tasks"], len(plain["workers"])) == (1, metrics.num_workers)
    assert plain["spawned_tasks_count"] == (4 if metrics.workers else 0)
    assert all(worker["poll_time_histogram"] is None for worker in plain["workers"])


def test_worker_is_not_busy_before_its_thread_starts():
    async def main():
        loop = asyncio.get_running_loop()
        await asyncio.sleep(0.2)
        began = time.monotonic()
        await wsloop.spawn(nap())
        while (busy := loop.metrics().workers[0].total_busy_duration) < 0.003:
            await asyncio.sleep(0)
        assert busy <= time.monotonic() - began

    wsloop.run(main(), workers=1)


@pytest.mark.parametrize(("parallel", "long_polls"), [("auto", 4), (True, 6)])
def test_histograms_count_long_polls(parallel, long_polls):
    metrics = wsloop.run(measure_naps(), workers=1, parallel=parallel, histograms=True).metrics()
    polls = metrics.workers[0].poll_time_histogram
    buckets = range(polls.num_buckets)
    long = sum(polls.bucket_count(i) for i in buckets if polls.bucket_range(i)[1] >= 0.003)
    assert long >= long_polls
    assert (polls.bucket_range(0), polls.bucket_range(-1)[1]) == ((0, 1e-6), float("inf"))
    assert sum(metrics.workers[0].schedule_latency_histogram.counts) >= 8
    assert metrics.as_dict()["workers"][0]["poll_time_histogram"]["counts"] == list(polls.counts)


@pytest.mark.parametrize("parallel", ["auto", True, False])
def test_hooks_see_each_task_once(parallel):
    spawned, ended = [], []

    async def main():
        loop = await measure_naps()
        await (await asyncio.to_thread(loop.spawn, nap()))

    wsloop.run(
        main(), parallel=parallel, on_task_spawn=spawned.append, on_task_terminate=ended.append
    )
    assert sum(task.get_coro().__name__ == "nap" for task in spawned) == 7
    assert sorted(map(id, spawned)) == sorted(map(id, ended))


def test_failing_hook_is_reported_and_the_task_runs(caplog):
    assert wsloop.run(asyncio.sleep(0, "ran"), on_task_spawn=lambda task: 1 / 0) == "ran"
    assert "Exception in on_task_spawn" in caplog.text


def test_importing_wsloop_leaves_the_toolkit_unloaded():
    program = "import sys, wsloop; assert 'wsloop.sync' not in sys.modules; wsloop.fs, wsloop.sync"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.options(service=True)
async def test_the_workers_pollers_are_counted():
    def watched():
        metrics = loop.metrics()
        return metrics.io_driver_fd_registered_count - metrics.io_driver_fd_deregistered_count

    async def handle(reader, writer):
        await reader.readline()
        counted.set_result(watched())
        writer.close()

    loop = asyncio.get_running_loop()
    counted = loop.create_future()
    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        before = watched()
        with socket.create_connection(server.sockets[0].getsockname()) as client:
            client.sendall(b"\n")
            assert await counted == before + 1
