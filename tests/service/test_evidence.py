"""What the table says of each package: it is right on many threads, and runs outside the lock.

An exercise takes a function to call from deep inside the package, and returns one that serves a
number. The objects that it makes first are shared by all connections, as an app's are.
"""

import asyncio
import io
import json
import threading
from pathlib import Path

import aiosignal
import attrs
import filelock
import h11
import httptools
import jinja2
import markupsafe
import numpy
import pydantic
import pydantic_core
import pytest
import sqlalchemy
import structlog
import typing_extensions
import wrapt
import wsproto.connection
import wsproto.events
from django.dispatch import Signal
from fastapi import Depends, FastAPI
from fastapi.encoders import jsonable_encoder
from sqlalchemy import orm
from starlette.responses import JSONResponse

from tests.service.support import WORKERS, Meeting, answering, asking, dawdle, needs_free_frameworks
from wsloop._guard.packages import ENTRIES, Kind

FRAMEWORKS = {entry.distribution for entry in ENTRIES.values() if entry.kind is Kind.FRAMEWORK}
EXERCISES = {}
ELSEWHERE = {
    "aiohttp": "test_aiohttp.py",
    "asgiref": "test_pins.py",
    "python": "test_connections.py",
    "uvicorn": "test_asgi.py",
    "websockets": "test_asgi.py",
}


def exercise(function):
    EXERCISES[function.__name__.removeprefix("use_")] = function
    return function


class Text:
    """Calls back when it is turned into a string."""

    def __init__(self, inside, value):
        self.inside, self.value = inside, value

    def __str__(self):
        self.inside()
        return str(self.value)


@exercise
def use_aiosignal(inside, folder):
    signal = aiosignal.Signal(None)

    @signal
    async def receiver(box, number):
        inside()
        box.append(number)

    async def use(number):
        await signal.send(box := [], number)
        return box[0]

    signal.freeze()
    return use


@exercise
def use_attrs(inside, folder):
    @attrs.define
    class Box:
        value: int = attrs.field(converter=int)

    def serialize(box, field, value):
        inside()
        return value

    return lambda number: attrs.asdict(Box(str(number)), value_serializer=serialize)["value"]


@exercise
def use_django(inside, folder):
    signal = Signal(use_caching=True)

    def receiver(number, **_):
        inside()
        return number

    def use(number):
        return signal.send(Text, number=number)[0][1]

    signal.connect(receiver, weak=False)
    return use


@exercise
def use_fastapi(inside, folder):
    app = FastAPI()

    async def parsed(number: int):
        return number

    @app.get("/{number}")
    async def echo(value=Depends(parsed)):  # noqa: B008
        return jsonable_encoder(Text(inside, value), custom_encoder={Text: str})

    async def use(number):
        async def send(message):
            sent.append(message)

        sent, scope = [], {"type": "http", "method": "GET", "query_string": b"", "headers": []}
        await app({**scope, "path": f"/{number}"}, None, send)
        return int(json.loads(sent[1]["body"]))

    return use


@exercise
def use_filelock(inside, folder):
    common = filelock.FileLock(folder / "common.lock")

    class Calling(filelock.FileLock):
        def _acquire(self):
            inside()
            super()._acquire()

    def use(number):
        with Calling(folder / f"{number}.lock"), common:
            (folder / "value").write_text(str(number))
            dawdle()
            return int((folder / "value").read_text())

    return use


@exercise
def use_h11(inside, folder):
    def headers():
        inside()
        yield "Host", "test"

    def use(number):
        client, server = h11.Connection(h11.CLIENT), h11.Connection(h11.SERVER)
        request = h11.Request(method="GET", target=f"/{number}", headers=headers())
        server.receive_data(client.send(request))
        return int(server.next_event().target[1:])

    return use


@exercise
def use_httptools(inside, folder):
    class Urls(list):
        def on_url(self, url):
            inside()
            self.append(httptools.parse_url(url).path)

    def use(number):
        httptools.HttpRequestParser(urls := Urls()).feed_data(b"GET /%d HTTP/1.1\r\n\r\n" % number)
        return int(urls[0][1:])

    return use


@exercise
def use_jinja2(inside, folder):
    sources = {f"page{n}": "{% include 'part' %}" for n in range(5)} | {"part": "{{ text }}"}
    environment = jinja2.Environment(loader=jinja2.DictLoader(sources), cache_size=3)
    return lambda n: int(environment.get_template(f"page{n % 5}").render(text=Text(inside, n)))


@exercise
def use_markupsafe(inside, folder):
    form = markupsafe.Markup("<b>{}</b>")
    return lambda number: int(form.format(Text(inside, number)).striptags())


