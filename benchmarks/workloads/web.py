"""Unmodified web servers on the loop under test, loaded by wrk from another process."""

import asyncio
import http.client
import json
import math
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any

from .harness import HOST, SECONDS, Sample, WrongResult, check, spin, spin_result, spins

CONNECTIONS = 32
PATH = "/items/7"


def _load(port: int, body: bytes) -> Sample:
    if not shutil.which("wrk"):
        raise RuntimeError("wrk is not on the PATH; install it with the system's package manager")

    def check_answers(count: int) -> None:
        connection = http.client.HTTPConnection(HOST, port, timeout=10)
        for _ in range(count):
            connection.request("GET", PATH)
            check(connection.getresponse().read(), body)
        connection.close()

    check_answers(20)  # Also the warm-up.
    script = Path(__file__).with_name("summary.lua")
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{math.ceil(3 * SECONDS)}s", f"-s{script}"]
    output = subprocess.check_output([*command, f"http://{HOST}:{port}{PATH}"], text=True)
    summary = json.loads(output.splitlines()[-1])
    check(summary["errors"], 0)
    if not 0 < summary["requests"] * len(body) < summary["bytes"]:
        raise WrongResult(f"wrk got too little: {summary}")
    check_answers(1)
    return {
        "rate": summary["requests"] / summary["microseconds"] * 1e6,
        "p99": summary["p99"] / 1000,
    }


def _listener() -> socket.socket:
    # asyncio sets TCP_NODELAY only on sockets that name their protocol.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind((HOST, 0))
    listener.listen(128)
    return listener


async def _load_uvicorn(app: Any, body: bytes) -> Sample:
    import uvicorn

    listener = _listener()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off"))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        return await asyncio.to_thread(_load, listener.getsockname()[1], body)
    finally:
        server.should_exit = True
        await serving


async def bare_asgi() -> Sample:
    body = b"Hello, world!"
    headers = [(b"content-type", b"text/plain"), (b"content-length", b"%d" % len(body))]

    async def app(scope: Any, receive: Any, send: Any) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    return await _load_uvicorn(app, body)


async def fastapi_handler(milliseconds: float) -> Sample:
    from fastapi import FastAPI

    count = spins(milliseconds)
    app = FastAPI()

    @app.get("/items/{item}")
    async def read_item(item: int) -> dict[str, int]:
        return {"total": item + spin(count)}

    return await _load_uvicorn(app, b'{"total":%d}' % (7 + spin_result(count)))


async def aiohttp_handler(milliseconds: float) -> Sample:
    from aiohttp import web

    count = spins(milliseconds)

    async def read_item(request: web.Request) -> web.Response:
        item = int(request.match_info["item"])
        return web.Response(text=str(item + spin(count)))

    app = web.Application()
    app.router.add_get("/items/{item}", read_item)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    listener = _listener()
    await web.SockSite(runner, listener).start()
    try:
        body = b"%d" % (7 + spin_result(count))
        return await asyncio.to_thread(_load, listener.getsockname()[1], body)
    finally:
        await runner.cleanup()
