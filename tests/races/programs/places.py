"""What counts as one place, and which accesses to it conflict."""

import asyncio
import collections
import dataclasses
import gc
import heapq
import io
import json
import sqlite3
import sys
import threading
import types
import weakref

import wsloop
from tests.races.programs import case

total = 0
setting = "unchanged"


async def twice(function, *args):
    await asyncio.gather(function(0, *args), function(1, *args))


@case
async def a_global():
    async def work(n):
        global total
        total += len(setting)  # race

    await twice(work)


@case
async def a_global_through_its_module():
    async def store():
        sys.modules[__name__].total = 5  # race

    async def load():
        return total  # race

    await asyncio.gather(store(), load())


@case
async def a_closure_variable():
    count = 0

    def bump():
        nonlocal count
        count += 1  # race

    async def work(n):
        bump()

    await twice(work)
    assert count == 2


@case
async def attributes():
    class Slotted:
        __slots__ = ("left", "right")

    class Plain:
        made = 0

    slotted, plain, space = Slotted(), Plain(), types.SimpleNamespace(n=0)

    async def work(n):
        slotted.left = n  # race
        plain.value = n  # race
        Plain.made += 1  # race
        space.n += 1  # race
        setattr(plain, "named", n)  # noqa: B010  # race
        setattr(plain, f"own_{n}", n)

    await twice(work)


@case
async def an_object_that_only_the_tasks_refer_to():
    async def work(n, state):
        state["n"] += 1  # race

    await asyncio.gather(*[work(n, state) for state in [{"n": 0}] for n in range(2)])


@case
async def items():
    hits, counts, row, apart = {"home": 0}, collections.Counter(), [0, 0], {}

    async def work(n):
        hits["home"] += 1  # race
        counts["a", 1] += 1  # race
        row[1 - 2 * n] += 1  # race
        apart[n] = n

    await twice(work)


@case
async def separate_items_of_a_list():
    results = [None, None]

    async def work(n):
        results[n] = len(results)

    await twice(work)


@case
async def check_then_set():
    cache = {}

    async def work(n):
        if "key" not in cache:  # race
            cache["key"] = value = {}  # race
            return value
        return None

    await twice(work)


@case
async def a_missing_key_of_a_defaultdict():
    groups = collections.defaultdict(list)

    async def work(n):
        return groups["all"]  # race

    await twice(work)


@case
async def mutating_methods():
    log, seen, table, recent, heap = [], set(), {}, collections.deque(), []
    data, text, counts, more = bytearray(), io.StringIO(), collections.Counter(), []
    numbers = (n for n in range(5))

    async def work(n, more, append):
        log.append(n)  # race
        seen.add("same")  # race
        table.setdefault("key", n)  # race
        recent.appendleft(n)  # race
        heapq.heappush(heap, n)  # race
        data.extend(b"x")  # race
        text.write("x")  # race
        counts.update("abc")  # race
        more += [n]  # race
        append(n)  # race
        next(numbers)  # race

    await twice(work, more, [].append)


@case
async def reading_the_whole_of_what_another_adds_to():
    clients = {}

    async def join():
        clients[object()] = 1  # race

    async def look():
        for _ in clients:  # race
            pass
        if clients:  # race
            pass
        len(clients)  # race
        sorted(clients.values())  # race
        return clients.get("someone else")

    async def dump():
        return json.dumps(clients)  # race

    await asyncio.gather(dump(), look(), join())


@case
async def looping_over_a_copy():
    members, names = set(), {}

    async def work(n):
        members.add(n)
        names[n] = "ada"  # race
        for _ in list(members) + list(names.values()) + list(names.copy()):
            pass
        return list(name for name in names.values())  # race

    await twice(work)


@case
async def the_set_of_background_tasks():
    background = set()

    async def work(n):
        task = asyncio.create_task(asyncio.sleep(0))
        await asyncio.sleep(0)
        background.add(task)
        task.add_done_callback(background.discard)
        await task

    await twice(work)


