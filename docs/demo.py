"""wsloop in three acts: an aiohttp app as it is, an uneven fan-out, and a plain gather."""

import asyncio
import hashlib
import platform
import sys
import time
import warnings

import aiohttp
from aiohttp import web

import wsloop

FREE_THREADED = not getattr(sys, "_is_gil_enabled", lambda: True)()
REQUESTS = 200
LEAVES = 300
BLOCK = bytes(range(256)) * 16_384


async def serve_and_fetch():
    async def square(request):
        return web.json_response(int(request.match_info["number"]) ** 2)

    async def fetch(session, number):
        async with session.get(f"/square/{number}") as response:
            return await response.json()

    app = web.Application()
    app.router.add_get("/square/{number}", square)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        async with aiohttp.ClientSession(f"http://127.0.0.1:{runner.addresses[0][1]}") as session:
            answers = await asyncio.gather(*[fetch(session, n) for n in range(REQUESTS)])
    finally:
        await runner.cleanup()
    right = sum(answer == number**2 for number, answer in enumerate(answers))
    print(f"   {right} of {REQUESTS} answers right, on {type(asyncio.get_running_loop()).__name__}")
    return right == REQUESTS


def count_primes(limit):
    return sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in range(2, limit))


def checksum(rounds):
    return sum(hashlib.sha256(BLOCK).digest()[0] for _ in range(rounds))


work = count_primes if FREE_THREADED else checksum


async def tree(leaves):
    if leaves == 1:
        return work(3000 if FREE_THREADED else 1)
    few = max(1, leaves // 5)
    left, right = wsloop.spawn(tree(few)), wsloop.spawn(tree(leaves - few))
    return await left + await right


async def fan_out():
    return await wsloop.spawn(tree(LEAVES)), asyncio.get_running_loop().metrics()


async def job(size):
    return work(size)


async def plain_gather():
    return await asyncio.gather(*[job(25_000 if FREE_THREADED else 8) for _ in range(24)])


def timed(run, main, **options):
    began = time.perf_counter()
    result = run(main, **options)
    return time.perf_counter() - began, result


def main():
    build = "free-threaded" if FREE_THREADED else "with the GIL"
    load = "counting primes in Python" if FREE_THREADED else "SHA-256, which releases the GIL"
    print(f"Python {platform.python_version()}, {build}. The work below is {load}.")

    print("\n1. An unmodified aiohttp server and client under WSPolicy()")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Policies are on their way out.
        asyncio.set_event_loop_policy(wsloop.WSPolicy())
        served = asyncio.run(serve_and_fetch())
        asyncio.set_event_loop_policy(None)

    print(f"\n2. An uneven tree of spawned tasks, with {LEAVES} leaves")
    alone, (expected, _) = timed(wsloop.run, fan_out(), workers=1)
    shared, (total, metrics) = timed(wsloop.run, fan_out())
    print(f"   1 worker: {alone:.2f} s; {metrics.num_workers} workers: {shared:.2f} s", end="")
    print(f" ({alone / shared:.1f}x)\n   worker   polls    LIFO  steals")
    for index, worker in enumerate(metrics.workers):
        print(f"   {index:6}{worker.poll_count:8}{worker.lifo_poll_count:8}{worker.steal_count:8}")

    print("\n3. asyncio.gather of 24 tasks, with nothing marked: wsloop proves them isolated")
    stock, stock_results = timed(asyncio.run, plain_gather())
    ours, results = timed(wsloop.run, plain_gather())
    print(f"   asyncio: {stock:.2f} s; wsloop: {ours:.2f} s ({stock / ours:.1f}x)")

    if not (served and total == expected and results == stock_results):
        sys.exit("Some results were wrong.")


if __name__ == "__main__":
    main()
