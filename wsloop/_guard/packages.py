"""The packages whose source has been read, and which lock each of their modules needs.

A connection's own tasks and callbacks never overlap, so its code needs a lock only against other
strands. That lock is held while its transport calls its protocol, and inside a *way in*: a function
by which another strand reaches the connection's state, or by which its own strand changes that same
state. A way in never runs the user's handler. Where its path ends at anything but an accepted
connection's transport, as it does for a client, the loop lock stands in.

tests/service/test_packages.py checks every name below, and puts each entry's evidence to the test.
"""

from __future__ import annotations

import enum
import functools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from io import FileIO  # Bound early, as listdir is: tools that forbid blocking calls patch them.
from os import listdir
from typing import Any


class Kind(enum.Enum):
    FREE = enum.auto()  # No lock, in any mode.
    FRAMEWORK = enum.auto()  # No lock in service mode; shared in the others.
    CONNECTION = enum.auto()  # Its connection's lock in service mode; shared in the others.
    SHARED = enum.auto()  # The loop lock.


@dataclass(frozen=True)
class Entry:
    """Functions go by their qualified names, and are defined in `module` itself."""

    module: str  # And the modules below it, unless a longer name has an entry.
    kind: Kind
    distribution: str
    tested: tuple[str, ...]  # The entry holds for these major versions.
    evidence: str
    ways_in: Mapping[str, str] = field(default_factory=dict)  # The path from `self` to a transport.
    shared: tuple[str, ...] = ()  # These take the loop lock, whatever the kind.
    pins: tuple[str, ...] = ()  # After one of these, a task stays on its thread.
    any_version: bool = False  # The evidence is not about one version's internals.

    @property
    def functions(self) -> tuple[str, ...]:
        return (*self.ways_in, *self.shared, *self.pins)


FREE, FRAMEWORK, CONNECTION, SHARED = Kind


def _methods(owner: str, names: str) -> tuple[str, ...]:
    return tuple(f"{owner}.{name}" for name in names.split())


def _ways(owner: str, path: str, names: str) -> dict[str, str]:
    return dict.fromkeys(_methods(owner, names), path)


class _Package:
    """Makes the entries of one distribution."""

    def __init__(self, distribution: str, *tested: str) -> None:
        self.distribution = distribution
        self.tested = tested

    def __call__(self, modules: str, kind: Kind, evidence: str, **details: Any) -> list[Entry]:
        return [
            Entry(module, kind, self.distribution, self.tested, evidence, **details)
            for module in modules.split()
        ]


_aiohttp = _Package("aiohttp", "3.14")
_asgiref = _Package("asgiref", "3.14")
_fastapi = _Package("fastapi", "0.169")
_filelock = _Package("filelock", "4.7")
_python = _Package("python", "3.11", "3.14")
_sqlalchemy = _Package("sqlalchemy", "2.1")
_starlette = _Package("starlette", "1.11")
_structlog = _Package("structlog", "26.1")
_uvicorn = _Package("uvicorn", "0.58")
_websockets = _Package("websockets", "17.4")

_ONLY_WRAPS = "It mentions asyncio or defines coroutines only to inspect or wrap its user's code."
_PARSER = "It does no I/O, and all its state is in the object that one connection owns."
_HTTP_CYCLE = _ways("RequestResponseCycle", "transport", "send receive")
_HTTP_CONTROL = "shutdown retire timeout_keep_alive_handler"
_HTTP = (
    "The app reaches a connection through send and receive, and the server through shutdown and "
    "retire. Connections share two sets, whose operations are atomic, and a count of requests, "
    "which only the approximate limit_max_requests reads."
)
_WEBSOCKET_CALLS = "send receive shutdown send_keepalive_ping keepalive_timeout send_500_response"
_WEBSOCKET = (
    "The app reaches a connection through send and receive, and the server through shutdown; two "
    "timers write to it. The server iterates over the set that on_task_complete changes."
)

