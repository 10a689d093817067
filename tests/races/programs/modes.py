"""What each mode would run side by side."""

import asyncio
import socket
import types

import wsloop
from tests.races.programs import case
from tests.races.programs.orders import new_state, several


@case
async def serial_code():
    state = new_state()

    async def child():
        state.n += 1

    @wsloop.serial
    async def bump():
        state.n += 1
        asyncio.get_running_loop().call_soon(callback)
        await several(child)

    def callback():
        state.n += 1

    async def work():
        await bump()

    await asyncio.gather(*(wsloop.spawn(work()) for _ in range(3)), bump())
    state.n += 1


@case
async def serial_code_beside_parallel_code():
    state = new_state()

    @wsloop.serial
    async def store():
        state.n += 1  # race

    async def load():
        return state.n  # race

    await asyncio.gather(store(), load())


@case
async def one_function_with_the_lock_and_without():
    state = new_state()

    def bump():
        state.n += 1  # race

    async def work():
        bump()

    task = asyncio.create_task(work())
    asyncio.get_running_loop().call_soon(bump)
    await task


@case
async def calls_into_asyncio_keep_the_lock_until_an_await():
    state, jobs = new_state(), asyncio.Queue()

    async def work():
        jobs.put_nowait(1)
        state.n += 1
        await jobs.put(1)
        state.later = 1  # race

    await several(work)


@case(parallel="auto")
async def the_default_mode_moves_only_what_is_marked():
    state = new_state()

    async def ordinary():
        state.a = 1

    async def spawned():
        state.b = 1  # race
        await asyncio.create_task(ordinary())

    @wsloop.parallel
    async def marked():
        state.c = 1  # race

    await several(ordinary)
    await several(lambda: wsloop.spawn(spawned()))
    await several(marked)


@case(parallel=False)
async def one_thread():
    state = new_state()

    async def work():
        state.n += 1

    await several(lambda: wsloop.spawn(work()))


@case(parallel=["tests.races.programs.orders"])
async def a_module_that_is_not_named():
    state = new_state()

    async def work():
        state.n += 1

    await several(work)


@case(serial=[__name__])
async def a_module_that_is_serial():
    state = new_state()

    async def work():
        state.n += 1

    await several(work)


async def serve_twice(handle):
    async def visit(address):
        reader, writer = await asyncio.open_connection(*address)
        await reader.read()
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        address = server.sockets[0].getsockname()
        await asyncio.gather(visit(address), visit(address))


@case(service=True)
async def one_connections_tasks_never_overlap():
    everyones = new_state()

    async def handle(reader, writer):
        own = types.SimpleNamespace(n=0, spawned=0)

        async def child():
            own.n += 1

        async def spawned():
            own.spawned += 1  # race

        await several(child)
        await several(lambda: wsloop.spawn(spawned()))
        everyones.n += 1  # race
        writer.close()

    await serve_twice(handle)


@case
async def outside_service_mode_they_do():
    async def handle(reader, writer):
        own = new_state()

        async def child():
            own.n += 1  # race

        await several(child)
        writer.close()

    await serve_twice(handle)


async def connect_twice(protocol):
    loop = asyncio.get_running_loop()
    async with await loop.create_server(protocol, "127.0.0.1", 0) as server:
        address = server.sockets[0].getsockname()
        for reader, writer in [await asyncio.open_connection(*address) for _ in range(2)]:
            await reader.read()
            writer.close()


@case
async def protocols_hold_the_loop_lock():
    state = new_state()

    class Counts(asyncio.Protocol):
        def connection_made(self, transport):
            state.n += 1
            transport.close()

    await connect_twice(Counts)


@case(service=True)
async def but_not_in_service_mode():
    state = new_state()

    class Counts(asyncio.Protocol):
        def connection_made(self, transport):
            state.n += 1  # race
            transport.close()

    await connect_twice(Counts)


@case(service=True)
async def a_client_of_ones_own_belongs_to_the_connection():
    async def handle(reader, writer):
        own, ended = new_state(), asyncio.Event()

        class Client(asyncio.Protocol):
            def connection_lost(self, error):
                own.n += 1
                ended.set()

        ours, theirs = socket.socketpair()
        await asyncio.get_running_loop().create_connection(Client, sock=ours)
        theirs.close()
        own.n += 1
        await ended.wait()
        writer.close()

    await serve_twice(handle)
