"""FastAPI on uvicorn, with each of its HTTP and WebSocket implementations."""

import asyncio
import contextlib
import hashlib
import json
import re
import signal
import threading
from typing import Annotated

import aiohttp
import pytest
import websockets
from fastapi import BackgroundTasks, Depends, FastAPI, Request, WebSocket
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from tests import programs
from tests.io.support import noise
from tests.service.support import (
    HOST,
    WORKERS,
    Chat,
    Meeting,
    Trap,
    Uvicorn,
    connected,
    dawdle,
    happened,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(websockets.* is deprecated|ws_handler)")
each_http = pytest.mark.parametrize("http", ["h11", "httptools"])
each_websocket = pytest.mark.parametrize("ws", ["websockets-sansio", "wsproto", "websockets"])


def session(port, tls=None, connections=8):
    url = f"https://{HOST}:{port}" if tls else f"http://{HOST}:{port}"
    connector = aiohttp.TCPConnector(limit=connections, ssl=tls or True)
    return aiohttp.ClientSession(url, connector=connector, raise_for_status=True)


async def get(client, path, **options):
    async with client.get(path, **options) as response:
        return await response.json()


def request(path):
    return f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode()


async def response(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return json.loads(await reader.readexactly(int(re.search(rb"length: (\d+)", head)[1])))


def websocket(port, path="/", **options):
    return websockets.connect(f"ws://{HOST}:{port}{path}", proxy=None, max_queue=None, **options)


@each_http
@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
def test_requests_on_kept_connections(serve, http, secure, server_tls, client_tls):
    app, peers, body = FastAPI(), set(), noise(300_000)

    @app.get("/square/{number}")
    async def square(number: int, request: Request):
        peers.add(request.client.port)
        return number * number

    @app.get("/cube/{number}")
    def cube(number: int):
        return number**3

    @app.post("/digest/{size}")
    async def digest(request: Request):
        return hashlib.sha256(await request.body()).hexdigest()

    async def one(client, number):
        name = {"server_hostname": "localhost"} if secure else {}
        assert await get(client, f"/square/{number}", **name) == number**2
        assert await get(client, f"/cube/{number}", **name) == number**3
        data = body[: number * 7000]
        async with client.post(f"/digest/{len(data)}", data=data, **name) as answer:
            assert await answer.json() == hashlib.sha256(data).hexdigest()

    async def client(port):
        async with session(port, client_tls if secure else None) as client:
            await asyncio.gather(*(one(client, number) for number in range(40)))

    serve(Uvicorn(app, server_tls if secure else None, http=http), client)
    assert 1 < len(peers) <= 8


@each_http
def test_pipelined_requests_are_answered_in_order_and_idle_connections_closed(serve, http):
    app = FastAPI()

    @app.get("/{number}")
    async def echo(number: int):
        await asyncio.sleep(0.001 * (number % 2))
        return number

    async def one(reader, writer):
        writer.write(b"".join(request(f"/{number}") for number in range(20)))
        return [await response(reader) for _ in range(20)], await reader.read()

    async def client(port):
        async with connected(port, 6) as pairs:
            return await asyncio.gather(*(one(*pair) for pair in pairs))

    server = Uvicorn(app, http=http, timeout_keep_alive=0.05)
    assert serve(server, client) == [(list(range(20)), b"")] * 6


def test_one_lifespan_with_dependencies_middleware_and_background_tasks(serve):
    lifespan_events, events = [], {number: [] for number in range(40)}

    @contextlib.asynccontextmanager
    async def lifespan(app):
        lifespan_events.append("start")
        yield {"events": events}
        lifespan_events.append("end")

    async def outer(number: int, request: Request):
        log = request.state.events[number]
        log.append("outer")
        yield log
        await asyncio.sleep(0)
        log.append("outer ends")

    def inner(log: Annotated[list, Depends(outer)]):
        log.append("inner")
        yield log
        log.append("inner ends")

    app = FastAPI(lifespan=lifespan)
    app.add_middleware(GZipMiddleware, minimum_size=1)

    @app.middleware("http")
    async def stamp(request, call_next):
        answer = await call_next(request)
        answer.headers["x-path"] = request.url.path
        return answer

    @app.get("/{number}")
    async def work(number: int, log: Annotated[list, Depends(inner)], later: BackgroundTasks):
        dawdle()
        later.add_task(log.append, "background")
        return number

    async def one(client, number):
        async with client.get(f"/{number}") as answer:
            assert (await answer.json(), answer.headers["x-path"]) == (number, f"/{number}")

    async def client(port):
        async with session(port) as client:
            await asyncio.gather(*(one(client, number) for number in events))

    serve(Uvicorn(app), client)
    assert lifespan_events == ["start", "end"]
    order = ["outer", "inner", "background", "inner ends", "outer ends"]
    assert list(events.values()) == [order] * len(events)


@each_http
def test_streamed_responses(serve, http):
    app = FastAPI()

    def lines(number):
        return (f"{number} {line:19999}\n" for line in range(60))

    @app.get("/{number}")
    async def stream(number: int):
        async def slowly():
            for line in lines(number):
                yield line
                await asyncio.sleep(0)

        return StreamingResponse(slowly() if number % 2 else lines(number))

    async def one(client, number):
        async with client.get(f"/{number}") as answer:
            return await answer.text() == "".join(lines(number))

    async def client(port):
        async with session(port) as client:
            return await asyncio.gather(*(one(client, number) for number in range(8)))

    assert serve(Uvicorn(app, http=http), client) == [True] * 8


@each_http
def test_clients_disconnect_in_mid_request_and_in_mid_response(serve, http):
    app = FastAPI()
    began, ended = ([threading.Event() for _ in range(12)] for _ in range(2))

    @app.post("/{number}")
    async def upload(number: int, request: Request):
        began[number].set()
        with pytest.raises(ClientDisconnect):
            await request.body()
        ended[number].set()

    @app.get("/{number}")
    async def download(number: int, later: BackgroundTasks):
        async def endless():
            while True:
                yield bytes(50_000)
                began[number].set()
                await asyncio.sleep(0)

        later.add_task(ended[number].set)
        return StreamingResponse(endless())

    async def one(number, writer):
        upload = b"POST /%d HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\nhalf" % number
        writer.write(upload if number % 2 else request(f"/{number}"))
        await happened(began[number])
        writer.transport.abort()
        await happened(ended[number])

    async def client(port):
        async with connected(port, len(began)) as pairs:
            await asyncio.gather(*(one(n, writer) for n, (_, writer) in enumerate(pairs)))

    server = Uvicorn(app, http=http)
    serve(server, client)
    assert not server.server_state.connections and not server.server_state.tasks


@each_http
def test_graceful_shutdown_closes_idle_connections_and_finishes_requests(serve, http):
    app, go_on = FastAPI(), asyncio.Event()
    began, loops = [threading.Event() for _ in range(8)], []

    @app.get("/{number}")
    async def wait(number: int):
        if number >= 0:
            loops.append(asyncio.get_running_loop())
            began[number].set()
            await go_on.wait()
        return number

    async def client(port):
        async with connected(port, 4) as idle, connected(port, len(began)) as busy:
            for reader, writer in idle:
                writer.write(request("/-1"))
                await response(reader)
            for number, (_, writer) in enumerate(busy):
                writer.write(request(f"/{number}"))
                await happened(began[number])
            server.should_exit = True
            assert [await reader.read() for reader, _ in idle] == [b""] * 4
            assert not server.stopped.is_set()
            loops[0].call_soon_threadsafe(go_on.set)
            return [(await response(reader), await reader.read()) for reader, _ in busy]

    server = Uvicorn(app, http=http)
    assert serve(server, client) == [(number, b"") for number in range(8)]


def test_shutdown_that_runs_out_of_time_cancels_every_request(serve, expected_errors):
    """uvicorn cancels them while it iterates over the set from which they remove themselves."""
    count, began, cancelled = 100, threading.Semaphore(0), []
    expected_errors += [f"Cancel {count} running task(s)", "returned without starting response"]

    async def app(scope, receive, send):
        began.release()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError as error:
            cancelled.append(str(error))

    async def client(port):
        async with connected(port, count) as pairs:
            for _, writer in pairs:
                writer.write(request("/"))
            await asyncio.to_thread(lambda: [began.acquire(timeout=1) for _ in pairs])
            server.should_exit = True
            await asyncio.gather(*(reader.read() for reader, _ in pairs))

    server = Uvicorn(app, lifespan="off", timeout_graceful_shutdown=0.01)
    serve(server, client)
    assert cancelled == ["Task cancelled, timeout graceful shutdown exceeded"] * count


@each_http
def test_endpoints_dependencies_and_middleware_run_side_by_side(service, http):
    app, meet = FastAPI(), Meeting()

    async def dependency():
        return meet()

    @app.middleware("http")
    async def middleware(request, call_next):
        meet()
        return await call_next(request)

    @app.get("/", dependencies=[Depends(dependency)])
    async def endpoint():
        return meet()

    async def client(port):
        async with session(port) as client:
            return await asyncio.gather(*(get(client, "/") for _ in range(WORKERS)))

    assert len(set(service(Uvicorn(app, http=http), client))) == WORKERS


@each_websocket
def test_chat_room(serve, ws, expected_errors):
    if ws == "websockets":  # On asyncio too, if a ping is unanswered when the client leaves.
        expected_errors.append("ConnectionClosedOK exception in shielded future")
    app, room = FastAPI(), []

    @app.websocket("/")
    async def member(socket: WebSocket):
        await socket.accept()
        room.append(socket)
        await socket.send_text("joined")
        async for text in socket.iter_text():
            for other in room:
                await other.send_text(text)

    async def client(port):
        async with contextlib.AsyncExitStack() as stack:
            sockets = [
                await stack.enter_async_context(websocket(port, ping_interval=0.01))
                for _ in range(Chat.MEMBERS)
            ]
            await Chat.play([(socket.send, socket.recv) for socket in sockets])

    serve(Uvicorn(app, ws=ws, ws_ping_interval=0.01), client)


@each_websocket
def test_send_to_a_stuck_websocket_waits_for_nothing(service, ws):
    app, trap, stuck = FastAPI(), Trap(), []

    @app.websocket("/")
    async def victim(socket: WebSocket):
        await socket.accept()
        await socket.receive_text()
        stuck.append(socket)
        trap.enter()

    @app.get("/tell")
    async def tell():
        await stuck[0].send_text("news")
        return "sent"

    async def client(port):
        async with websocket(port) as socket, session(port) as client:
            await socket.send("stick")
            await trap.caught_one()
            answers = [await get(client, "/tell"), await socket.recv()]
            trap.open()
            return answers

    assert service(Uvicorn(app, ws=ws), client) == ["sent", "news"]


@each_websocket
def test_shutdown_closes_busy_websockets(serve, ws):
    ended = []

    async def app(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        with contextlib.suppress(OSError):
            while (message := await receive())["type"] == "websocket.receive":
                await send({"type": "websocket.send", "text": message["text"]})
        ended.append(scope["client"])

    async def chatter(socket):
        with pytest.raises(websockets.ConnectionClosed):
            for number in range(10**9):
                await socket.send(str(number))
                assert await socket.recv() == str(number)
                server.should_exit = True

    async def client(port):
        await asyncio.gather(*map(chatter, [await websocket(port) for _ in range(8)]))

    server = Uvicorn(app, ws=ws, lifespan="off")
    serve(server, client)
    assert len(ended) == 8


def test_chat_room_of_the_websockets_server(serve):
    room = []

    async def member(socket):
        room.append(socket)
        await socket.send("joined")
        async for text in socket:
            websockets.broadcast(room, text)

    @contextlib.asynccontextmanager
    async def server():
        async with websockets.serve(member, HOST, 0) as server:
            yield server.sockets[0].getsockname()[1]

    async def client(port):
        async with contextlib.AsyncExitStack() as stack:
            sockets = [
                await stack.enter_async_context(websocket(port)) for _ in range(Chat.MEMBERS)
            ]
            await Chat.play([(socket.send, socket.recv) for socket in sockets])

    serve(server(), client)


APP = """
    import contextlib, threading
    from fastapi import FastAPI

    @contextlib.asynccontextmanager
    async def lifespan(app):
        print("began")
        yield
        print("ended")

    app = FastAPI(lifespan=lifespan)
    barrier = threading.Barrier(4, timeout=10)

    @app.get("/")
    async def meet():
        return barrier.wait()
"""
WITH_VARIABLES = """
    import os, uvicorn
    os.environ.update(WSLOOP_SERVICE="1", WSLOOP_WORKERS="4")
    uvicorn.main()
"""
WAYS = {
    "variable": "variable.py app:app --port 0 --no-access-log --loop wsloop:new_event_loop",
    "launcher": "-m wsloop --service --workers 4 plain.py",
}


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_unmodified_app_from_the_command_line(tmp_path, way):
    programs.write(tmp_path / "app.py", APP)
    programs.write(tmp_path / "variable.py", WITH_VARIABLES)
    programs.write(
        tmp_path / "plain.py", "import uvicorn; uvicorn.run('app:app', port=0, access_log=False)"
    )

    async def meet(port):
        async with session(port) as client:
            return await asyncio.gather(*(get(client, "/") for _ in range(4)))

    with programs.started(*WAYS[way].split(), cwd=tmp_path) as server:
        port = programs.logged_port(server)
        try:
            assert sorted(asyncio.run(meet(port))) == [0, 1, 2, 3]
        finally:
            server.send_signal(signal.SIGINT)
            result = programs.finish(server)
            print(result.stderr)  # pytest shows it on a failure.
    assert (result.returncode, result.stdout) == (0, "began\nended\n")
    assert "Traceback" not in result.stderr
