"""Parallel tasks share real clients, pools and servers, none of which knows about threads."""

import asyncio
import contextlib
import os
import socket
import threading

import aiohttp
import anyio
import fastapi
import httpx
import pytest
import uvicorn
from aiohttp import web

TASKS = 8
ROUNDS = int(os.environ.get("GUARD_ROUNDS", "125"))  # For each task.

pytestmark = pytest.mark.slow


def locked():
    return asyncio.get_running_loop()._home.lock.held()


def spin():
    return sum(range(3000))


@contextlib.asynccontextmanager
async def doubling_server(seen_locked):
    async def double(request):
        number = int(request.match_info["number"])
        seen_locked.add(locked())
        return web.Response(text=str(2 * number))

    app = web.Application()
    app.router.add_get("/{number}", double)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def share(mode, connect, double):
    """Every task asks one shared client to double numbers of its own."""

    async def main():
        async with connect() as client:

            async def ask(index):
                answers = []
                for number in range(index * ROUNDS, (index + 1) * ROUNDS):
                    answers.append(await double(client, number))
                    assert not locked()
                    spin()
                return answers

            return [answer for answers in await mode.together(ask, TASKS) for answer in answers]

    assert mode.run(main()) == list(range(0, 2 * TASKS * ROUNDS, 2))


def test_one_aiohttp_session(mode):
    @contextlib.asynccontextmanager
    async def connect():
        connector = aiohttp.TCPConnector(limit=3)
        async with (
            doubling_server(set()) as url,
            aiohttp.ClientSession(url, connector=connector) as session,
        ):
            yield session

    async def double(session, number):
        async with session.get(f"/{number}") as response:
            return int(await response.text())

    share(mode, connect, double)


def test_one_httpx_client(mode):
    @contextlib.asynccontextmanager
    async def connect():
        limits = httpx.Limits(max_connections=3)
        async with (
            doubling_server(set()) as url,
            httpx.AsyncClient(base_url=url, limits=limits, trust_env=False, timeout=30) as client,
        ):
            yield client

    async def double(client, number):
        return int((await client.get(f"/{number}")).text)

    share(mode, connect, double)


def test_one_asyncpg_pool(mode, postgres_dsn):
    import asyncpg

    async def double(pool, number):
        async with pool.acquire() as connection, connection.transaction():
            return await connection.fetchval("select 2 * $1::int", number)

    share(mode, lambda: asyncpg.create_pool(postgres_dsn, min_size=1, max_size=3), double)


def test_one_redis_client(mode, redis_url):
    import redis.asyncio

    async def double(client, number):
        await client.set(f"guard:{number}", number)
        return await client.incrby(f"guard:{number}", number)

    share(mode, lambda: redis.asyncio.from_url(redis_url), double)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_one_sqlalchemy_engine(mode, database, request, tmp_path):
    import sqlalchemy
    from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

    url = f"sqlite+aiosqlite:///{tmp_path}/test.db"
    if database == "postgresql":
        url = request.getfixturevalue("postgres_dsn").replace("://", "+asyncpg://")

    @contextlib.asynccontextmanager
    async def connect():
        engine = create_async_engine(url, pool_size=3, max_overflow=0)
        try:
            yield engine
        finally:
            await engine.dispose()

    async def double(engine, number):
        async with AsyncSession(engine) as session:
            return await session.scalar(sqlalchemy.select(sqlalchemy.literal(number) * 2))

    share(mode, connect, double)


def test_anyio_task_groups_shields_and_limiters(mode):
    async def main():
        limiter, inside, crowds = anyio.CapacityLimiter(2), set(), []

        async def child(cleaned):
            try:
                spin()
                await anyio.sleep_forever()
            finally:
                spin()
                with anyio.CancelScope(shield=True):
                    async with limiter:
                        inside.add(task := asyncio.current_task())
                        await anyio.sleep(0)
                        crowds.append(len(inside))
                        inside.remove(task)
                    cleaned.append(1)

        async def parent(_):
            cleaned = []
            for _ in range(ROUNDS):
                async with anyio.create_task_group() as group:
                    group.start_soon(child, cleaned)
                    group.start_soon(child, cleaned)
                    await anyio.sleep(0)
                    group.cancel_scope.cancel()
                    spin()
            return len(cleaned)

        return await mode.together(parent, TASKS), max(crowds)

    assert mode.run(main()) == ([2 * ROUNDS] * TASKS, 2)


@pytest.mark.parametrize("mode", ["whole-app"], indirect=True)
def test_aiohttp_handler_that_never_awaits_is_parallel(mode):
    seen_locked = set()

    async def main():
        async with doubling_server(seen_locked) as url, aiohttp.ClientSession(url) as session:
            return await (await session.get("/21")).text()

    assert mode.run(main()) == "42"
    assert seen_locked == {False}


@pytest.mark.parametrize("mode", ["whole-app"], indirect=True)
def test_fastapi_features(mode):
    events, meeting = [], threading.Barrier(3, timeout=20)

    @contextlib.asynccontextmanager
    async def lifespan(app):
        events.append("startup")
        yield {"factor": 2}
        events.append("shutdown")

    async def async_resource():
        yield 1
        events.append("async closed")

    def sync_resource():
        yield 1
        events.append("sync closed")

    async def note():
        events.append("background")

    app = fastapi.FastAPI(lifespan=lifespan)
    resources = [fastapi.Depends(async_resource), fastapi.Depends(sync_resource)]

    @app.get("/meet")
    async def meet():
        return meeting.wait()

    @app.get("/async/{number}", dependencies=resources)
    async def in_task(number: int, request: fastapi.Request, after: fastapi.BackgroundTasks):
        after.add_task(note)
        answer = number * request.state.factor
        return None if locked() else answer

    @app.get("/sync/{number}", dependencies=resources)
    def in_thread(number: int, after: fastapi.BackgroundTasks):
        after.add_task(note)
        return number * 2

    async def load(server, url):
        async with aiohttp.ClientSession(url) as session:

            async def get(path):
                async with session.get(path) as response:
                    return await response.json()

            async def ask(index):
                kind = "async" if index % 2 else "sync"
                return [await get(f"/{kind}/{number}") for number in range(ROUNDS)]

            try:
                met = await asyncio.gather(*[get("/meet") for _ in range(3)])
                return sorted(met), await mode.together(ask, TASKS)
            finally:
                server.should_exit = True

    async def main():
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
        client = mode.start(load(server, f"http://127.0.0.1:{listener.getsockname()[1]}"))
        await server.serve([listener])
        return await client

    assert mode.run(main()) == ([0, 1, 2], [list(range(0, 2 * ROUNDS, 2))] * TASKS)
    assert (events[0], events[-1]) == ("startup", "shutdown")
    for event in ("async closed", "sync closed", "background"):
        assert events.count(event) == TASKS * ROUNDS
