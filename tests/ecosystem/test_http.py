"""aiohttp's server, with aiohttp's and httpx's clients."""

import asyncio
import contextlib
import signal
import socket
import sys

import aiohttp
import httpx
import pytest
from aiohttp import web

from tests import programs
from tests.io.support import noise


@contextlib.asynccontextmanager
async def served(tls, file):
    async def echo(request):
        assert sys.modules[type(request.transport).__module__].__file__.endswith(".so")
        return web.Response(body=await request.read())

    async def download(request):
        return web.FileResponse(file)

    async def stall(request):
        await asyncio.Event().wait()

    async def reverse(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for message in socket:
            await socket.send_bytes(message.data[::-1])
        return socket

    file.write_bytes(noise(2 << 20))
    app = web.Application()
    app.add_routes([web.route("*", f"/{f.__name__}", f) for f in (echo, download, stall, reverse)])
    runner = web.AppRunner(app, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield f"{'https' if tls else 'http'}://localhost:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@pytest.fixture(params=["http", "https"])
def server(request, server_tls, tmp_path, caplog):
    yield served(server_tls if request.param == "https" else None, tmp_path / "file")
    assert caplog.get_records("call") == []


BODIES = [noise(3**power, power) for power in range(13)]


def test_aiohttp(run, server, client_tls):
    async def main():
        connector = aiohttp.TCPConnector(ssl=client_tls, limit=4)
        async with server as url, aiohttp.ClientSession(url, connector=connector) as session:

            async def fetch(path, **options):
                async with session.post(path, raise_for_status=True, **options) as response:
                    return await response.read()

            assert await asyncio.gather(*(fetch("/echo", data=body) for body in BODIES)) == BODIES
            with pytest.raises(TimeoutError):
                await fetch("/stall", timeout=aiohttp.ClientTimeout(0.02))
            assert await fetch("/download") == noise(2 << 20)
            async with session.ws_connect("/reverse") as socket:
                for body in BODIES:
                    await socket.send_bytes(body)
                    assert await socket.receive_bytes() == body[::-1]

    run(main())


def test_httpx(run, server, client_tls):
    async def main():
        options = {"verify": client_tls, "trust_env": False, "timeout": 30}
        async with server as url, httpx.AsyncClient(base_url=url, **options) as client:
            replies = await asyncio.gather(*(client.post("/echo", content=b) for b in BODIES))
            assert [reply.content for reply in replies] == BODIES
            with pytest.raises(httpx.ReadTimeout):
                await client.get("/stall", timeout=httpx.Timeout(30, read=0.02))
            async with client.stream("GET", "/download") as reply:
                assert b"".join([chunk async for chunk in reply.aiter_raw()]) == noise(2 << 20)

    run(main())


@pytest.mark.slow
def test_aiohttps_run_app_under_the_policy(tmp_path):
    source = """
        import asyncio, socket, sys, wsloop
        from aiohttp import web

        async def greet(request):
            compiled = sys.modules[type(request.transport).__module__].__file__.endswith(".so")
            loop = type(asyncio.get_running_loop()).__name__
            return web.json_response([request.match_info["name"], loop, compiled])

        async def say_goodbye(app):
            print("goodbye")

        asyncio.set_event_loop_policy(wsloop.WSPolicy())
        app = web.Application()
        app.router.add_get("/{name}", greet)
        app.on_cleanup.append(say_goodbye)
        web.run_app(app, sock=socket.socket(fileno=int(sys.argv[1])), print=None)
    """
    programs.write(tmp_path / "app.py", source)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = "-W", "ignore::DeprecationWarning", "app.py", listener.fileno()
        with programs.started(*words, cwd=tmp_path, pass_fds=[listener.fileno()]) as process:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/world"
            assert httpx.get(url, trust_env=False, timeout=40).json() == ["world", "WSLoop", True]
            process.send_signal(signal.SIGTERM)
            result = programs.finish(process)
    assert (result.returncode, result.stdout, result.stderr) == (0, "goodbye\n", "")
