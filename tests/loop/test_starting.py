"""Importing wsloop, and each way to put a program on it."""

import asyncio
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import wsloop
from tests import programs

REPORT = """
async def report():
    loop = asyncio.get_running_loop()
    print(type(loop).__name__, loop.metrics().num_workers)
"""


def python(source, *flags):
    environment = {**os.environ, "PYTHONPATH": str(Path(wsloop.__file__).parents[1])}
    command = [sys.executable, *flags, "-c", source]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=50)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize(
    ("line", "warnings"),
    [
        ("wsloop.run(report(), workers=3)", "error"),
        ("wsloop.install(workers=3); asyncio.run(report())", "error"),
        (
            "asyncio.set_event_loop_policy(wsloop.WSPolicy(workers=3)); asyncio.run(report())",
            "ignore",
        ),
    ],
)
def test_ways_to_start(line, warnings):
    assert python(f"import asyncio, wsloop{REPORT}{line}", "-W", warnings) == "WSLoop 3\n"


def test_import_is_silent_and_leaves_the_gil_as_it_was():
    source = (
        "import pkgutil, sys, wsloop; from wsloop import *\n"
        "for module in pkgutil.iter_modules(wsloop.__path__, 'wsloop.'): __import__(module.name)\n"
        "print(getattr(sys, '_is_gil_enabled', lambda: True)())"
    )
    has_gil = not sysconfig.get_config_var("Py_GIL_DISABLED")
    assert python(source, "-W", "error") == f"{has_gil}\n"


def test_python_without_policies():
    source = f"""
import asyncio
asyncio.set_event_loop(None)  # Today this needs a policy, so let it find one first.
for module in (asyncio, getattr(asyncio, "unix_events", None) or asyncio.windows_events):
    for name in [name for name in vars(module) if "Policy" in name]:
        delattr(module, name)
asyncio.__all__ = ()
import wsloop
from wsloop import *
{REPORT}
wsloop.run(report(), workers=3)
print(hasattr(wsloop, "WSPolicy"))
try:
    wsloop.install()
except RuntimeError as error:
    print("use wsloop.run" in str(error))
"""
    assert python(source, "-W", "error") == "WSLoop 3\nFalse\nTrue\n"


def test_hot_path_is_compiled():
    async def main():
        loop = asyncio.get_running_loop()
        server = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
        async with server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            await reader.read()
            writer.close()
        return [loop.call_soon(int), loop.call_later(0, int), writer.transport, loop._pool]

    for part in wsloop.run(main()):
        assert sys.modules[type(part).__module__].__file__.endswith(".so")


def test_run_refuses_to_nest_and_passes_debug_on():
    async def main():
        nested = asyncio.sleep(0)
        with pytest.raises(RuntimeError, match="running event loop"):
            wsloop.run(nested)
        await nested
        return asyncio.get_running_loop()

    loop = wsloop.run(main(), debug=True)
    assert (loop.get_debug(), loop.is_closed()) == (True, True)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="only 3.14 inlines values beside C fields")
def test_the_loops_attributes_stay_inline_so_that_calls_are_specialised():
    internals = pytest.importorskip("_testinternalcapi")
    loop = wsloop.new_event_loop()
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()
    assert internals.has_inline_values(loop)


def test_importing_under_a_tracer(tmp_path):
    source = "import sys; sys.settrace(lambda *_: None); import wsloop; print('imported')"
    assert programs.output("-c", source, cwd=tmp_path) == "imported\n"
