"""aiohttp's server. test_frameworks.py says what the comments mean."""

import asyncio
import collections
import random
import socket
import sys

from aiohttp import web

from wsloop import sync

routes = web.RouteTableDef()
STATS = web.AppKey("stats", dict)
members, recent, deck = set(), collections.deque(maxlen=10), [1, 2, 3]
guests, sessions, config = set(), {}, {"version": 0}
lock, rwlock, limit = asyncio.Lock(), sync.RwLock(), asyncio.Semaphore(5)
publisher, latest = sync.watch({"price": 0})


@web.middleware
async def identify(request, handler):
    request["user"] = "ada"
    return await handler(request) or web.Response(text=request["user"])


@routes.get("/stats")
async def stats(request):
    request.app[STATS]["requests"] += 1  # race


@routes.get("/room")
async def room(request):
    members.add(request.transport)  # race
    try:
        for member in members:  # race
            assert member is not None
    finally:
        members.discard(request.transport)  # race


@routes.get("/limited")
async def under_a_semaphore(request):
    async with limit:
        recent.append(request.path)  # race


@routes.get("/reload")
async def half_locked(request):
    async with lock:
        config["version"] += 1  # race


@routes.get("/version")
async def version(request):
    return web.json_response(config["version"])  # race


@routes.get("/shuffle")
async def changed_by_a_library(request):
    random.shuffle(deck)  # missed


@routes.get("/guarded-room")
async def guarded_room(request):
    async with lock:
        guests.add(request.transport)
        others = list(guests)
    assert others
    async with lock:
        guests.discard(request.transport)


@routes.get("/session")
async def session(request):
    async with rwlock.write():
        sessions.setdefault("ada", []).append(request.path)
    async with rwlock.read():
        return web.json_response(len(sessions["ada"]))


@routes.get("/publish")
async def publish(request):
    quote = dict(latest.borrow())
    quote["price"] += 1
    publisher.send(quote)


@routes.get("/thread")
async def in_a_thread(request):
    rows = [3, 1, 2]
    await asyncio.wait_for(asyncio.to_thread(lambda: rows.sort()), 10)
    return web.json_response(rows)


async def resources(app):
    app[STATS] = {"requests": 0}
    yield
    print(app[STATS], len(sessions))


if __name__ == "__main__":
    app = web.Application(middlewares=[identify])
    app.add_routes(routes)
    app.cleanup_ctx.append(resources)
    web.run_app(app, sock=socket.socket(fileno=int(sys.argv[1])))
