"""asyncpg and redis-py, against real servers."""

import asyncio
import uuid

import asyncpg
import pytest
import redis.asyncio

from tests.io.support import noise


def test_asyncpg(run, postgres_dsn):
    async def main():
        async with asyncpg.create_pool(postgres_dsn, min_size=2, max_size=4) as pool:
            squares = [pool.fetchval("select $1::int * $1", n) for n in range(40)]
            assert await asyncio.gather(*squares) == [n * n for n in range(40)]
            assert await pool.fetchval("select $1::bytea", noise(4 << 20)) == noise(4 << 20)
            async with pool.acquire() as connection:
                await copy_and_roll_back(connection)
                with pytest.raises(TimeoutError):  # It cancels through a second connection.
                    await connection.execute("select pg_sleep(50)", timeout=0.05)
                heard = asyncio.Queue()
                channel = f"c{uuid.uuid4().hex}"

                def listener(*notice):
                    heard.put_nowait(notice[-1])

                await connection.add_listener(channel, listener)
                await pool.execute("select pg_notify($1, 'news')", channel)
                assert await heard.get() == "news"
                await connection.remove_listener(channel, listener)

    async def copy_and_roll_back(connection):
        await connection.execute("create temporary table numbers (n int primary key)")
        await connection.copy_records_to_table("numbers", records=[(n,) for n in range(20_000)])
        with pytest.raises(asyncpg.UniqueViolationError):
            async with connection.transaction():
                await connection.executemany("insert into numbers values ($1)", [(-1,), (0,)])
        async with connection.transaction():
            cursor = connection.cursor("select n from numbers order by n", prefetch=5000)
            assert [row["n"] async for row in cursor] == list(range(20_000))

    run(main())


def test_redis(run, redis_url):
    key = uuid.uuid4().hex

    async def main():
        async with redis.asyncio.from_url(redis_url) as client:
            counts = await asyncio.gather(*(client.incr(key) for _ in range(40)))
            assert sorted(counts) == list(range(1, 41))
            pipeline = client.pipeline().set(key, noise(4 << 20)).get(key).delete(key)
            assert await pipeline.execute() == [True, noise(4 << 20), 1]
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.blpop(f"{key}-empty"), 0.02)
            popped, _ = await asyncio.gather(client.blpop(key), client.rpush(key, "item"))
            assert popped[1] == b"item"
            async with client.pubsub() as subscriber:
                await subscriber.subscribe(key)
                assert (await subscriber.get_message(timeout=30))["type"] == "subscribe"
                await client.publish(key, "news")
                assert (await subscriber.get_message(timeout=30))["data"] == b"news"

    run(main())
