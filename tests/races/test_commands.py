"""The ways to turn the finder on, and what it says."""

import re

import pytest

from tests import programs

APP = """\
import asyncio, sys

hits = {"home": 0}

async def visit(page):
    hits[page] += 1%s

async def main():
    await asyncio.gather(*(visit("home") for _ in range(50)))
    print(hits)
"""
REPORT = """\
wsloop: checking for races in whole-app mode; all tasks run on one thread meanwhile
wsloop: race on hits[page]
  write at app.py:6 in visit, by task Task-2
      hits[page] += 1
  write at app.py:6 in visit, by task Task-3
      hits[page] += 1
  To fix it, hold one asyncio.Lock around both, or mark their functions @wsloop.serial.
  If it is harmless, end either line with `# wsloop: ignore`.
wsloop: found 1 race in whole-app mode
"""


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        ("-m wsloop --check", "asyncio.run(main())"),
        ("", "import wsloop; wsloop.run(main(), check=True)"),
        ("", "import os, wsloop; os.environ['WSLOOP_CHECK'] = 'On '; wsloop.run(main())"),
    ],
)
def test_a_race_is_reported_once_and_fails_the_run(tmp_path, flags, start):
    early = "import atexit; atexit.register(print, 'cleaned up')\n"
    programs.write(tmp_path / "app.py", APP % "" + early + start)
    result = programs.run(*flags.split(), "app.py", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (66, "{'home': 50}\ncleaned up\n")
    assert result.stderr.replace(f"{tmp_path}/", "") == REPORT


@pytest.mark.parametrize(
    ("flag", "comment", "mode"),
    [
        ("--parallel", "  # Roughly is enough. WSLoop:ignore", "whole-app mode"),
        ("--parallel=auto", "", "default mode"),
        ("--parallel=json", "", "whole-app mode for json"),
        ("--service", "  # wsloop: ignore", "service mode"),
    ],
)
def test_with_no_race_the_status_is_the_programs(tmp_path, flag, comment, mode):
    programs.write(tmp_path / "app.py", APP % comment + "asyncio.run(main()); sys.exit(3)")
    result = programs.run("-m", "wsloop", "--check", flag, "app.py", cwd=tmp_path)
    assert result.returncode == 3
    assert result.stderr.splitlines()[1:] == [f"wsloop: found no races in {mode}"]


def test_a_program_with_no_source(tmp_path):
    source = APP % "" + "import wsloop; wsloop.run(main(), check=True)"
    result = programs.run("-c", source, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("write at <string>:6 in visit")) == (66, 2)


def test_a_program_with_no_loop_is_not_passed_in_silence(tmp_path):
    programs.write(tmp_path / "app.py", "")
    result = programs.run("-m", "wsloop", "--check", "app.py", cwd=tmp_path)
    assert "made no wsloop loop" in result.stderr


def test_a_forked_child_keeps_its_own_status(tmp_path):
    fork = """
asyncio.run(main())
import os
if child := os.fork():
    print(os.waitpid(child, 0)[1])
"""
    programs.write(tmp_path / "app.py", APP % "" + fork)
    result = programs.run("-m", "wsloop", "--check", "app.py", cwd=tmp_path)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (66, "0")


def test_an_installed_app_is_checked_if_it_is_named(tmp_path):
    programs.write(tmp_path / "site-packages" / "app.py", APP % "")
    start = (
        "import asyncio, sys; sys.path.append('site-packages'); import app; asyncio.run(app.main())"
    )
    programs.write(tmp_path / "start.py", start)
    named = programs.run("-m", "wsloop", "--check", "--parallel=app", "start.py", cwd=tmp_path)
    assert named.returncode == 66
    unnamed = programs.run("-m", "wsloop", "--check", "start.py", cwd=tmp_path)
    assert (unnamed.returncode, "WSLOOP_PARALLEL=myapp" in unnamed.stderr) == (0, True)


def test_it_is_not_loaded_when_off(tmp_path):
    source = """if True:
        import asyncio, gc, sys, wsloop, wsloop.sync
        wsloop.run(asyncio.sleep(0), parallel=True)
        print([name for name in sys.modules if "_races" in name], sys.gettrace(), gc.callbacks)
    """
    assert programs.output("-c", source, cwd=tmp_path) == "[] None []\n"


def test_pytest_fails_the_tests_that_race(tmp_path):
    suite = """
        import asyncio, pytest

        async def add(log):
            log.append(1)

        async def extend(log):
            log.extend([1])

        @pytest.mark.asyncio
        async def test_asyncio_races():
            log = []
            await asyncio.gather(add(log), add(log))

        @pytest.fixture
        def anyio_backend():
            return "asyncio"

        @pytest.mark.anyio
        async def test_anyio_races():
            log = []
            await asyncio.gather(extend(log), extend(log))

        shared = []

        @pytest.mark.parametrize("round", range(2))
        def test_one_loop_after_another(round):
            async def main():
                asyncio.create_task(add(shared))
                await asyncio.sleep(0.01)

            asyncio.run(main())
    """
    programs.write(tmp_path / "test_suite.py", suite)
    command = "-m", "pytest", "-q", "-p", "wsloop.pytest_plugin"
    assert programs.run(*command, cwd=tmp_path).returncode == 0
    result = programs.run(*command, "--wsloop-check", cwd=tmp_path)
    assert result.returncode == 1
    failed = re.findall(r"^FAILED test_suite.py::(\w+)", result.stdout, re.M)
    assert failed == ["test_asyncio_races", "test_anyio_races"]
    assert "wsloop: race on log\n" in result.stdout and "2 failed, 2 passed" in result.stdout
    assert "wsloop: found 2 races in whole-app mode" in result.stdout
