"""aiohttp's server."""

import asyncio
import contextlib
import hashlib
import threading

import aiohttp
import pytest
from aiohttp import web

from tests.io.support import noise
from tests.service.support import (
    HOST,
    WORKERS,
    Chat,
    Meeting,
    Trap,
    aiohttp_server,
    connected,
    happened,
)


def app_of(*routes, **options):
    app = web.Application(**options)
    app.add_routes(routes)
    return app


def session(port, tls=None):
    url = f"https://{HOST}:{port}" if tls else f"http://{HOST}:{port}"
    connector = aiohttp.TCPConnector(limit=8, ssl=tls or True)
    return aiohttp.ClientSession(url, connector=connector, raise_for_status=True)


async def body_of(request):
    async with request as response:
        return await response.read()


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
def test_uploads_files_and_streams_on_kept_connections(
    serve, secure, server_tls, client_tls, tmp_path
):
    data, peers = noise(600_000), set()
    (tmp_path / "file").write_bytes(data)

    @web.middleware
    async def note_peer(request, handler):
        peers.add(request.transport.get_extra_info("peername"))
        return await handler(request)

    async def digest(request):
        return web.Response(body=hashlib.sha256(await request.read()).digest())

    async def stream(request):
        response = web.StreamResponse()
        response.enable_compression()
        await response.prepare(request)
        for start in range(0, 100_000, 10_000):
            await response.write(data[start : start + 10_000])
        return response

    async def one(client, number):
        name = {"server_hostname": "localhost"} if secure else {}
        part = data[: number * 37_000]
        assert await body_of(client.post("/", data=part, **name)) == hashlib.sha256(part).digest()
        streamed = await body_of(client.get("/", **name))
        file = await body_of(client.get("/static/file", **name))
        assert (streamed == data[:100_000], file == data) == (True, True)

    async def client(port):
        async with session(port, client_tls if secure else None) as client:
            await asyncio.gather(*(one(client, number) for number in range(16)))

    routes = web.post("/", digest), web.get("/", stream), web.static("/static", tmp_path)
    app = app_of(*routes, middlewares=[note_peer])
    serve(aiohttp_server(app, server_tls if secure else None), client)
    assert 1 < len(peers) <= 8


def test_handlers_and_signals_run_side_by_side(service):
    meet = Meeting()

    async def handler(request):
        await request.read()
        return web.Response(text=str(meet()))

    async def on_prepare(request, response):
        meet()

    async def client(port):
        async with session(port) as client:
            return await asyncio.gather(*(body_of(client.get("/")) for _ in range(WORKERS)))

    app = app_of(web.get("/", handler))
    app.on_response_prepare.append(on_prepare)
    assert len(set(service(aiohttp_server(app), client))) == WORKERS


@pytest.mark.parametrize("compress", [0, 15], ids=["plain", "compressed"])
def test_chat_room(serve, compress):
    room = []

    async def member(request):
        socket = web.WebSocketResponse(heartbeat=30)
        await socket.prepare(request)
        room.append(socket)
        await socket.send_str("joined")
        async for message in socket:
            for other in room:
                await other.send_str(message.data)
        return socket

    async def client(port):
        async with session(port) as client, contextlib.AsyncExitStack() as stack:
            sockets = [
                await stack.enter_async_context(client.ws_connect("/", compress=compress))
                for _ in range(Chat.MEMBERS)
            ]
            await Chat.play([(socket.send_str, socket.receive_str) for socket in sockets])

    serve(aiohttp_server(app_of(web.get("/", member))), client)


def test_chat_room_of_streamed_responses(serve):
    room, over = [], asyncio.Event()

    async def listen(request):
        response = web.StreamResponse()
        await response.prepare(request)
        room.append(response)
        await response.write(b"joined\n")
        await over.wait()
        return response

    async def say(request):
        if not (line := await request.read()):
            over.set()
        for other in room if line else ():
            await other.write(line + b"\n")
        return web.Response()

    def member(client, response):
        async def receive():
            return (await response.content.readline()).decode().removesuffix("\n")

        return lambda text: body_of(client.post("/", data=text)), receive

    async def client(port):
        async with session(port) as listener, session(port) as speaker:
            responses = [await listener.get("/") for _ in range(Chat.MEMBERS)]
            await Chat.play([member(speaker, response) for response in responses])
            await body_of(speaker.post("/"))
            return {await response.read() for response in responses}

    assert serve(aiohttp_server(app_of(web.get("/", listen), web.post("/", say))), client) == {b""}


def test_send_to_a_stuck_websocket_waits_for_nothing(service):
    trap, stuck = Trap(), []

    async def victim(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.receive()
        stuck.append(socket)
        trap.enter()
        return socket

    async def tell(request):
        await stuck[0].send_str("news")
        return web.Response(text="sent")

    async def client(port):
        async with session(port) as client, client.ws_connect("/") as socket:
            await socket.send_str("stick")
            await trap.caught_one()
            answers = [await body_of(client.post("/")), await socket.receive_str()]
            trap.open()
            return answers

    app = app_of(web.get("/", victim), web.post("/", tell))
    assert service(aiohttp_server(app), client) == [b"sent", "news"]


def test_disconnect_cancels_the_handler(serve):
    began, cancelled = ([threading.Event() for _ in range(8)] for _ in range(2))

    async def wait(request):
        number = int(request.match_info["number"])
        began[number].set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled[number].set()
            raise

    async def one(number, writer):
        writer.write(b"GET /%d HTTP/1.1\r\nHost: test\r\n\r\n" % number)
        await happened(began[number])
        writer.close()
        await happened(cancelled[number])

    async def client(port):
        async with connected(port, len(began)) as pairs:
            await asyncio.gather(*(one(n, writer) for n, (_, writer) in enumerate(pairs)))

    serve(aiohttp_server(app_of(web.get("/{number}", wait)), handler_cancellation=True), client)


def test_graceful_shutdown_under_load(serve):
    sockets, busy = [], [threading.Event() for _ in range(8)]

    async def quick(request):
        await asyncio.sleep(0)
        return web.Response(text="ok")

    async def echo(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        sockets.append(socket)
        with contextlib.suppress(ConnectionError):
            async for message in socket:
                await socket.send_str(message.data)
        return socket

    async def on_shutdown(app):
        await asyncio.gather(*(socket.close(code=1001) for socket in sockets))

    async def requests(client, event):
        with pytest.raises(aiohttp.ClientConnectionError):
            while True:
                assert await body_of(client.post("/")) == b"ok"
                event.set()

    async def idles(client, event):
        async with client.ws_connect("/") as socket:
            await socket.send_str("hello")
            assert await socket.receive_str() == "hello"
            event.set()
            assert (await socket.receive()).data == 1001

    async def client(port):
        async with session(port) as client:
            await asyncio.gather(
                *(requests(client, event) for event in busy[:5]),
                *(idles(client, event) for event in busy[5:]),
            )

    @contextlib.asynccontextmanager
    async def server():
        async def until_busy():
            app = app_of(web.post("/", quick), web.get("/", echo))
            app.on_shutdown.append(on_shutdown)
            async with aiohttp_server(app, shutdown_timeout=1) as port:
                ready.set_result(port)
                for event in busy:
                    await happened(event)

        ready = asyncio.get_running_loop().create_future()
        async with asyncio.TaskGroup() as group:
            group.create_task(until_busy())
            yield await ready

    serve(server(), client)
