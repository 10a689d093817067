"""FastAPI with SQLAlchemy, Jinja and httpx. test_frameworks.py says what the comments mean."""

import asyncio
import collections
import contextlib
import contextvars
import functools
import itertools
import sqlite3
import threading
import time
from typing import Annotated

import httpx
import jinja2
import numpy
from fastapi import BackgroundTasks, Depends, FastAPI, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

import wsloop


class Totals(BaseModel):
    orders: int = 0


class Bucket:
    def __init__(self):
        self.tokens = 100

    def take(self):
        self.tokens -= 1  # race


hits, totals, bucket, histogram = collections.Counter(), Totals(), Bucket(), numpy.zeros(4)
cache, audit, timings, guarded, settings = {}, [], [], {"n": 0, "sync": 0, "serial": 0}, {}
lock, thread_lock, jobs, ids = asyncio.Lock(), threading.Lock(), asyncio.Queue(), itertools.count()
request_id = contextvars.ContextVar("request_id")
database = sqlite3.connect(":memory:")
sync_visits = renders = 0
model = checked_twice = None


@contextlib.asynccontextmanager
async def lifespan(app):
    async def drain():
        while True:
            job = await jobs.get()
            job["done"] = True
            finished.append(job)
            jobs.task_done()

    finished = []
    settings["greeting"] = "hello"
    app.state.visits = app.state.queries = 0
    engine = create_async_engine("sqlite+aiosqlite:///app.db")
    app.state.sessions = async_sessionmaker(engine)
    worker = asyncio.create_task(drain())
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json={"rate": 1}))
    async with httpx.AsyncClient(transport=transport) as app.state.client:
        yield
    await jobs.join()
    worker.cancel()
    print(len(finished), dict(guarded), app.state.visits)
    await engine.dispose()
    database.close()  # race


app = FastAPI(lifespan=lifespan)


async def get_session():
    async with app.state.sessions() as session:
        yield session


Session = Annotated[AsyncSession, Depends(get_session)]


@app.middleware("http")
async def timed(request, call_next):
    request.state.began = time.monotonic()
    request_id.set(next(ids))
    response = await call_next(request)
    response.headers["x-user"] = getattr(request.state, "user", "nobody")
    timings.append(time.monotonic() - request.state.began)  # race
    return response


@app.get("/counter")
async def counter(request: Request):
    hits[request.url.path] += 1  # race


@app.get("/state")
async def state(request: Request):
    request.app.state.visits += 1  # race


@app.get("/pydantic")
async def pydantic_model():
    totals.orders += 1  # race


@app.get("/limit")
async def rate_limit():
    bucket.take()


@app.get("/cache")
async def cached():
    if "rates" not in cache:  # race
        cache["rates"] = (await app.state.client.get("http://mock/")).json()  # race


@app.get("/between-queries")
async def between_queries(session: Session):
    await session.execute(text("select 1"))
    app.state.queries += 1  # race
    await session.execute(text("select 2"))


@app.get("/sync")
def in_a_thread():
    global sync_visits
    sync_visits += 1  # race


@app.get("/background")
async def background(tasks: BackgroundTasks):
    async def record():
        audit.append("sent")  # race

    tasks.add_task(record)


@app.get("/sqlite")
async def thread_bound():
    database.execute("select 1")  # race


@app.get("/children")
async def children():
    found = []

    async def look(n):
        await asyncio.sleep(0)
        found.append(n)  # race in whole-app mode

    await asyncio.gather(look(1), look(2))
    return found


def counted(value):
    global renders
    renders += 1  # race in service mode
    return value


environment = jinja2.Environment()
environment.filters["counted"] = counted


@app.get("/filter")
async def template_filter():
    return environment.from_string("{{ 1 + n | counted }}").render(n=1)


@app.get("/numpy")
async def compiled_object():
    histogram[0] += 1  # missed


@app.get("/by-request")
async def key_of_this_request():
    cache[request_id.get()] = "mine"
    return cache.pop(request_id.get())


@app.get("/locked")
async def locked():
    async with lock:
        guarded["n"] += 1


@app.get("/sync-locked")
def locked_in_a_thread():
    with thread_lock:
        guarded["sync"] += 1


@app.get("/serial")
@wsloop.serial
async def serial():
    guarded["serial"] += 1


@app.get("/lazy")
async def lazily_loaded():
    global model
    async with lock:
        if model is None:
            model = {"weights": [1, 2]}
            await asyncio.sleep(0)
            model["weights"].append(3)
    return sum(model["weights"])


@app.get("/checked-twice")
async def double_checked():
    global checked_twice
    if checked_twice is None:  # false alarm
        async with lock:
            checked_twice = checked_twice or 1  # false alarm


@functools.lru_cache
def table():
    squares = {}
    for n in range(5):
        squares[n] = n * n
    return squares


@app.get("/lru-cache")
async def memoised():
    return table()[2]


@app.get("/enqueue")
async def enqueue():
    job = {}
    job["id"] = request_id.get()
    await jobs.put(job)


async def authenticate(request: Request):
    request.state.user = "ada"


@app.get("/per-request", dependencies=[Depends(authenticate)])
def per_request(request: Request):
    return f"{settings['greeting']}, {request.state.user}"


@app.get("/stream")
async def stream():
    sent = []

    async def chunks():
        for n in range(3):
            sent.append(n)
            yield str(len(sent))

    return StreamingResponse(chunks())


@app.get("/fan-out")
async def fan_out():
    async def fetch(n):
        rates[n] = (await app.state.client.get("http://mock/")).json()["rate"]

    rates = {}
    async with asyncio.TaskGroup() as group:
        for n in range(3):
            group.create_task(fetch(n))
    return sum(rates.values())
