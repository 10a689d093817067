"""The two kinds of load: as fast as wrk can ask, and a steady mix of light and slow requests."""

import asyncio
import http.client
import json
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from ..runner import ROOT
from ..workloads.harness import HOST, Sample, WrongResult, check
from .servers import Server

CONNECTIONS = 32
MIXED_RATE = 250  # Requests a second. The slow ones then take 62% of one core.
TIMEOUT = 10


def fetch(server: Server, path: str, times: int = 1) -> bytes:
    with closing(http.client.HTTPConnection(HOST, server.port, timeout=TIMEOUT)) as connection:
        for _ in range(times):
            connection.request("GET", path)
            response = connection.getresponse()
            body = response.read()
            check(response.status, 200)
    return body


def warm_up(server: Server, path: str) -> bytes:
    """Reaches every loop and fills the pools. Returns the body, which must always be the same."""
    body = fetch(server, path)
    with ThreadPoolExecutor(CONNECTIONS) as threads:
        check(set(threads.map(lambda _: fetch(server, path, 5), range(CONNECTIONS))), {body})
    return body


def flat_out(server: Server, path: str, seconds: int) -> Sample:
    script = ROOT / "benchmarks/workloads/summary.lua"
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", f"-s{script}"]
    held, began = server.lock_seconds(), time.perf_counter()
    output = subprocess.check_output([*command, f"http://{HOST}:{server.port}{path}"], text=True)
    share = (server.lock_seconds() - held) / (time.perf_counter() - began)
    summary = json.loads(output.splitlines()[-1])
    if summary["errors"] or not summary["requests"]:
        raise WrongResult(f"wrk reports {summary}")
    return {"rate": summary["requests"] / summary["microseconds"] * 1e6, "lock": share}


def mixed(server: Server, path: str, seconds: int) -> Sample:
    """Evenly paced requests, each on a random idle connection; every twentieth is slow."""
    latencies = asyncio.run(asyncio.wait_for(_mixed(server.port, path, seconds), seconds + TIMEOUT))
    return {"p90": statistics.quantiles(latencies, n=10)[-1] * 1000}


async def _mixed(port: int, light: str, seconds: int) -> list[float]:
    connections = [await asyncio.open_connection(HOST, port) for _ in range(CONNECTIONS)]
    idle, available = list(connections), asyncio.Semaphore(CONNECTIONS)
    chance = random.Random(0)
    latencies = []

    async def ask(path: str) -> None:
        began = time.perf_counter()
        async with available:
            reader, writer = idle.pop(chance.randrange(len(idle)))
            writer.write(f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            check(head.split()[1], b"200")
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            idle.append((reader, writer))
        if path == light:
            latencies.append(time.perf_counter() - began)

    start = time.perf_counter()
    try:
        async with asyncio.TaskGroup() as group:
            for number in range(seconds * MIXED_RATE):
                await asyncio.sleep(start + number / MIXED_RATE - time.perf_counter())
                group.create_task(ask(light if number % 20 else "/slow"))
    finally:
        for _, writer in connections:
            writer.close()
    return latencies