@case
async def around_a_long_computation():
    state, lock = types.SimpleNamespace(n=0, rounds=0, guarded=0), threading.Lock()

    def bump(target):
        target.n += 1  # race

    async def work(n):
        own = types.SimpleNamespace(n=0)
        for _ in (None for _ in range(3000)):
            bump(own)
            with lock:
                state.guarded += 1
        state.rounds += 1  # race
        await asyncio.sleep(0)
        bump(state)

    await twice(work)


@case
async def reads_alone():
    table, rows = {"a": [1]}, [1, 2]

    async def work(n):
        return table["a"][0] + sum(rows) + len(table) + rows.index(2)

    await twice(work)


@case
async def addresses_are_used_again():
    @dataclasses.dataclass
    class Point:
        x: int

    def fill(point, row, table):
        point.x += 1
        row.append(1)
        table["key"] = row
        table["cycle"] = table

    async def work(n):
        fill(Point(n), [], {})
        if n % 50 == 0:
            gc.collect()

    await asyncio.gather(*map(work, range(200)))


@case
async def history_outlives_a_collection():
    log = []

    async def work(n):
        log.append(n)  # race
        await asyncio.sleep(0)

    first = asyncio.create_task(work(0))
    await asyncio.sleep(0)
    gc.collect()
    await asyncio.gather(first, work(1))


@case
async def what_was_touched_is_still_freed():
    class Thing: ...

    def put(container, item):
        container.append(item)

    def litter():
        plain, cyclic = [], []
        put(plain, first := Thing())
        put(cyclic, second := Thing())
        put(cyclic, cyclic)
        return weakref.ref(first), weakref.ref(second)

    first, second = litter()
    for _ in range(100):
        await asyncio.sleep(0)
    assert first() is None
    gc.collect()
    assert second() is None


@case
async def bad_keys_raise_as_ever():
    table = {}

    async def work(n):
        for attempt in (lambda: table[[]], lambda: table.get([]), lambda: [] in table):
            try:
                attempt()
            except TypeError as error:
                assert "unhashable" in str(error)
            else:
                raise AssertionError

    await twice(work)


@case
async def accessors_that_lock_for_themselves():
    class Guarded:
        def __init__(self):
            self._lock, self._value = threading.Lock(), 0

        def __setitem__(self, key, value):
            with self._lock:
                self._value = value

        value = property(None, lambda self, value: self.__setitem__(0, value))

    guarded = Guarded()

    async def work(n):
        guarded.value = guarded[0] = n

    await twice(work)


@case
async def a_silenced_line():
    latest = {}

    async def store(n):
        latest["n"] = n  # wsloop: ignore

    async def load():
        return latest.get("n")

    await asyncio.gather(store(0), store(1), load())


@case
async def a_database_on_another_thread():
    database = sqlite3.connect(":memory:")
    cursor = database.cursor()

    async def work():
        database.execute("select 1")  # race
        cursor.execute("select 1")  # race

    await asyncio.create_task(work())
    database.close()


@case
async def a_database_across_an_await():
    async def work():
        database = sqlite3.connect(":memory:")
        database.execute("select 1")
        await asyncio.sleep(0)
        database.close()  # race

    await asyncio.create_task(work())


@case
async def databases_used_rightly():
    home, free = sqlite3.connect(":memory:"), sqlite3.connect(":memory:", check_same_thread=False)

    @wsloop.serial
    async def record():
        home.execute("select 1")

    async def work(n):
        await record()
        free.execute("select 1")

    await twice(work)
    home.close()
    free.close()


@case
async def a_thread_local_across_an_await():
    local = threading.local()

    def session():
        if not hasattr(local, "session"):
            local.session = object()
        return local.session

    async def work(n):
        local.user = n  # race
        assert local.user == n and session()
        await asyncio.sleep(0)
        session()
        return local.user  # race

    await twice(work)