_TABLE = (
    # Servers and their parsers.
    *_uvicorn(
        "uvicorn",
        SHARED,
        "The server and the lifespan belong to no connection. The deprecated `websockets` protocol "
        "changes its state in the coroutine that runs the app, which cannot be a way in.",
    ),
    *_uvicorn(
        "uvicorn.middleware.asgi2 uvicorn.middleware.proxy_headers uvicorn.protocols.utils",
        FRAMEWORK,
        "They work on one request's scope, with settings that never change and one lru_cache.",
    ),
    *_uvicorn(
        "uvicorn.protocols.http.h11_impl",
        CONNECTION,
        _HTTP,
        ways_in=_HTTP_CYCLE | _ways("H11Protocol", "transport", _HTTP_CONTROL),
    ),
    *_uvicorn(
        "uvicorn.protocols.http.httptools_impl",
        CONNECTION,
        _HTTP,
        ways_in=_HTTP_CYCLE | _ways("HttpToolsProtocol", "transport", _HTTP_CONTROL),
    ),
    *_uvicorn(
        "uvicorn.protocols.http.flow_control",
        CONNECTION,
        "Only its protocol calls it. A cancellation enters drain without passing through send.",
        ways_in=_ways("FlowControl", "_transport", "drain"),
    ),
    *_uvicorn(
        "uvicorn.protocols.websockets.websockets_sansio_impl",
        CONNECTION,
        _WEBSOCKET,
        ways_in=_ways("WebSocketsSansIOProtocol", "transport", _WEBSOCKET_CALLS),
        shared=("WebSocketsSansIOProtocol.on_task_complete",),
    ),
    *_uvicorn(
        "uvicorn.protocols.websockets.wsproto_impl",
        CONNECTION,
        _WEBSOCKET,
        ways_in=_ways("WSProtocol", "transport", _WEBSOCKET_CALLS),
        shared=("WSProtocol.on_task_complete",),
    ),
    *_Package("h11", "0.16")("h11", FREE, _PARSER),
    *_Package("httptools", "0.9")("httptools", FREE, _PARSER),
    *_Package("wsproto", "1.3")("wsproto", FREE, _PARSER),
    *_websockets(
        "websockets",
        SHARED,
        "Its broadcast changes the state of many connections from one function, so there is no way "
        "in to put a connection's lock on.",
    ),
    *_websockets(
        """websockets.datastructures websockets.exceptions websockets.extensions websockets.frames
        websockets.headers websockets.http11 websockets.protocol websockets.server
        websockets.speedups websockets.streams websockets.utils""",
        CONNECTION,
        _PARSER + " No function is a coroutine, so each runs under its caller's lock.",
    ),
    *_aiohttp(
        "aiohttp",
        SHARED,
        "The client's sessions and connectors are shared, as is the server's list of connections.",
    ),
    *_aiohttp(
        """aiohttp._cookie_helpers aiohttp._websocket.helpers aiohttp.abc aiohttp.compression_utils
        aiohttp.tcp_helpers aiohttp.web_app aiohttp.web_exceptions aiohttp.web_fileresponse
        aiohttp.web_log aiohttp.web_middlewares aiohttp.web_request aiohttp.web_urldispatcher""",
        FRAMEWORK,
        "An application and its router are frozen before they serve. The rest belongs to one "
        "request, or is a cache that racing threads fill with equal values.",
    ),
    *_aiohttp(
        "aiohttp.helpers",
        FRAMEWORK,
        "Pure functions, a cached date, and the client's timeouts, which a timer reaches too.",
        shared=(
            *_methods("TimeoutHandle", "__call__ start"),
            *_methods("TimerContext", "__enter__ __exit__ timeout"),
            "_weakref_handle",
        ),
    ),
    *_aiohttp(
        "aiohttp.base_protocol",
        CONNECTION,
        "Its other methods are called only by a transport, or from a way in.",
        ways_in=_ways("BaseProtocol", "transport", "_drain_helper"),
    ),
    *_aiohttp(
        "aiohttp.web_protocol",
        CONNECTION,
        "The server reaches a connection through close and shutdown. Connections share a count of "
        "requests, which aiohttp reads only in its gunicorn worker's approximate max_requests.",
        ways_in=_ways(
            "RequestHandler", "transport", "close force_close shutdown _process_keepalive"
        ),
    ),
    *_aiohttp(
        "aiohttp.web_response",
        CONNECTION,
        "Another connection may write to a streamed response, but not past its end.",
        ways_in=_ways("StreamResponse", "_payload_writer._protocol.transport", "write write_eof"),
    ),
    *_aiohttp(
        "aiohttp.http_writer",
        CONNECTION,
        "The client uses it too. The headers are written before anyone else can have the writer.",
        ways_in=_ways("StreamWriter", "_protocol.transport", "write write_eof"),
    ),
    *_aiohttp(
        "aiohttp.streams",
        CONNECTION,
        "A client's response is read through it too, so every read is a way in. A DataQueue has no "
        "connection.",
        ways_in=_ways(
            "StreamReader",
            "_protocol.transport",
            "_wait on_eof read read_nowait readany readchunk readuntil unread_data wait_eof",
        ),
        shared=_methods("DataQueue", "feed_data feed_eof read set_exception"),
    ),
    *_aiohttp(
        "aiohttp.web_ws",
        CONNECTION,
        "Anyone may close it, which races with receive and with the heartbeat. Sends only pass on "
        "to the writer.",
        ways_in=_ways(
            "WebSocketResponse",
            "_writer.transport",
            """close receive _flush_heartbeat_reset _ping_task_done _pong_not_received
            _send_heartbeat""",
        ),
    ),
    *_aiohttp(
        "aiohttp._websocket.writer",
        CONNECTION,
        "The client uses it too. Large frames are compressed in a task of their own.",
        ways_in=_ways(
            "WebSocketWriter", "transport", "close send_frame _send_compressed_frame_async_locked"
        ),
    ),
    *_Package("aiosignal", "1.4")("aiosignal", FRAMEWORK, "A signal is frozen before it is sent."),
    *_python(
        "asyncio.streams",
        CONNECTION,
        "Clients, pipes and readers with no transport use it too, so every change to a reader is a "
        "way in. A writer's plain methods only call its transport.",
        ways_in=_ways("FlowControlMixin", "_transport", "_drain_helper")
        | _ways("StreamWriter", "_transport", "drain start_tls wait_closed")
        | _ways(
            "StreamReader",
            "_transport",
            "_wait_for_data feed_data feed_eof read readexactly readline readuntil set_exception",
        ),
        shared=("open_connection", "open_unix_connection", "start_server", "start_unix_server"),
    ),
    # Web frameworks.
    *_starlette(
        "starlette",
        FRAMEWORK,
        "Routes and middleware are only read while they serve, and the rest belongs to one "
        "request. It waits through anyio, which is shared.",
    ),
    *_starlette(
        "starlette.middleware.gzip",
        FRAMEWORK,
        "It makes one limiter for the loop, on first use.",
        shared=("_get_gzip_capacity_limiter",),
    ),
    *_fastapi(
        "fastapi",
        FRAMEWORK,
        "As Starlette. Its caches take equal values from any thread, and an included router fills "
        "its own under a threading.Lock.",
    ),
    *_fastapi(
        "fastapi.concurrency",
        FRAMEWORK,
        "It makes the semaphore that limits a dependency on first use.",
        shared=("_DependencyConcurrency.get_semaphore",),
    ),
    *_Package("django", "5.2", "6.1")(
        "django",
        FRAMEWORK,
        "It is built for threaded servers. A request's language, time zone, URLconf and database "
        "connections are kept in asgiref's Local.",
    ),
    *_asgiref("asgiref", SHARED, "Its server and its test helpers keep state for many callers."),
    *_asgiref(
        "asgiref.compatibility asgiref.current_thread_executor asgiref.sync asgiref.wsgi",
        FRAMEWORK,
        "Their job is to cross threads, and its metadata declares support for free threading.",
    ),
    *_asgiref(
        "asgiref.local",
        FRAMEWORK,
        "A value is tagged with the thread that stored it, and is hidden from every other thread.",
        pins=("_CVar.__setattr__", "_rehome"),
    ),
    *_Package("jinja2", "3.1")(
        "jinja2",
        FRAMEWORK,
        "Each rendering has its own context, and the cache of templates has a threading.Lock.",
    ),
    *_Package("markupsafe", "3.0")("markupsafe", FREE, "Pure functions and immutable strings."),
    # Databases.
    *_sqlalchemy(
        "sqlalchemy",
        FRAMEWORK,
        "Engines, pools and mappers are built for threads, with locks of their own. A session, a "
        "connection and its asyncpg adapter have one user at a time; asyncpg itself is shared.",
    ),
    *_sqlalchemy(
        """sqlalchemy.connectors.aioodbc sqlalchemy.dialects.mysql.aiomysql
        sqlalchemy.dialects.mysql.asyncmy sqlalchemy.dialects.oracle.oracledb
        sqlalchemy.dialects.postgresql.psycopg sqlalchemy.dialects.sqlite.aiosqlite""",
        SHARED,
        "These adapters have not been tested without the lock, and some call compiled drivers.",
    ),
    *_sqlalchemy(
        "sqlalchemy.orm.mapper",
        FRAMEWORK,
        "The first query configures the mappers under a lock, and may import and log meanwhile.",
        shared=("_configure_registries",),
    ),
    *_sqlalchemy(
        "sqlalchemy.util._collections",
        FRAMEWORK,
        "A scoped_session is kept for each thread.",
        pins=("ThreadLocalRegistry.__call__",),
    ),
    *_sqlalchemy(
        "sqlalchemy.util.concurrency",
        FRAMEWORK,
        "The lock around an engine's first connection makes its asyncio.Lock on first use.",
        shared=("AsyncAdaptedLock.__enter__",),
    ),
    *_sqlalchemy(
        "sqlalchemy.util.queue",
        FRAMEWORK,
        "An async pool makes its asyncio.Queue on first use, which is never a blocking get or put.",
        shared=_methods("AsyncAdaptedQueue", "empty full get_nowait put_nowait qsize"),
    ),
    # Helpers.
    *_structlog(
        "structlog",
        FRAMEWORK,
        "Binding copies a logger, and output takes a lock. It calls the user's processors.",
    ),
    *_structlog(
        "structlog._output",
        FRAMEWORK,
        "It makes each file's lock on first use.",
        shared=("_get_lock_for_file",),
    ),
    *_structlog(
        "structlog.threadlocal",
        FRAMEWORK,
        "It keeps a context for each thread.",
        pins=("_get_context", "clear_threadlocal"),
    ),
    *_Package("wrapt", "2.5")(
        "wrapt", FRAMEWORK, "Its registries have locks. It calls the user's wrappers."
    ),
    *_filelock("filelock", FREE, "Its locks are made for threads, and block while they wait."),
    *_filelock(
        "filelock._async_lock filelock._soft._read_write._async filelock._sqlite._async",
        SHARED,
        "Its async locks keep their state for the tasks of one loop.",
    ),
    *_filelock(
        "filelock._core._lock",
        FREE,
        "By default, only the thread that took a lock can release it.",
        pins=("BaseFileLock.acquire",),
    ),
    *_filelock(
        "filelock._soft._read_write._lock",
        FREE,
        "Only the thread that took a lock can release it.",
        pins=_methods("SoftReadWriteLock", "acquire_read acquire_write"),
    ),
    *_filelock(
        "filelock._sqlite._lock",
        FREE,
        "Only the thread that took a lock can release it.",
        pins=_methods("ReadWriteLock", "acquire_read acquire_write"),
    ),
    *_python(
        "bdb",
        FREE,
        "A debugger follows only the thread that started it.",
        pins=("Bdb.set_trace",),
        any_version=True,
    ),
    *_Package("attrs", "26.1")("attr attrs", FREE, _ONLY_WRAPS, any_version=True),
    *_Package("numpy", "2.4", "2.5")("numpy", FREE, _ONLY_WRAPS, any_version=True),
    *_Package("pydantic", "2.14")("pydantic", FREE, _ONLY_WRAPS, any_version=True),
    *_Package("pydantic_core", "2.50")("pydantic_core", FREE, _ONLY_WRAPS, any_version=True),
    *_Package("typing_extensions", "4.16")(
        "typing_extensions", FREE, _ONLY_WRAPS, any_version=True
    ),
)

