"""Connections share asyncio's objects, clients and pools, while requests time out.

Every third request is given next to no time, so that it is cancelled at some point on its way.
"""

import asyncio
import contextlib
import os

import aiohttp
import asyncpg
import httpx
import pytest
import redis.asyncio
import sqlalchemy
from aiohttp import web
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

from tests.service.support import (
    HOST,
    Overlaps,
    Trap,
    aiohttp_server,
    answering,
    ask,
    asking,
    connected,
    dawdle,
)

CONNECTIONS, TIMES = 8, 15
REQUESTS = CONNECTIONS * TIMES
CANCELLED_CONNECT = "unexpected connection_lost() call"  # asyncpg leaves it in a Future.


def hurried(function):
    """Answers None if time ran out. Each way to cancel a request takes its turn."""

    async def handler(number):
        if number % 3:
            return await function(number)
        seconds = number % 7 * 0.0005
        with contextlib.suppress(TimeoutError):
            if number % 2:
                return await asyncio.wait_for(function(number), seconds)
            async with asyncio.timeout(seconds):
                return await function(number)
        return None

    return handler


def check(answers, expected):
    assert len(answers) == REQUESTS
    assert None in answers
    for number, answer in enumerate(answers):
        assert answer == expected(number) or (answer is None and number % 3 == 0)


@pytest.mark.parametrize("kind", [asyncio.Lock, asyncio.Semaphore, asyncio.Condition])
def test_lock_excludes_and_is_never_lost(serve, kind):
    lock, overlaps, holder = kind(), Overlaps(), []

    async def exclusive(number):
        async with lock:
            holder[:] = [number]
            overlaps.visit()
            await asyncio.sleep(0)
            return holder[0]

    check(serve(answering(hurried(exclusive)), asking(CONNECTIONS, TIMES)), lambda n: n)
    assert (overlaps.count, lock.locked()) == (0, False)


def test_queue_gives_each_item_once(serve):
    queue, taken, each = asyncio.Queue(2), [], 60

    async def handler(number):
        for item in range(number * each, (number + 1) * each):
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(item % 3 * 0.0002):
                        if number % 2:
                            await queue.put(item)
                        else:
                            taken.append(await queue.get())
                        break

    serve(answering(handler), asking(CONNECTIONS))
    assert sorted(taken) == [n for n in range(CONNECTIONS * each) if n // each % 2]


def test_connections_await_one_future_and_one_task(serve):
    rounds, barrier, shared = 40, asyncio.Barrier(CONNECTIONS), {}

    async def compute(value):
        await asyncio.sleep(0)
        return value

    async def handler(number):
        total = 0
        for turn in range(rounds):
            if mine := turn % CONNECTIONS == number:
                future = asyncio.get_running_loop().create_future()
                shared[turn] = future, asyncio.create_task(compute(turn))
            await barrier.wait()
            future, task = shared[turn]
            if mine:
                future.set_result(turn)
            total += await future + await task
        return total

    assert serve(answering(handler), asking(CONNECTIONS)) == [2 * sum(range(rounds))] * CONNECTIONS


def test_connections_hand_work_to_a_task_of_the_main_program(serve):
    queue = asyncio.Queue()

    async def doubler():
        while True:
            number, reply = await queue.get()
            with contextlib.suppress(asyncio.InvalidStateError):
                reply.set_result(2 * number)

    async def double(number):
        reply = asyncio.get_running_loop().create_future()
        await queue.put((number, reply))
        return await reply

    @contextlib.asynccontextmanager
    async def server():
        task = asyncio.create_task(doubler())
        async with answering(hurried(double)) as port:
            yield port
        assert task.cancel()

    check(serve(server(), asking(CONNECTIONS, TIMES)), lambda n: 2 * n)


def test_pooled_connection_does_not_belong_to_the_request_that_opened_it(service):
    trap, pool = Trap(), []

    async def handler(request):
        if request == "use":
            return await ask(pool[0], "echo")
        if request != "echo":
            pool.append(await asyncio.open_connection(HOST, request))
            trap.enter()
            pool[0][1].close()
        return request

    async def client(port):
        async with connected(port, 2) as [opener, user]:
            opening = asyncio.create_task(ask(opener, port))
            await trap.caught_one()
            answer = await ask(user, "use")
            trap.open()
            await opening
            return answer

    assert service(answering(handler), client) == "echo"


def text_for(number):
    return f"{number} " * (30_000 if number % 10 == 1 else 10)


@pytest.mark.parametrize("library", ["httpx", "aiohttp"])
def test_http_client(serve, library):
    """Its upstream is on the same loop, so aiohttp's streams serve a client and a server."""

    async def echo(request):
        try:
            return web.Response(body=await request.read())
        except ConnectionError:
            return web.Response(status=400)

    @contextlib.asynccontextmanager
    async def server():
        app = web.Application()
        app.router.add_post("/", echo)
        async with contextlib.AsyncExitStack() as stack:
            url = f"http://{HOST}:{await stack.enter_async_context(aiohttp_server(app))}/"
            if library == "httpx":
                client = httpx.AsyncClient(trust_env=False, verify=False, timeout=None)
            else:
                client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=4))
            await stack.enter_async_context(client)

            async def fetch(number):
                text = text_for(number)
                if library == "httpx":
                    return (await client.post(url, content=text)).text == text
                async with client.post(url, data=text) as response:
                    chunks = [chunk async for chunk in response.content.iter_chunked(20_000)]
                return b"".join(chunks).decode() == text

            yield await stack.enter_async_context(answering(hurried(fetch)))

    check(serve(server(), asking(CONNECTIONS, TIMES)), lambda _: True)


