"""Django in one file, with async views and two of its usual middleware classes."""

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.urls import path

from . import shop

settings.configure(
    ROOT_URLCONF=__name__,
    SECRET_KEY="only for a benchmark",
    ALLOWED_HOSTS=["127.0.0.1"],
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.middleware.common.CommonMiddleware",
    ],
    TEMPLATES=[
        {"BACKEND": "django.template.backends.django.DjangoTemplates", "DIRS": [shop.TEMPLATES]}
    ],
)


async def page(request: HttpRequest) -> HttpResponse:
    return render(request, "books.html", {"title": "Books", "books": shop.books()})


async def empty(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"ok": True})


urlpatterns = [path("page", page), path("empty", empty)]
app = get_asgi_application()
