"""aiohttp's server, with an asyncpg pool."""

from collections.abc import AsyncIterator

import asyncpg
from aiohttp import web

from . import shop

POOL = web.AppKey("pool", asyncpg.Pool)
QUERY = """
    select b.id, b.title, b.price, a.name as author
    from bench_books b join bench_authors a on a.id = b.author_id
    order by b.id limit $1
"""

routes = web.RouteTableDef()


@routes.get("/rows")
async def rows(request: web.Request) -> web.Response:
    records = await request.app[POOL].fetch(QUERY, shop.ROWS)
    return web.json_response([dict(record) for record in records])


@routes.get("/json")
async def as_json(request: web.Request) -> web.Response:
    return web.json_response(shop.books())


@routes.get("/empty")
async def empty(request: web.Request) -> web.Response:
    return web.json_response({"ok": True})


async def database(app: web.Application) -> AsyncIterator[None]:
    async with asyncpg.create_pool(shop.DSN, min_size=0, max_size=shop.POOL_SIZE) as app[POOL]:
        yield


def make_app() -> web.Application:
    app = web.Application()
    app.add_routes(routes)
    app.cleanup_ctx.append(database)
    return app