ENTRIES: Mapping[str, Entry] = {entry.module: entry for entry in _TABLE}

_DEFINITION = re.compile(rb"^(?:class (\w+)|( {4})?(?:async )?def (\w+))", re.M)


def entry_for(module_name: str) -> Entry | None:
    """The module's entry, unless the installed package is not the one that the table describes.

    A package's entries count on each other's locks, so they all lapse together. Hooks call this:
    it imports nothing and takes no lock.
    """
    name = module_name
    while name and name not in ENTRIES:
        name = name.rpartition(".")[0]
    entry = ENTRIES.get(name)
    if entry is None or entry.any_version:
        return entry
    try:
        return entry if _is_as_tested(entry) else None
    except OSError:
        return None


def _is_as_tested(entry: Entry) -> bool:
    package = _namespace(entry.module.partition(".")[0])
    if not package.get("__file__"):
        return False
    folder = os.path.dirname(package["__file__"])
    if entry.distribution == "python":
        version = sys.version
    else:
        version = package.get("__version__") or _installed_version(entry.distribution, folder)
    if _major(str(version)) not in map(_major, entry.tested):
        return False
    related = (other for other in _TABLE if other.distribution == entry.distribution)
    named = (other for other in related if other.functions and not other.any_version)
    return all(_has_its_functions(other, folder) for other in named)


