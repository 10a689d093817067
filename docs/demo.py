"""wsloop in four acts: an aiohttp app, an uneven fan-out, a plain gather, and a service."""

import asyncio
import contextlib
import hashlib
import http.client
import platform
import socket
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import jinja2
import uvicorn
from aiohttp import web
from fastapi import FastAPI
from fastapi.responses import HTMLResponse

import wsloop

FREE_THREADED = not getattr(sys, "_is_gil_enabled", lambda: True)()
REQUESTS = 200
LEAVES = 300
VISITORS = 8
VISITS = 100 if FREE_THREADED else 20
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


shop = FastAPI()
PAGE = jinja2.Template(
    "{% for book in books %}<li>{{ book.title|title }}: {{ book.price }}{% endfor %}{{ stamp }}",
    autoescape=True,
)


@shop.get("/shelves/{shelf}", response_class=HTMLResponse)
async def show_shelf(shelf: int):
    books = [{"title": f"book {shelf}.{n}", "price": n / 4} for n in range(150)]
    return PAGE.render(books=books, stamp="" if FREE_THREADED else checksum(1))


def visit(address, shelf):
    with contextlib.closing(http.client.HTTPConnection(*address, timeout=30)) as connection:
        pages = set()
        for _ in range(VISITS):
            connection.request("GET", f"/shelves/{shelf}")
            pages.add(connection.getresponse().read())
        return pages


def visit_together(address):
    with ThreadPoolExecutor(VISITORS) as visitors:
        return list(visitors.map(visit, [address] * VISITORS, range(VISITORS)))


async def serve_shop():
    """Returns the pages served in a second, and the pages themselves."""
    listener = socket.socket(proto=socket.IPPROTO_TCP)  # asyncio sets TCP_NODELAY only then.
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    server = uvicorn.Server(uvicorn.Config(shop, log_level="warning"))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        seconds, pages = await asyncio.to_thread(timed, visit_together, listener.getsockname())
    finally:
        server.should_exit = True
        await serving
    return VISITORS * VISITS / seconds, pages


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

    print("\n4. An unmodified FastAPI app with a Jinja page, on uvicorn, with service=True")
    stock, stock_pages = asyncio.run(serve_shop())
    ours, pages = wsloop.run(serve_shop(), service=True)
    print(f"   asyncio: {stock:.0f} pages a second; wsloop: {ours:.0f} ({ours / stock:.1f}x)")
    same_pages = pages == stock_pages and all(b"<li>Book" in page for (page,) in pages)

    if not (served and total == expected and results == stock_results and same_pages):
        sys.exit("Some results were wrong.")


if __name__ == "__main__":
    main()