@exercise
def use_numpy(inside, folder):
    ones = numpy.ones((1, 4))

    def mean(row):
        inside()
        return row.mean()

    return lambda number: int(numpy.apply_along_axis(mean, 1, ones * number)[0])


@exercise
def use_pydantic(inside, folder):
    class Model(pydantic.BaseModel, defer_build=True):
        value: int

        def model_post_init(self, context):
            inside()

    return lambda number: Model.model_validate_json(f'{{"value": "{number}"}}').model_dump()[
        "value"
    ]


@exercise
def use_pydantic_core(inside, folder):
    def check(value):
        inside()
        return value

    schemas = pydantic_core.core_schema
    schema = schemas.no_info_after_validator_function(check, schemas.int_schema())
    validator = pydantic_core.SchemaValidator(schema)
    return lambda number: validator.validate_python(str(number))


@exercise
def use_sqlalchemy(inside, folder):
    class Base(orm.DeclarativeBase):
        pass

    class Row(Base):
        __tablename__ = "rows"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)

        @orm.reconstructor
        def loaded(self):
            inside()

    engine = sqlalchemy.create_engine(f"sqlite:///{folder}/rows.db")
    Base.metadata.create_all(engine)
    with engine.begin() as connection:
        connection.execute(Row.__table__.insert(), [{"id": n} for n in range(100)])

    def use(number):
        with orm.Session(engine) as session:
            return session.get(Row, number).id

    use.close = engine.dispose
    return use


@exercise
def use_starlette(inside, folder):
    class Calling(JSONResponse):
        def render(self, content):
            inside()
            return super().render(content)

    return lambda number: int(Calling(number).body)


@exercise
def use_structlog(inside, folder):
    def processor(logger, method, event):
        inside()
        return json.dumps(event)

    file = io.StringIO()

    def use(number):
        logger = structlog.wrap_logger(structlog.PrintLogger(file), [processor])
        logger.bind(number=number).info("served")
        line = f'{{"number": {number}, "event": "served"}}'
        return number if line in file.getvalue().splitlines() else None

    return use


@exercise
def use_typing_extensions(inside, folder):
    def use(number):
        hint = typing_extensions.ForwardRef("inside() and list[int] or list[int]")
        found = typing_extensions.evaluate_forward_ref(hint, globals={"inside": inside}, locals={})
        return typing_extensions.get_args(found)[0](str(number))

    return use


@exercise
def use_wrapt(inside, folder):
    def same(number):
        inside()
        return number

    return lambda number: wrapt.synchronized(threading.Lock())(same)(number)


@exercise
def use_wsproto(inside, folder):
    class Calling(str):
        def encode(self, *args):
            inside()
            return str.encode(self, *args)

    def use(number):
        kinds = wsproto.connection.ConnectionType
        client, server = map(wsproto.connection.Connection, [kinds.CLIENT, kinds.SERVER])
        server.receive_data(client.send(wsproto.events.TextMessage(Calling(number))))
        return int(next(server.events()).data)

    return use


@pytest.fixture
def handler_of(tmp_path):
    uses = []

    def handler_of(distribution, inside):
        uses.append(use := EXERCISES[distribution](inside, tmp_path))

        async def handler(number):
            result = use(number)
            return await result if asyncio.iscoroutine(result) else result

        return handler

    yield handler_of
    for use in uses:
        getattr(use, "close", int)()


def test_every_entry_has_a_test():
    assert {entry.distribution for entry in ENTRIES.values()} == {*EXERCISES, *ELSEWHERE}
    assert all(Path(__file__).with_name(name).exists() for name in ELSEWHERE.values())


@pytest.mark.parametrize("distribution", EXERCISES)
def test_package_is_right_for_many_connections(serve, handler_of, distribution):
    handler = handler_of(distribution, dawdle)
    assert serve(answering(handler), asking(8, 6)) == list(range(48))


@pytest.mark.parametrize(
    "distribution",
    [
        pytest.param(name, marks=[needs_free_frameworks] * (name in FRAMEWORKS))
        for name in EXERCISES
    ],
)
def test_package_runs_on_every_worker_at_once(service, handler_of, distribution):
    meet, threads, warm = Meeting(), set(), []
    handler = handler_of(distribution, lambda: warm and threads.add(meet()))
    asyncio.run(handler(0))  # A first use may import, which does take the lock.
    warm.append(True)
    assert service(answering(handler), asking(WORKERS)) == list(range(WORKERS))
    assert len(threads) == WORKERS
