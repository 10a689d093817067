"""A task that depends on its thread stays there, while the tasks around it are stolen."""

import asyncio
import bdb
import threading
import time
import types

import aiohttp
import django
import filelock
import pytest
import structlog.threadlocal
from asgiref.local import Local
from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.http import JsonResponse
from django.test import override_settings
from django.urls import path
from django.utils import translation
from sqlalchemy import orm
from sqlalchemy.util import await_only, greenlet_spawn

from tests.service.support import (
    HOST,
    WORKERS,
    Meeting,
    Uvicorn,
    answering,
    asking,
    needs_free_frameworks,
)

CONNECTIONS = 3 * WORKERS


async def jostle(number):
    """Keeps workers busy unevenly, so that strands move. Returns the threads that it ran on."""
    threads = set()
    for turn in range(8):
        time.sleep(0.003 * ((number + turn) % 4 == 0))
        await asyncio.sleep(0.001 * (turn % 2))
        threads.add(threading.get_ident())
    return threads


def test_task_with_no_pin_moves(service):
    """Otherwise the tests below could not fail."""

    async def handler(number):
        return len(await jostle(number))

    assert max(service(answering(handler), asking(CONNECTIONS, 2))) > 1


def test_task_stays_while_it_is_in_a_greenlet(serve):
    def in_greenlet(number):
        return len(await_only(jostle(number)) | {threading.get_ident()})

    async def handler(number):
        return await greenlet_spawn(in_greenlet, number)

    assert set(serve(answering(handler), asking(CONNECTIONS, 2))) == {1}


def test_cancellation_reaches_a_greenlet_on_its_thread(serve):
    def in_greenlet(threads):
        threads.add(threading.get_ident())
        try:
            await_only(asyncio.Event().wait())
        finally:
            threads.add(threading.get_ident())

    async def handler(number):
        task = asyncio.create_task(greenlet_spawn(in_greenlet, threads := set()))
        await jostle(number)
        task.cancel()
        await asyncio.wait([task])
        return [task.cancelled(), len(threads)]

    assert serve(answering(handler), asking(CONNECTIONS)) == [[True, 1]] * CONNECTIONS


def test_pin_of_a_greenlet_ends_with_it(service):
    async def handler(number):
        await greenlet_spawn(lambda: await_only(asyncio.sleep(0)))
        return len(await jostle(number))

    assert max(service(answering(handler), asking(CONNECTIONS, 2))) > 1


@needs_free_frameworks
def test_greenlets_run_side_by_side(service):
    meet = Meeting()

    def in_greenlet():
        thread = meet()  # From here each is pinned to a worker of its own.
        await_only(asyncio.sleep(0))
        return meet() == thread

    async def handler(_):
        return await greenlet_spawn(in_greenlet)

    assert service(answering(handler), asking(WORKERS)) == [True] * WORKERS


@pytest.mark.parametrize("thread_critical", [False, True])
def test_local_keeps_its_value_for_a_task_and_its_children(serve, thread_critical):
    local = Local(thread_critical)

    async def read(number):
        await jostle(number)
        return getattr(local, "value", None)

    async def handler(number):
        local.value = number
        return [await read(number), *await asyncio.gather(read(number + 1), read(number + 2))]

    assert serve(answering(handler), asking(CONNECTIONS)) == [[n] * 3 for n in range(CONNECTIONS)]


def test_local_crosses_to_a_thread_and_back(serve):
    local = Local()

    async def innermost(number):
        await jostle(number)
        local.value += 1

    def on_a_thread(number):
        local.value = number
        async_to_sync(innermost)(number)

    async def handler(number):
        await sync_to_async(on_a_thread, thread_sensitive=False)(number)
        await jostle(number)
        return getattr(local, "value", None)

    assert serve(answering(handler), asking(CONNECTIONS)) == [n + 1 for n in range(CONNECTIONS)]


def test_file_lock_is_released_by_the_task_that_took_it(serve, tmp_path):
    async def handler(number):
        with filelock.FileLock(tmp_path / str(number)) as lock:
            await jostle(number)
            held = lock.is_locked
        with filelock.FileLock(tmp_path / str(number), timeout=0):
            return held

    assert serve(answering(handler), asking(CONNECTIONS)) == [True] * CONNECTIONS


def test_scoped_session_stays_the_same_for_a_task(serve):
    sessions = orm.scoped_session(orm.sessionmaker())

    async def handler(number):
        before = sessions()
        await jostle(number)
        return sessions() is before

    assert serve(answering(handler), asking(CONNECTIONS)) == [True] * CONNECTIONS


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_structlogs_thread_local_context_stays_with_a_task(serve):
    async def handler(number):
        structlog.threadlocal.bind_threadlocal(**{f"key{number}": number})
        await jostle(number)
        value = structlog.threadlocal.get_threadlocal().get(f"key{number}")
        structlog.threadlocal.unbind_threadlocal(f"key{number}")
        return value

    assert serve(answering(handler), asking(CONNECTIONS)) == list(range(CONNECTIONS))


def test_task_stays_with_its_debugger(serve):
    async def handler(number):
        if number:
            return await jostle(number) and 1
        debugger, thread = bdb.Bdb(), threading.get_ident()
        debugger.reset()
        debugger.set_trace()
        debugger.set_continue()
        return len({thread}.union(*[await jostle(turn) for turn in range(3)]))

    assert serve(answering(handler), asking(CONNECTIONS)) == [1] * CONNECTIONS


def only_sync_middleware(get_response):
    return lambda request: get_response(request)


@pytest.mark.parametrize("more", [[], [f"{__name__}.only_sync_middleware"]], ids=["async", "mixed"])
def test_each_django_request_keeps_its_language(serve, more):
    words = {"de": "Ja", "fr": "Oui", "es": "Sí", "en": "Yes"}

    def sync_view(request, number):
        return JsonResponse({"word": translation.gettext("Yes")})

    async def async_view(request, number):
        await jostle(number)
        return sync_view(request, number)

    async def one(client, number):
        language = list(words)[number % len(words)]
        url = f"/{'async' if number % 3 else 'sync'}/{number}"
        async with client.get(url, headers={"Accept-Language": language}) as response:
            assert await response.json() == {"word": words[language]}
            assert response.headers["Content-Language"] == language

    async def client(port):
        connector = aiohttp.TCPConnector(limit=CONNECTIONS)
        async with aiohttp.ClientSession(f"http://{HOST}:{port}", connector=connector) as client:
            await asyncio.gather(*(one(client, number) for number in range(3 * CONNECTIONS)))

    if not settings.configured:
        settings.configure(ALLOWED_HOSTS=[HOST], LOGGING_CONFIG=None)
        django.setup(set_prefix=False)  # A Local in this context would pin later tests' tasks.
    urls = types.ModuleType("urls")
    urls.urlpatterns = [
        path("sync/<int:number>", sync_view),
        path("async/<int:number>", async_view),
    ]
    middleware = ["django.middleware.locale.LocaleMiddleware", *more]
    with override_settings(ROOT_URLCONF=urls, MIDDLEWARE=middleware):
        serve(Uvicorn(ASGIHandler(), lifespan="off"), client)
