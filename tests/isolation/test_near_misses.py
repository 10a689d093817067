"""Programs that look fit for a batch print the same on both loops."""

import asyncio
import contextlib
import contextvars
import io
import logging
import warnings
from pathlib import Path

import pytest

PRELUDE = """\
import asyncio, sys, time
def spin(i):
    for _ in range(2): time.sleep(0.004 * max(3 - i, 0))  # Later steps finish first.
async def warm(): spin(3)
async def run(*coros):
    await asyncio.create_task(warm())
    return await asyncio.gather(*coros, return_exceptions=True)
async def main(): print(await run(*[work(i) for i in range(4)]))
"""
TEXT = Path(__file__).with_name("near_misses.txt").read_text()
PROGRAMS = dict(part.split("\n", 1) for part in TEXT.split("\n### ")[1:])


def printed(source, loop):
    program = {"__name__": __name__}
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        warnings.catch_warnings(action="default"),
    ):
        warnings.showwarning = lambda message, category, *_: print(category)
        exec(PRELUDE + source, program)
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(program["main"](), context=contextvars.Context())
    return out.getvalue()


@pytest.mark.parametrize("name", PROGRAMS)
def test_output_equals_asyncios(name, keen_loop, monkeypatch):
    if "numpy" in PROGRAMS[name]:
        pytest.importorskip("numpy")
    monkeypatch.setattr(logging, "raiseExceptions", False)
    expected = printed(PROGRAMS[name], asyncio.new_event_loop())
    assert expected
    assert printed(PROGRAMS[name], keen_loop()) == expected
