"""One FastAPI application that knows nothing of wsloop, and each way to start it there."""

import concurrent.futures
import hashlib
import signal

import httpx
import pytest
from websockets.sync.client import connect

from tests import programs
from tests.io.support import noise

pytestmark = pytest.mark.slow

APP = """
    import asyncio, contextlib, hashlib, sys
    from fastapi import BackgroundTasks, FastAPI, Request, WebSocket
    from fastapi.responses import StreamingResponse

    @contextlib.asynccontextmanager
    async def lifespan(app):
        yield
        print("lifespan ended")

    app = FastAPI(lifespan=lifespan)

    @app.get("/loop")
    async def loop():
        loop = asyncio.get_running_loop()
        parts = [loop.call_soon(int), *loop._transports.values()]
        files = {sys.modules[type(part).__module__].__file__ for part in parts}
        return type(loop).__name__, sorted(file.rpartition(".")[2] for file in files)

    @app.get("/square/{number}")
    def square(number: int):
        return number * number

    @app.post("/digest")
    async def digest(request: Request, later: BackgroundTasks):
        later.add_task(print, "background ran")
        return hashlib.sha256(await request.body()).hexdigest()

    @app.get("/count")
    async def count():
        async def lines():
            for number in range(100):
                yield f"{number:9999}\\n"

        return StreamingResponse(lines())

    @app.websocket("/reverse")
    async def reverse(socket: WebSocket):
        await socket.accept()
        async for message in socket.iter_bytes():
            await socket.send_bytes(message[::-1])
"""
WAYS = {
    "--loop": "-m uvicorn app:app --port 0 --no-access-log --loop wsloop:new_event_loop",
    "policy": "-W ignore::DeprecationWarning policy.py",
    "launcher": "-m wsloop plain.py",
}


@pytest.mark.parametrize("way", WAYS)
def test_fastapi_and_websockets(tmp_path, way):
    programs.write(tmp_path / "app.py", APP)
    serve = "import uvicorn; uvicorn.run('app:app', port=0, access_log=False{})"
    programs.write(tmp_path / "plain.py", serve.format(""))
    policy = "import asyncio, wsloop; asyncio.set_event_loop_policy(wsloop.WSPolicy())\n"
    programs.write(tmp_path / "policy.py", policy + serve.format(", loop='none'"))

    with programs.started(*WAYS[way].split(), cwd=tmp_path) as server:
        port = programs.logged_port(server)
        try:
            check_http(f"http://127.0.0.1:{port}")
            check_websocket(f"ws://127.0.0.1:{port}")
        finally:
            server.send_signal(signal.SIGINT)
            result = programs.finish(server)
            print(result.stderr)  # pytest shows it on a failure.
    assert (result.returncode, result.stdout) == (0, "background ran\nlifespan ended\n")
    assert "Traceback" not in result.stderr


def check_http(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
        assert client.get("/loop").json() == ["WSLoop", ["so", "so"]]
        assert client.get("/square/x").status_code == 422
        with concurrent.futures.ThreadPoolExecutor(8) as threads:
            squares = threads.map(lambda n: client.get(f"/square/{n}").json(), range(50))
            assert list(squares) == [n * n for n in range(50)]
        body = noise(3 << 20)
        assert client.post("/digest", content=body).json() == hashlib.sha256(body).hexdigest()
        assert list(map(int, client.get("/count").text.split())) == list(range(100))


def check_websocket(url):
    with connect(f"{url}/reverse", proxy=None) as socket:
        for size in 1, 200, 500_000:
            socket.send(noise(size))
            assert socket.recv() == noise(size)[::-1]
