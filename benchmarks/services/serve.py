"""One server process: `python -m benchmarks.services.serve SERVICE PEER WORKERS FD...`.

It serves on each listening socket, with a loop and a thread for each. It answers a line on its
input with the seconds for which the loop lock has been held, and ends when its input does.
"""

import os
import socket
import sys
import threading
from collections.abc import Callable, Coroutine
from importlib import import_module
from typing import Any

Main = Coroutine[Any, Any, None]

loops: list[Any] = []


async def serve(module: Any, listener: socket.socket) -> None:
    import asyncio  # Late, since mt-asyncio replaces its names.

    loops.append(asyncio.get_running_loop())
    if hasattr(module, "make_app"):
        from aiohttp import web

        runner = web.AppRunner(module.make_app(), access_log=None)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await asyncio.Event().wait()
    else:
        import uvicorn

        config = uvicorn.Config(module.app, log_level="warning", access_log=False)
        await uvicorn.Server(config).serve([listener])


def runner_for(peer: str, workers: int) -> Callable[[Main], None]:
    if peer == "mt-asyncio":
        mt_asyncio = import_module("mt_asyncio.asyncio")
        mt_asyncio.compat.install()
        return lambda main: mt_asyncio.run(main, threads=workers)
    if peer.startswith("uvloop"):
        return lambda main: import_module("uvloop").run(main)
    options = {"service": {"service": True}, "parallel": {"parallel": True}, "default": {}}[peer]
    return lambda main: import_module("wsloop").run(main, workers=workers, **options)


def answer() -> None:
    for _ in sys.stdin:
        metrics = getattr(loops[0], "metrics", None)
        print(metrics().loop_lock_held_duration if metrics else "nan", flush=True)
    os._exit(0)


def main(service: str, peer: str, workers: str, *descriptors: str) -> None:
    run = runner_for(peer, int(workers))
    module = import_module(f"{__package__}.{service}_app")
    first, *others = (serve(module, socket.socket(fileno=int(fd))) for fd in descriptors)
    threading.Thread(target=answer, daemon=True).start()
    for other in others:
        threading.Thread(target=run, args=[other], daemon=True).start()
    run(first)


if __name__ == "__main__":
    main(*sys.argv[1:])