def _major(version: str) -> str:
    return version.partition(".")[0]


def _namespace(module: str) -> Mapping[str, Any]:
    """Not getattr, which would run a lazy module's imports."""
    found = sys.modules.get(module)
    return object.__getattribute__(found, "__dict__") if isinstance(found, type(sys)) else {}


@functools.cache
def _installed_version(distribution: str, folder: str) -> str:
    pattern = re.compile(rf"{distribution}-([^-]+)\.dist-info", re.I)
    matches = map(pattern.fullmatch, listdir(os.path.dirname(folder)))
    return next((match[1] for match in matches if match), "")


def _has_its_functions(entry: Entry, folder: str) -> bool:
    namespace = _namespace(entry.module)
    if namespace and not getattr(namespace.get("__spec__"), "_initializing", False):
        return all(_is_defined(name, namespace) for name in entry.functions)
    # Servers import their protocols late, and the answer must be the same before and after.
    path = os.path.join(folder, *entry.module.split(".")[1:]) + ".py"
    return _functions_in(path).issuperset(entry.functions)


def _is_defined(function: str, namespace: Mapping[str, Any]) -> bool:
    owner, _, name = function.rpartition(".")
    return name in (getattr(namespace.get(owner), "__dict__", ()) if owner else namespace)


@functools.cache
def _functions_in(path: str) -> frozenset[str]:
    """The qualified names of a source file's functions and methods."""

    def names(source: bytes) -> Iterator[bytes]:
        owner = b""
        for new_owner, indented, name in _DEFINITION.findall(source):
            owner = new_owner or owner
            # Indented under `if`, a function looks like a method.
            yield from (name, owner + b"." + name) if indented else (name,)

    with FileIO(path) as file:
        return frozenset(map(bytes.decode, names(file.readall())))