def test_redis_client(serve, redis_url):
    key = f"wsloop-test-{os.getpid()}"

    @contextlib.asynccontextmanager
    async def server():
        pool = redis.asyncio.BlockingConnectionPool.from_url(redis_url, max_connections=4)
        async with redis.asyncio.Redis.from_pool(pool) as client:

            async def store(number):
                await client.hset(key, number, number * number)
                async with client.pipeline() as pipeline:
                    value, _ = await pipeline.hget(key, number).hdel(key, number).execute()
                return int(value)

            async with answering(hurried(store)) as port:
                yield port
            await client.delete(key)

    check(serve(server(), asking(CONNECTIONS, TIMES)), lambda n: n * n)


def test_asyncpg_pool(serve, postgres_dsn, expected_errors):
    expected_errors.append(CANCELLED_CONNECT)

    @contextlib.asynccontextmanager
    async def server():
        async with asyncpg.create_pool(postgres_dsn, min_size=0, max_size=3) as pool:

            async def total(number):
                async with pool.acquire() as connection:
                    rows = await connection.fetch("select generate_series(0, $1) as n", number)
                    dawdle()
                    return sum(row["n"] for row in rows)

            async with answering(hurried(total)) as port:
                yield port

    check(serve(server(), asking(CONNECTIONS, TIMES)), lambda n: sum(range(n + 1)))


@pytest.mark.parametrize("hurry", [False, True], ids=["in peace", "with timeouts"])
def test_sqlalchemy_pool(serve, postgres_dsn, expected_errors, hurry):
    """The mappers, the pool and the dialect are all first used by several requests at once."""

    class Base(orm.DeclarativeBase):
        pass

    class Parent(Base):
        __tablename__ = f"wsloop_parents_{os.getpid()}"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        children = orm.relationship("Child")

    class Child(Base):
        __tablename__ = f"wsloop_children_{os.getpid()}"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        value: orm.Mapped[int]
        parent_id: orm.Mapped[int] = orm.mapped_column(sqlalchemy.ForeignKey(Parent.id))

    url = sqlalchemy.make_url(postgres_dsn).set(drivername="postgresql+asyncpg")
    engine = create_async_engine(url, pool_size=3, max_overflow=1)
    sessions = async_sessionmaker(engine)
    if hurry:  # The pool logs each cancellation that interrupts the return of a connection.
        expected_errors += [CANCELLED_CONNECT, "asyncio.exceptions.CancelledError"]

    async def store(number):
        async with sessions.begin() as session:
            session.add(Parent(id=number, children=[Child(value=number + k) for k in range(3)]))
        async with sessions() as session:
            options = [orm.selectinload(Parent.children)]
            parent = await session.get(Parent, number, options=options)
            return sum(child.value for child in parent.children)

    @contextlib.asynccontextmanager
    async def server():
        admin = create_async_engine(url, poolclass=sqlalchemy.NullPool)
        async with admin.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
        try:
            async with answering(hurried(store) if hurry else store) as port:
                yield port
            async with contextlib.AsyncExitStack() as stack:  # No place in the pool was lost.
                for _ in range(4):
                    await stack.enter_async_context(engine.connect())
        finally:
            await engine.dispose()
            async with admin.begin() as connection:
                await connection.run_sync(Base.metadata.drop_all)

    answers = serve(server(), asking(CONNECTIONS, TIMES))
    if hurry:
        check(answers, lambda n: 3 * n + 3)
    else:
        assert answers == [3 * n + 3 for n in range(REQUESTS)]
