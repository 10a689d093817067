"""Django, by ASGI. test_frameworks.py says what the comments mean."""

import threading

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.cache import cache
from django.core.signals import request_finished
from django.http import JsonResponse
from django.urls import path
from django.views import View

settings.configure(
    ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="x", MIDDLEWARE=[f"{__name__}.Remembers"]
)
counts, lock = {"async": 0, "sync": 0, "locked": 0, "finished": 0}, threading.Lock()


class Remembers:
    def __init__(self, get_response):
        self.get_response = get_response

    def __call__(self, request):
        request.seen = []
        self.last_path = request.path  # race
        response = self.get_response(request) or JsonResponse({})
        response["x-seen"] = len(request.seen)
        return response


async def coroutine(request):
    counts["async"] += 1  # race
    return JsonResponse({})


def function(request):
    counts["sync"] += 1  # race
    return JsonResponse({})


class Listing(View):
    rows = []  # noqa: RUF012

    def get(self, request):
        self.title = "Mine alone"
        self.rows.append(request.path)  # race
        return JsonResponse({})


def through_the_cache(request):
    cache.set("n", cache.get("n", 0) + 1)  # missed
    return JsonResponse({})


def locked(request):
    with lock:
        counts["locked"] += 1
    return JsonResponse({})


async def there_and_back(request):
    request.seen.append(1)
    await sync_to_async(lambda: request.seen.append(2))()
    return JsonResponse({"seen": request.seen})


def on_finished(**details):
    counts["finished"] += 1  # race


request_finished.connect(on_finished)
VIEWS = coroutine, function, Listing.as_view(), through_the_cache, locked, there_and_back
urlpatterns = [path(view.__name__, view) for view in VIEWS]
app = get_asgi_application()
