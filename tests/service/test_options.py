"""Which of the user's code stays under the loop lock."""

import asyncio
import importlib
import sys

import jinja2
import pytest

import wsloop
from tests import programs
from tests.service.support import WORKERS, Meeting, Overlaps, answering, asking

TALLY = """
    import asyncio, time

    count = 0

    def bump():
        global count
        seen = count
        time.sleep(0.0005)
        count = seen + 1

    async def bump_twice():
        bump()
        await asyncio.sleep(0)
        bump()
"""


@pytest.fixture
def tally(tmp_path, monkeypatch):
    programs.write(tmp_path / "tally.py", TALLY)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("tally")
    del sys.modules["tally"]


def test_serial_module_needs_no_locks(service, tally):
    async def handler(_):
        tally.bump()
        await tally.bump_twice()

    service(answering(handler), asking(8, 5), serial=["tally"])
    assert tally.count == 120


def test_callers_of_a_serial_module_stay_parallel(service, tally):
    meet = Meeting()

    async def handler(_):
        await tally.bump_twice()
        await asyncio.sleep(0)
        return meet()

    assert len(set(service(answering(handler), asking(WORKERS), serial="tally"))) == WORKERS


def test_serial_puts_a_framework_back_under_the_lock(service):
    overlaps = Overlaps()
    template = jinja2.Template("{{ visit() or number }}")

    async def handler(number):
        return int(template.render(visit=overlaps.visit, number=number))

    assert service(answering(handler), asking(8, 5), serial=["jinja2"]) == list(range(40))
    assert overlaps.count == 0


def test_serial_function_overlaps_nothing_serial(service):
    overlaps = Overlaps()

    @wsloop.serial
    async def handler(number):
        overlaps.visit()
        await asyncio.sleep(0)
        overlaps.visit()
        return number

    assert service(answering(handler), asking(8, 5)) == list(range(40))
    assert overlaps.count == 0


def test_modules_named_in_parallel_are_the_users_code(service, tally):
    meet = Meeting()

    async def handler(_):
        await tally.bump_twice()
        await asyncio.sleep(0)
        return meet()

    threads = service(answering(handler), asking(WORKERS), parallel=["tests"])
    assert (len(set(threads)), tally.count) == (WORKERS, 2 * WORKERS)
